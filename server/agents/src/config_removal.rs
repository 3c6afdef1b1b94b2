//! Removes the host from a client's configuration.
//!
//! `backups` holds the file's earlier versions, newest first. The defaults that solweb replaced are
//! restored from them.

use anyhow::Result;
use jsonc_parser::cst::CstObject;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use crate::config_edits::{input, is_our_model, merge, parse, set_toml, with_line_endings_of};
use crate::launch::{CODEX_DEFAULT_KEYS, PROVIDER};

pub fn codex(text: &str, backups: &[String]) -> Result<String> {
    let mut file: DocumentMut = text.parse()?;
    let is_ours =
        |file: &DocumentMut| file.get("model_provider").and_then(Item::as_str) == Some(PROVIDER);
    if is_ours(&file) {
        let mut earlier = backups.iter().filter_map(|text| text.parse().ok());
        let earlier = earlier.find(|file| !is_ours(file)).unwrap_or_default();
        for key in CODEX_DEFAULT_KEYS {
            match earlier.get(key).and_then(Item::as_value) {
                Some(value) => set_toml(file.as_table_mut(), key, value.clone()),
                None => _ = file.remove(key),
            }
        }
    }
    toml_entry(&with_line_endings_of(text, &file), "model_providers")
}

pub fn opencode(text: &str, backups: &[String]) -> Result<String> {
    let (file, root) = parse(text)?;
    restore_models(&root, backups, "");
    json_entry(&file.to_string(), &["provider"])
}

pub fn ccr(text: &str, backups: &[String]) -> Result<String> {
    let (file, root) = parse(text)?;
    let lists = ["Providers", "providers"].into_iter().filter_map(|key| root.array_value(key));
    for provider in lists.flat_map(|list| list.elements()).filter_map(|it| it.as_object()) {
        if provider.to_serde_value().is_some_and(|it| it["name"] == PROVIDER) {
            provider.remove();
        }
    }
    if let Some(router) = root.object_value("Router") {
        restore_models(&router, backups, "/Router");
    }
    // ccr 3 fills this in with its first provider.
    if root.to_serde_value().is_some_and(|it| it["preferredProvider"] == PROVIDER) {
        merge(&root, &json!({"preferredProvider": ""}));
    }
    ccr_profile(&root, backups);
    Ok(file.to_string())
}

/// Removes solweb's profile, and turns on again those that were turned off to make way for it.
fn ccr_profile(root: &CstObject, backups: &[String]) {
    let Some(section) = root.object_value("profile") else { return };
    let Some(profiles) = section.array_value("profiles") else { return };
    let mut earlier = backups.iter().filter_map(|text| parse(text).ok()?.0.to_serde_value());
    let earlier = earlier.find(|it| !has_provider(it, |name| name == PROVIDER));
    let earlier = earlier.unwrap_or_default();
    // With another provider, such a profile would now take over the user's agent.
    let is_idle = |config: &Value| !has_provider(config, |_| true);
    let now = root.to_serde_value().unwrap_or_default();
    let ids = |config: &Value| {
        let profiles = config["profile"]["profiles"].as_array().into_iter().flatten();
        Vec::from_iter(profiles.map(|it| it["id"].clone()).filter(|id| id != PROVIDER))
    };
    // Profiles go off again if they were, unless the user has made new ones since.
    let were_off = earlier["profile"]["enabled"] == false;
    let may_enable =
        if were_off { ids(&now) == ids(&earlier) } else { is_idle(&earlier) && is_idle(&now) };
    if were_off && may_enable {
        merge(&section, &json!({"enabled": false}));
    }
    for profile in profiles.elements().iter().filter_map(|entry| entry.as_object()) {
        let id = profile.to_serde_value().unwrap_or_default()["id"].take();
        let mut before = earlier["profile"]["profiles"].as_array().into_iter().flatten();
        if id == PROVIDER {
            profile.remove();
        } else if may_enable && before.any(|it| it["id"] == id && crate::ccr::is_global(it)) {
            merge(&profile, &json!({"enabled": true}));
        }
    }
    let is_bare = section.to_serde_value() == Some(json!({"profiles": []}));
    if let Some(field) = root.get("profile").filter(|_| is_bare && earlier["profile"].is_null()) {
        field.remove();
    }
}

fn has_provider(config: &Value, is_wanted: impl Fn(&Value) -> bool) -> bool {
    let lists = ["Providers", "providers"].into_iter().filter_map(|key| config[key].as_array());
    lists.flatten().any(|provider| is_wanted(&provider["name"]))
}

/// Removes solweb's entry from `table` in a TOML configuration.
pub fn toml_entry(text: &str, table: &str) -> Result<String> {
    let mut file: DocumentMut = text.parse()?;
    let entries = file.get_mut(table).and_then(Item::as_table_like_mut);
    let Some(ours) = entries.and_then(|entries| entries.remove(PROVIDER)) else {
        return Ok(text.into());
    };
    // The parser treats the comments above a table as part of it, but they are the user's.
    let above = ours.as_table().and_then(|table| table.decor().prefix()?.as_str());
    if let Some(comments) = above.filter(|text| text.contains('#')) {
        file.set_trailing(format!("{comments}{}", file.trailing().as_str().unwrap_or_default()));
    }
    Ok(with_line_endings_of(text, &file))
}

/// Removes solweb's entry from the object at `path`, and the object too if that leaves it empty.
pub fn json_entry(text: &str, path: &[&str]) -> Result<String> {
    let (file, root) = parse(text)?;
    let (last, parents) = path.split_last().expect("the path is not empty");
    let parent = parents.iter().try_fold(root, |object, key| object.object_value(key));
    if let Some(field) = parent.and_then(|parent| parent.get(last))
        && let Some(entries) = field.object_value()
        && let Some(ours) = entries.get(PROVIDER)
    {
        if entries.properties().len() == 1 { field.remove() } else { ours.remove() }
    }
    Ok(file.to_string())
}

/// Restores each field of `object` that names a solweb model to its earlier value, or removes it if
/// it had none. `pointer` is the JSON pointer to `object`.
fn restore_models(object: &CstObject, backups: &[String], pointer: &str) {
    let earlier: Vec<_> =
        backups.iter().filter_map(|text| parse(text).ok()?.0.to_serde_value()).collect();
    let is_ours = |value: &Value| value.as_str().is_some_and(is_our_model);
    let fields = object.to_serde_value().unwrap_or_default();
    for (key, _) in fields.as_object().into_iter().flatten().filter(|(_, value)| is_ours(value)) {
        let mut values = earlier.iter().map(|file| file.pointer(&format!("{pointer}/{key}")));
        let Some(field) = object.get(key) else { continue };
        match values.find(|value| !value.is_some_and(is_ours)).flatten() {
            Some(value) => field.set_value(input(value)),
            None => field.remove(),
        }
    }
}

#[test]
fn profiles_that_were_all_off_go_off_again() {
    let config = |providers: Value, is_on: bool, profiles: Value| json!({"Providers": providers, "profile": {"enabled": is_on, "profiles": profiles}});
    let global = |is_on: bool| json!({"id": "default", "enabled": is_on});
    let before = config(json!([{"name": "other"}]), false, json!([global(true)]));
    let providers = json!([{"name": "other"}, {"name": PROVIDER}]);
    let connected = config(providers, true, json!([global(false), {"id": PROVIDER}]));
    let undone = ccr(&connected.to_string(), &[before.to_string()]).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&undone).unwrap(), before);
}
