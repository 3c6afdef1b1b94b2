//! Keeps solweb's models out of the user's own settings for Claude Code and Codex.
//!
//! `/model` saves its choice there, and no setting turns that off. Started without solweb, the
//! agent would then ask its vendor for a model that only solweb has.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use solweb_core::{Models, effort_named};
use solweb_system::{atomic, processes};
use toml_edit::DocumentMut;

use crate::config_edits::{input, parse, set_toml, with_line_endings_of};

/// The keys that `/model` writes. Only Codex has the second.
const KEYS: [&str; 2] = ["model", "model_reasoning_effort"];
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The starts of the names that the vendors serve, which may also be among the user's aliases.
const VENDOR_NAMES: [&str; 6] = ["claude", "fable", "gpt", "haiku", "opus", "sonnet"];

/// The value of each of [`KEYS`].
type Choice = [Option<String>; 2];

/// Returns the choice in `file`, in the form that [`guard`] takes. Read it before the agent starts.
pub fn current(file: &Path) -> String {
    serde_json::json!(read(file).map(|(_, choice)| choice).unwrap_or_default()).to_string()
}

/// Takes back each choice that `/model` saves in `file`, until the process `agent` has ended.
pub fn guard(file: &Path, original: &str, models: &Models, agent: u32) -> Result<()> {
    let mut ours = models.names();
    ours.retain(|name| !VENDOR_NAMES.iter().any(|start| name.starts_with(start)));
    let has_effort =
        |model: &str| model.rsplit_once(':').and_then(|it| effort_named(it.1)).is_some();
    let is_ours =
        |choice: &Choice| choice[0].as_ref().is_some_and(|it| ours.contains(it) || has_effort(it));
    let started = processes::start_time(agent);
    let mut kept: Choice = serde_json::from_str(original)?;
    // A user who has made solweb the agent's default wants the choice saved.
    if is_ours(&kept) {
        return Ok(());
    }
    loop {
        let has_ended = started.is_none() || processes::start_time(agent) != started;
        if let Some((text, choice)) = read(file) {
            // Claude Code's row "Default" removes the key.
            let is_removed = !is_toml(file) && choice[0].is_none() && kept[0].is_some();
            if (is_ours(&choice) && !is_connected(file, &text)) || is_removed {
                restore(file, &text, &kept)?;
            } else {
                kept = choice;
            }
        }
        if has_ended {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "toml")
}

/// Returns whether `solweb connect` has made solweb Codex's default, as it may while Codex runs.
fn is_connected(file: &Path, text: &str) -> bool {
    settings(file, text).is_some_and(|it| it["model_provider"] == crate::launch::PROVIDER)
}

fn settings(file: &Path, text: &str) -> Option<Value> {
    if is_toml(file) { toml::from_str(text).ok() } else { serde_json::from_str(text).ok() }
}

/// Returns the file's text and its choice, or `None` if it is missing or half written.
fn read(file: &Path) -> Option<(String, Choice)> {
    // A file that is being rewritten is empty for a moment, which is valid TOML.
    let text = fs::read_to_string(file).ok().filter(|text| !text.is_empty())?;
    let settings = settings(file, &text)?;
    Some((text, KEYS.map(|key| settings[key].as_str().map(String::from))))
}

fn restore(file: &Path, text: &str, choice: &Choice) -> Result<()> {
    let text = if is_toml(file) { in_toml(text, choice)? } else { in_json(text, choice)? };
    // Write to the link's target, so that a link into the user's dotfiles stays a link.
    let file = file.canonicalize()?;
    let permissions = file.metadata()?.permissions();
    atomic::write(&file, text.as_bytes())?;
    Ok(fs::set_permissions(&file, permissions)?)
}

fn in_toml(text: &str, choice: &Choice) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    for (key, value) in KEYS.into_iter().zip(choice) {
        match value {
            Some(value) => set_toml(document.as_table_mut(), key, value.into()),
            None => _ = document.remove(key),
        }
    }
    Ok(with_line_endings_of(text, &document))
}

fn in_json(text: &str, choice: &Choice) -> Result<String> {
    let (document, root) = parse(text)?;
    for (key, value) in KEYS.into_iter().zip(choice) {
        match (root.get(key), value.as_deref().map(|it| input(&it.into()))) {
            (Some(field), Some(value)) => field.set_value(value),
            (Some(field), None) => field.remove(),
            (None, Some(value)) => _ = root.append(key, value),
            (None, None) => {}
        }
    }
    Ok(document.to_string())
}
