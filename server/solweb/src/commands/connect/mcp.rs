//! `solweb connect --mcp` registers the reviewer's MCP server and its skill with a client.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use solweb_agents::config_edits;
use solweb_agents::launch::{self, PROVIDER};
use solweb_api::operations::table::{CONSULT, SETS};
use solweb_core::Effect;
use solweb_system::home::{self, Home};

use super::{Client, Options, Target, rewrite, write_file};
use crate::exit::Exit;

/// The client's tool timeout, which is the reviewer's longest wait plus five minutes.
const TIMEOUT_SECONDS: u64 = 29_100;
const SKILL: &str = include_str!("../../../skill/SKILL.md");
/// The line that marks a skill file as written by solweb, in any version.
const SKILL_MARK: &str =
    "<!-- solweb connect replaces this file. Remove this line to keep your own edits. -->";

const REMOVE: [&str; 4] = ["remove", "--scope", "user", PROVIDER];

struct Registration {
    name: &'static str,
    file: PathBuf,
    /// The path of keys to the file's table of MCP servers.
    servers: &'static [&'static str],
    entry: Value,
    skill: PathBuf,
}

pub(super) fn register(home: &Home, client: &Client, options: &Options) -> Result<()> {
    let unfit = || Exit::BadArguments.because("--mcp is for claude, codex and zcode");
    let it = Registration::of(client, home)?.ok_or_else(unfit)?;
    let (found, skill) = (it.found()?, std::fs::read_to_string(&it.skill).ok());
    let is_current = found.as_ref().is_some_and(|found| it.matches(found));
    let is_foreign_skill = skill.as_ref().is_some_and(|text| !text.contains(SKILL_MARK));
    for (is_different, path) in [
        (found.as_ref().is_some_and(|found| !it.works_like(found)), &it.file),
        (is_foreign_skill, &it.skill),
    ] {
        ensure!(
            !is_different || options.force,
            "{} has a different entry for solweb, so nothing was changed; --force replaces it",
            path.display()
        );
    }
    // What the user has added to solweb's own entry stays, such as rules for approvals.
    let mut entry = found.clone().filter(|found| it.works_like(found)).unwrap_or(it.entry.clone());
    entry["args"] = it.entry["args"].clone();
    match options.client {
        Target::Codex => {
            let edit = |text: &str| {
                let set = || config_edits::toml_server(text, it.servers[0], &entry);
                let text = if is_current { text.into() } else { set()? };
                config_edits::codex_approvals(&text, &consulting_tools())
            };
            if !rewrite(&it.file, &edit, options.dry_run)? {
                println!("{} is set up already.", it.file.display());
            }
        }
        _ if is_current => println!("{} is set up already.", it.file.display()),
        Target::Claude => {
            if found.is_some() {
                run_claude_mcp(client, &REMOVE, options.dry_run)?;
            }
            let entry = entry.to_string();
            run_claude_mcp(
                client,
                &["add-json", "--scope", "user", PROVIDER, &entry],
                options.dry_run,
            )?;
        }
        _ => {
            rewrite(
                &it.file,
                &|text| config_edits::json_server(text, it.servers, &entry),
                options.dry_run,
            )?;
        }
    }
    if skill.as_deref() != Some(SKILL) {
        println!("Skill: {}", it.skill.display());
        if !options.dry_run {
            skill
                .filter(|_| is_foreign_skill)
                .map(|text| super::back_up(&it.skill, &text))
                .transpose()?;
            write_file(&it.skill, SKILL)?;
        }
    }
    Ok(())
}

/// Returns the reviewer's tools that `codex exec` would refuse, though they only consult ChatGPT.
/// Those that start an implementer or cancel work are left out, so they still need approval.
fn consulting_tools() -> Vec<&'static str> {
    let review = SETS.iter().filter(|(set, _)| *set == "review").flat_map(|(_, entries)| *entries);
    review.filter(|entry| entry.effect == Effect::Changes).map(|entry| entry.name).collect()
}

/// Removes solweb's server entry and skill, and returns whether either existed. A skill without
/// [`SKILL_MARK`] belongs to the user and is kept.
pub(super) fn unregister(home: &Home, client: &Client, is_dry_run: bool) -> Result<bool> {
    let Some(it) = Registration::of(client, home)? else { return Ok(false) };
    let has_entry = it.found()?.is_some();
    match client.target {
        _ if !has_entry => {}
        Target::Claude => run_claude_mcp(client, &REMOVE, is_dry_run)?,
        Target::Codex => {
            _ = rewrite(
                &it.file,
                &|text| solweb_agents::config_removal::toml_entry(text, it.servers[0]),
                is_dry_run,
            )?
        }
        _ => {
            _ = rewrite(
                &it.file,
                &|text| solweb_agents::config_removal::json_entry(text, it.servers),
                is_dry_run,
            )?
        }
    }
    let has_skill = std::fs::read_to_string(&it.skill).is_ok_and(|text| text.contains(SKILL_MARK));
    if has_skill {
        println!("Skill to remove: {}", it.skill.display());
        if !is_dry_run {
            std::fs::remove_file(&it.skill)?;
            // This fails, and keeps the folder, if the user has put anything else in it.
            it.skill.parent().map(std::fs::remove_dir);
        }
    }
    Ok(has_entry || has_skill)
}

