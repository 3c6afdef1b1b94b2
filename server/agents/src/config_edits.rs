//! Adds the host to a client's configuration, and leaves the rest of the file unchanged.

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::Catalog;
use crate::ccr;
use crate::launch::{self, Endpoint, PROVIDER};

const CCR_ROUTES: [&str; 5] = ["background", "think", "longContext", "webSearch", "image"];

pub struct Edit<'a> {
    pub host: &'a Endpoint,
    pub catalog: &'a Catalog,
    /// Whether to also make solweb the client's default.
    pub as_default: bool,
}

impl Edit<'_> {
    /// Edits ccr's `config.json`, so that it serves every version.
    pub fn ccr(&self, text: &str) -> Result<String> {
        let (file, root) = parse(&self.ccr_database(text)?)?;
        if self.as_default {
            let router =
                root.object_value_or_create("Router").context("`Router` is not an object")?;
            let routes = router.to_serde_value().unwrap_or_default();
            // Nearly all of Claude Code's requests ask for thinking, so setting `default` alone
            // would not reroute them.
            let in_use = CCR_ROUTES
                .into_iter()
                .filter(|route| routes[route].as_str().is_some_and(|it| !it.is_empty()));
            for route in in_use.chain(["default"]) {
                set_default(&router, route, ccr::route(self.catalog.default_effort));
            }
        }
        Ok(file.to_string())
    }

    /// Edits the settings in the database of ccr 3, which has no default route to set.
    pub fn ccr_database(&self, text: &str) -> Result<String> {
        let (file, root) = parse(text)?;
        let key = if root.get("providers").is_some() && root.get("Providers").is_none() {
            "providers"
        } else {
            "Providers"
        };
        let providers =
            root.array_value_or_create(key).with_context(|| format!("`{key}` is not a list"))?;
        self.ccr_profile(&root, providers.elements().is_empty())?;
        let is_ours =
            |entry: &CstObject| entry.to_serde_value().is_some_and(|it| it["name"] == PROVIDER);
        match providers.elements().iter().filter_map(|entry| entry.as_object()).find(is_ours) {
            Some(ours) => {
                let mut provider = ccr::provider(self.host);
                let listed = ours
                    .to_serde_value()
                    .and_then(|it| it["models"].as_array().cloned())
                    .unwrap_or_default();
                let missing = provider["models"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|it| !listed.contains(it));
                provider["models"] = listed.iter().chain(missing).cloned().collect();
                merge(&ours, &provider);
            }
            None => {
                providers.append(input(&ccr::provider(self.host)));
            }
        }
        Ok(file.to_string())
    }

    /// Adds the profile of ccr 3, unless it is there: the user may have changed it.
    fn ccr_profile(&self, root: &CstObject, is_first_provider: bool) -> Result<()> {
        let section =
            root.object_value_or_create("profile").context("`profile` is not an object")?;
        let profiles =
            section.array_value_or_create("profiles").context("`profiles` is not a list")?;
        let are_all_off = section.to_serde_value().is_some_and(|it| it["enabled"] == false);
        let mut has_ours = false;
        for profile in profiles.elements().iter().filter_map(|entry| entry.as_object()) {
            let fields = profile.to_serde_value().unwrap_or_default();
            has_ours |= fields["id"] == PROVIDER;
            // ccr comes with global profiles, which lie idle until it has a provider and profiles
            // are on. Ours must not make them take over the user's Claude Code and Codex.
            if (is_first_provider || are_all_off) && ccr::is_global(&fields) {
                merge(&profile, &serde_json::json!({"enabled": false}));
            }
        }
        if !has_ours {
            profiles.append(input(&ccr::profile(self.catalog)));
        }
        if are_all_off {
            merge(&section, &serde_json::json!({"enabled": true}));
        }
        Ok(())
    }

    pub fn opencode(&self, text: &str) -> Result<String> {
        let (file, root) = parse(text)?;
        let providers =
            root.object_value_or_create("provider").context("`provider` is not an object")?;
        merge(
            &providers,
            &serde_json::json!({PROVIDER: launch::opencode_provider(self.host, self.catalog)}),
        );
        if self.as_default {
            set_default(&root, "model", launch::opencode_model(self.catalog.default_effort));
        }
        Ok(file.to_string())
    }

    pub fn codex(&self, text: &str) -> Result<String> {
        let mut file: DocumentMut = text.parse()?;
        let is_ours = file.get("model_provider").and_then(Item::as_str) == Some(PROVIDER);
        if self.as_default && !is_ours {
            for (key, value) in launch::codex_defaults(self.catalog, self.catalog.default_effort) {
                set_toml(file.as_table_mut(), key, value);
            }
        }
        let provider = table(table(file.as_table_mut(), "model_providers")?, PROVIDER)?;
        // With `env_key` set, Codex would require that environment variable.
        provider.remove("env_key");
        let key = ("experimental_bearer_token", self.host.key.as_str().into());
        for (key, value) in launch::codex_provider(&self.host.url).into_iter().chain([key]) {
            set_toml(provider, key, value);
        }
        Ok(with_line_endings_of(text, &file))
    }
}

