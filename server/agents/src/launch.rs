//! Builds the settings that point each coding agent at the host, and starts an agent with them.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use solweb_core::{effort_named, model_name};
use solweb_system::home::Home;
use solweb_system::processes;
use solweb_wire::Effort;

use crate::claude::{LEAN_ARGUMENTS, settings};
use crate::{Catalog, codex};

pub const PROVIDER: &str = "solweb";
/// The tokens that an agent reserves in its context window for a reply.
pub(crate) const REPLY_TOKENS: usize = 8_000;
const OPENCODE_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";
/// opencode's built-in agents. The user may have set a different model for each.
const OPENCODE_AGENTS: [&str; 7] =
    ["build", "plan", "general", "explore", "title", "summary", "compaction"];
const CODEX_KEY_VARIABLE: &str = "SOLWEB_KEY";
const CODEX_CATALOG_KEY: &str = "model_catalog_url";

#[derive(Clone, Copy)]
pub enum Agent {
    Claude,
    Codex,
    Opencode,
}

/// Where an agent sends its requests.
pub struct Endpoint {
    pub url: String,
    pub key: String,
}

/// Starts the agent without changing its own configuration. On Unix, it replaces this process.
///
/// `connect` starts the host, and is called only once the agent has been found.
pub fn start(
    agent: Agent,
    home: &Home,
    catalog: &Catalog,
    arguments: &[OsString],
    connect: impl FnOnce() -> Result<Endpoint>,
) -> Result<ExitCode> {
    let program = find(match agent {
        Agent::Claude => "claude",
        Agent::Codex => "codex",
        Agent::Opencode => "opencode",
    })?;
    let endpoint = connect()?;
    let (mut command, mut arguments) = (command(program), arguments.to_vec());
    let model = spell_out_model(agent, &mut arguments);
    // The effort determines which context window the agent is given.
    let effort = model
        .as_ref()
        .and_then(|model| catalog.models.choose(model, &[], catalog.default_effort).ok())
        .map_or(catalog.default_effort, |choice| choice.effort);
    match agent {
        Agent::Claude => {
            // Only the last `--settings` counts.
            let mut settings = match take_option(&mut arguments, &["--settings"]) {
                Some(json) if json.trim_start().starts_with('{') => object(&json),
                Some(file) => {
                    std::fs::read_to_string(file).map_err(Into::into).and_then(|text| object(&text))
                }
                None => Ok(json!({})),
            }
            .context("could not read --settings")?;
            overlay(&mut settings, set_up_claude(&mut command, &endpoint, catalog, effort, false));
            if is_interactive(&arguments) {
                settings::show_reasoning(&mut settings)?;
            }
            remove_unused_settings(home);
            let name = format!("claude-{}.json", std::process::id());
            home.write(&name, settings.to_string().as_bytes())?;
            command.arg("--settings").arg(home.path(&name));
            if take_flag(&mut arguments, "--lean") {
                command.args(LEAN_ARGUMENTS);
            }
        }
        Agent::Codex => {
            // Under an alias for one of its own models, Codex keeps that model's prompt and tools.
            let is_codex_model = model.is_some_and(|name| name.starts_with("gpt-"));
            let provider = codex_provider(&endpoint.url)
                .into_iter()
                .filter(|(key, _)| !(is_codex_model && *key == CODEX_CATALOG_KEY))
                .chain([("env_key", CODEX_KEY_VARIABLE.into())]);
            let provider =
                provider.map(|(key, value)| (format!("model_providers.{PROVIDER}.{key}"), value));
            for (key, value) in codex_defaults(catalog, effort)
                .map(|(key, value)| (key.into(), value))
                .chain(provider)
            {
                command.arg("--config").arg(format!("{key}={value}"));
            }
            // Settings after a subcommand would replace all of those before it, and so the provider.
            while let Some(setting) = take_option(&mut arguments, &["--config", "-c"]) {
                command.arg("--config").arg(setting);
            }
            command.env(CODEX_KEY_VARIABLE, &endpoint.key);
        }
        Agent::Opencode => {
            let given = std::env::var(OPENCODE_SETTINGS).ok().filter(|it| !it.trim().is_empty());
            let mut settings =
                object(given.as_deref().unwrap_or("{}")).context(OPENCODE_SETTINGS)?;
            let mut provider = opencode_provider(&endpoint, catalog);
            // opencode takes only a model that is listed, which `NAME:EFFORT` is not.
            if let Some(name) = model.filter(|name| name.contains(':')) {
                provider["models"][name] = provider["models"][model_name(effort)].clone();
            }
            let model = opencode_model(effort);
            let agents =
                Map::from_iter(OPENCODE_AGENTS.map(|name| (name.into(), json!({"model": model}))));
            let ours = json!({
                "model": model, "small_model": model, "agent": agents, "enabled_providers": [PROVIDER],
                "provider": {PROVIDER: provider},
            });
            overlay(&mut settings, ours);
            command.env(OPENCODE_SETTINGS, settings.to_string());
        }
    }
    exec(command.args(arguments))
}