pub(super) fn is_registered_for(home: &Home, client: &Client) -> bool {
    let Ok(Some(it)) = Registration::of(client, home) else { return false };
    it.found()
        .ok()
        .flatten()
        .is_some_and(|found| found["env"][home::VARIABLE] == it.entry["env"][home::VARIABLE])
}

/// Checks each client that has an entry for solweb, and returns a message for each.
pub fn check(home: &Home) -> Vec<Result<String, String>> {
    let check = |target| {
        let it = Registration::of(&Client::here(target), home).ok()??;
        let found = match it.found() {
            Ok(found) => found?,
            Err(error) => {
                return it.skill.exists().then(|| {
                    Err(format!("{} cannot be read: {}", it.file.display(), error.root_cause()))
                });
            }
        };
        let remedy = format!("`solweb connect {} --mcp --force` fixes that.", it.name);
        // An entry without the review tools is the user's own, so it is not checked.
        let arguments = found["args"].to_string();
        let has_reviewer = ["review", CONSULT].iter().any(|it| arguments.contains(it))
            || !arguments.contains("--tools");
        has_reviewer.then(|| match std::fs::read_to_string(&it.skill) {
            _ if !it.works_like(&found) => Err(format!(
                "{}: its entry has another program, data folder or time-out. {remedy}",
                it.name
            )),
            Ok(text) if text == SKILL || !text.contains(SKILL_MARK) => {
                Ok(format!("{}: {}", it.name, it.file.display()))
            }
            _ => Err(format!("{}: its skill is missing or old. {remedy}", it.name)),
        })
    };
    [Target::Claude, Target::Codex, Target::Zcode].into_iter().filter_map(check).collect()
}

impl Registration {
    fn of(client: &Client, home: &Home) -> Result<Option<Self>> {
        let (name, servers, timeout): (_, &[&str], _) = match client.target {
            Target::Claude => ("claude", &["mcpServers"], ("timeout", TIMEOUT_SECONDS * 1000)),
            Target::Codex => ("codex", &["mcp_servers"], ("tool_timeout_sec", TIMEOUT_SECONDS)),
            Target::Zcode => ("zcode", &["mcp", "servers"], ("timeoutMs", TIMEOUT_SECONDS * 1000)),
            Target::Ccr | Target::Opencode => return Ok(None),
        };
        let mut entry = solweb_api::mcp::entry(home, &["--tools", CONSULT])?;
        entry[timeout.0] = timeout.1.into();
        Ok(Some(Self {
            name,
            file: client.config_file()?,
            servers,
            entry,
            skill: client.folder()?.join("skills/solweb-review/SKILL.md"),
        }))
    }

    fn found(&self) -> Result<Option<Value>> {
        let Ok(bytes) = std::fs::read(&self.file) else { return Ok(None) };
        let read = || -> Result<Value> {
            let text = solweb_core::text::decode(&bytes)?;
            Ok(if self.file.extension().is_some_and(|it| it == "toml") {
                toml::from_str(&text)?
            } else {
                jsonc_parser::parse_to_serde_value::<Option<Value>>(&text, &Default::default())?
                    .unwrap_or_default()
            })
        };
        let all = read().with_context(|| format!("{} was left as it is", self.file.display()))?;
        Ok(self.servers.iter().fold(&all, |value, key| &value[key]).get(PROVIDER).cloned())
    }

    /// Returns whether `found` is the expected entry, or that with all of the reviewer's tools.
    fn works_like(&self, found: &Value) -> bool {
        let mut found = found.clone();
        if let Some(tools) = found.pointer_mut("/args/2").filter(|tools| *tools == "review") {
            *tools = CONSULT.into();
        }
        self.matches(&found)
    }

    /// Returns whether `found` has every field of the expected entry. Extra fields are allowed, and
    /// numbers are compared by value, because Codex writes its seconds as a float.
    fn matches(&self, found: &Value) -> bool {
        let is_same = |(key, ours): (&String, &Value)| {
            found[key] == *ours || (ours.is_number() && found[key].as_f64() == ours.as_f64())
        };
        self.entry.as_object().into_iter().flatten().all(is_same)
    }
}

/// Runs `claude mcp` with `arguments`. Claude Code rewrites its configuration constantly, so
/// editing the file directly is not safe.
fn run_claude_mcp(client: &Client, arguments: &[&str], is_dry_run: bool) -> Result<()> {
    let mut command = launch::command(launch::find("claude")?);
    println!("claude mcp {}", arguments.join(" "));
    if !is_dry_run {
        command.envs(client.target.variable().zip(client.config_dir_override.as_ref()));
        let status = command.arg("mcp").args(arguments).stdin(Stdio::null()).status()?;
        ensure!(status.success(), "`claude mcp` failed");
    }
    Ok(())
}