/// Sets solweb's server to `entry` in the `servers` table of Codex's TOML configuration. A field
/// that stays the same keeps its layout.
pub fn toml_server(text: &str, servers: &str, entry: &Value) -> Result<String> {
    let mut file: DocumentMut = text.parse()?;
    let old = toml::from_str::<Value>(text)?[servers][PROVIDER].clone();
    let ours = table(table(file.as_table_mut(), servers)?, PROVIDER)?;
    for (key, _) in old.as_object().into_iter().flatten().filter(|(key, it)| entry[key] != **it) {
        ours.remove(key);
    }
    for (key, value) in entry.as_object().into_iter().flatten().filter(|(key, it)| old[key] != **it)
    {
        set_toml(ours, key, toml::Value::try_from(value)?.to_string().parse()?);
    }
    Ok(with_line_endings_of(text, &file))
}

/// Lets Codex call `tools` of solweb's server without asking, except those for which the user has
/// made a rule.
pub fn codex_approvals(text: &str, tools: &[&str]) -> Result<String> {
    let mut file: DocumentMut = text.parse()?;
    let ours = table(table(file.as_table_mut(), "mcp_servers")?, PROVIDER)?;
    if ours.contains_key("default_tools_approval_mode") {
        return Ok(text.into());
    }
    let rules = table(ours, "tools")?;
    let missing: Vec<_> = tools.iter().filter(|tool| !rules.contains_key(tool)).collect();
    for tool in &missing {
        let rule = toml_edit::InlineTable::from_iter([("approval_mode", "approve")]);
        set_toml(rules, tool, rule.into());
    }
    Ok(if missing.is_empty() { text.into() } else { with_line_endings_of(text, &file) })
}

/// Sets solweb's server to `entry` in the object at `path` of a JSON configuration.
pub fn json_server(text: &str, path: &[&str], entry: &Value) -> Result<String> {
    let (file, mut servers) = parse(text)?;
    for key in path {
        servers = servers
            .object_value_or_create(key)
            .with_context(|| format!("`{key}` is not an object"))?;
    }
    match servers.get(PROVIDER) {
        Some(field) => field.set_value(input(entry)),
        None => {
            servers.append(PROVIDER, input(entry));
        }
    }
    Ok(file.to_string())
}

/// Renders `file` with the line endings of `text`, because the parser drops carriage returns.
pub fn with_line_endings_of(text: &str, file: &DocumentMut) -> String {
    if text.contains("\r\n") {
        file.to_string().replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        file.to_string()
    }
}

pub fn parse(text: &str) -> Result<(CstRootNode, CstObject)> {
    let file = CstRootNode::parse(text, &ParseOptions::default())?;
    let root = file.object_value_or_create().context("it does not hold a JSON object")?;
    Ok((file, root))
}

/// Sets `key` to `model`, unless the user has already chosen one of solweb's models there.
fn set_default(object: &CstObject, key: &str, model: String) {
    let chosen = object.to_serde_value().and_then(|it| Some(it[key].as_str()?.to_owned()));
    if chosen.is_none_or(|it| !is_our_model(&it)) {
        merge(object, &serde_json::json!({key: model}));
    }
}

pub fn is_our_model(model: &str) -> bool {
    model.split_once([',', '/']).is_some_and(|(provider, _)| provider == PROVIDER)
}

pub(crate) fn merge(object: &CstObject, fields: &Value) {
    for (key, value) in fields.as_object().into_iter().flatten() {
        match object.get(key) {
            None => {
                object.append(key, input(value));
            }
            Some(field) => match field.object_value().filter(|_| value.is_object()) {
                Some(inner) => merge(&inner, value),
                None if field.to_serde_value().as_ref() == Some(value) => {}
                None => field.set_value(input(value)),
            },
        }
    }
}

pub fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}

fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent
        .get_mut(key)
        .and_then(Item::as_table_like_mut)
        .with_context(|| format!("`{key}` is not a table"))
}

/// Sets `key` to `value`, and keeps any comment that follows the old value.
pub fn set_toml(table: &mut dyn TableLike, key: &str, mut value: toml_edit::Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => {
            table.insert(key, Item::Value(value));
        }
    }
}