/// Removes the settings files of Claude Code processes that have exited. The agent replaces the
/// process that wrote its file, so only a later process can clean up.
pub fn remove_unused_settings(home: &Home) {
    for entry in std::fs::read_dir(home.root()).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|it| it.strip_prefix("claude-")?.strip_suffix(".json"));
        if owner.is_some_and(|id| id.parse().ok().and_then(processes::start_time).is_none())
            && let Err(error) = std::fs::remove_file(entry.path())
        {
            tracing::warn!(%error, "could not remove an agent's settings");
        }
    }
}

pub fn find(program: &str) -> Result<PathBuf> {
    which::which(program)
        .ok()
        .with_context(|| format!("`{program}` is not on PATH; install it first"))
}

/// Returns a command that bypasses any proxy for 127.0.0.1, since a proxy cannot reach the host.
pub fn command(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    let others =
        std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
    let direct = format!("127.0.0.1,{others}");
    command.envs(["no_proxy", "NO_PROXY"].map(|name| (name, direct.trim_end_matches(','))));
    command
}

/// Sets Claude Code's environment on `command`, and returns the same variables as JSON for
/// `--settings`, because an `env` in the user's own settings would override the environment.
pub fn set_up_claude(
    command: &mut Command,
    endpoint: &Endpoint,
    catalog: &Catalog,
    effort: Effort,
    via_ccr: bool,
) -> Value {
    let mut variables = settings::routing(endpoint, effort);
    variables.extend(settings::tuning(catalog, effort, via_ccr));
    command.envs(&variables);
    json!({
        "env": variables,
        "permissions": settings::permissions(),
        "modelPicker": settings::model_picker(catalog),
    })
}

pub fn codex_provider(url: &str) -> [(&'static str, toml_edit::Value); 4] {
    [
        ("name", PROVIDER.into()),
        ("base_url", format!("{url}/v1").into()),
        ("wire_api", "responses".into()),
        (CODEX_CATALOG_KEY, format!("{url}{}", codex::models::PATH).into()),
    ]
}

/// The keys that [`codex_defaults`] sets.
pub const CODEX_DEFAULT_KEYS: [&str; 4] =
    ["model_provider", "model", "model_context_window", "model_auto_compact_token_limit"];

/// Returns the settings that make solweb Codex's default. Codex cannot recover from a context
/// overflow within a turn, so it is told to compact early.
pub fn codex_defaults(
    catalog: &Catalog,
    effort: Effort,
) -> impl Iterator<Item = (&'static str, toml_edit::Value)> {
    let window = catalog.windows[&effort] as i64;
    let values =
        [PROVIDER.into(), model_name(effort).into(), window.into(), (window * 3 / 4).into()];
    CODEX_DEFAULT_KEYS.into_iter().zip(values)
}

pub fn opencode_model(effort: Effort) -> String {
    format!("{PROVIDER}/{}", model_name(effort))
}

pub fn opencode_provider(endpoint: &Endpoint, catalog: &Catalog) -> Value {
    let model = |(name, effort): (String, Effort)| {
        let modalities = json!({"input": ["text", "image", "pdf"], "output": ["text"]});
        (
            name,
            json!({"limit": {"context": catalog.windows[&effort], "output": REPLY_TOKENS}, "modalities": modalities}),
        )
    };
    let aliases = catalog.models.0.clone().into_iter().filter(|(name, _)| !name.contains('*'));
    let models = Effort::ALL.map(|effort| (model_name(effort), effort)).into_iter().chain(aliases);
    json!({
        "npm": "@ai-sdk/openai-compatible",
        "name": PROVIDER,
        "options": {"baseURL": format!("{}/v1", endpoint.url), "apiKey": endpoint.key},
        "models": models.map(model).collect::<Map<_, _>>(),
    })
}

fn is_interactive(arguments: &[OsString]) -> bool {
    std::io::stdout().is_terminal() && !arguments.iter().any(|it| it == "-p" || it == "--print")
}

/// Removes a flag from the agent's arguments, and returns whether it was there.
fn take_flag(arguments: &mut Vec<OsString>, name: &str) -> bool {
    let at = arguments.iter().take_while(|it| *it != "--").position(|it| it == name);
    at.map(|at| arguments.remove(at)).is_some()
}

/// Removes an option from the agent's arguments, and returns its value.
fn take_option(arguments: &mut Vec<OsString>, names: &[&str]) -> Option<String> {
    let (span, value) = find_option(arguments, names)?;
    arguments.drain(span);
    Some(value)
}

/// Returns which of the agent's arguments make up an option, and its value.
fn find_option(arguments: &[OsString], names: &[&str]) -> Option<(Range<usize>, String)> {
    let words: Vec<_> =
        arguments.iter().map(|it| it.to_string_lossy()).take_while(|it| it != "--").collect();
    words.iter().enumerate().find_map(|(at, word)| {
        let (name, rest) = names.iter().find_map(|name| Some((name, word.strip_prefix(name)?)))?;
        if rest.is_empty() {
            return Some((at..at + 2, words.get(at + 1)?.to_string()));
        }
        // Only a short option may have its value directly after it.
        let value = rest.strip_prefix('=').or((!name.starts_with("--")).then_some(rest))?;
        Some((at..at + 1, value.into()))
    })
}

/// Rewrites `--model` as the agent needs it, since a person may give a bare effort or no provider.
/// Returns the model's name at the endpoint.
fn spell_out_model(agent: Agent, arguments: &mut Vec<OsString>) -> Option<String> {
    let (span, given) = find_option(arguments, &["--model", "-m"])?;
    let name = effort_named(&given).map_or(given, model_name);
    let needs_provider = matches!(agent, Agent::Opencode) && !name.contains('/');
    let full = if needs_provider { format!("{PROVIDER}/{name}") } else { name.clone() };
    arguments.splice(span, ["--model".into(), full.into()]);
    name.rsplit('/').next().map(Into::into)
}

fn object(text: &str) -> Result<Value> {
    Ok(jsonc_parser::parse_to_serde_value::<Map<_, _>>(text, &Default::default())?.into())
}

fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter()
                .for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, top) => *base = top,
    }
}

#[cfg(unix)]
fn exec(command: &mut Command) -> Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command)).context("could not start the agent")
}

#[cfg(windows)]
fn exec(command: &mut Command) -> Result<ExitCode> {
    // Ctrl-C is meant for the agent.
    let runtime = tokio::runtime::Runtime::new()?;
    let _ignored = runtime.block_on(async { tokio::signal::windows::ctrl_c() })?;
    let status = command.status().context("could not start the agent")?;
    Ok(u8::try_from(status.code().unwrap_or(1)).unwrap_or(1).into())
}
