//! The settings with which each coding agent works against the host, and starting one with them.

pub mod ccr;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use solweb_gateway::model_name;
use solweb_wire::Effort;

use crate::client::Client;
use crate::config::Config;
use crate::home::Home;

pub const PROVIDER: &str = "solweb";
pub const USUAL_EFFORT: Effort = Effort::Medium;
/// What an agent keeps free of its window for a reply.
const REPLY_TOKENS: usize = 8_000;
const CODEX_KEY_VARIABLE: &str = "SOLWEB_KEY";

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

/// Replaces this process where the system can. The agent's own configuration is not touched.
pub fn start(agent: Agent, home: &Home, arguments: &[OsString]) -> Result<ExitCode> {
    let config = Config::load(home)?;
    let program = find(match agent {
        Agent::Claude => "claude",
        Agent::Codex => "codex",
        Agent::Opencode => "opencode",
    })?;
    let Client { url, token: key, .. } = Client::ready(home)?;
    let endpoint = Endpoint { url, key };
    let effort = chosen_model(arguments)
        .and_then(|model| config.models().effort(&model).ok())
        .unwrap_or(USUAL_EFFORT);
    let mut command = command(program);
    match agent {
        Agent::Claude => {
            let settings = format!("claude-{effort}.json");
            home.write(&settings, &set_up_claude(&mut command, &endpoint, &config, effort, false))?;
            command.arg("--settings").arg(home.path(&settings));
        }
        Agent::Codex => {
            let provider = codex_provider(&endpoint.url)
                .into_iter()
                .chain([("env_key", CODEX_KEY_VARIABLE.into())]);
            let provider =
                provider.map(|(key, value)| (format!("model_providers.{PROVIDER}.{key}"), value));
            for (key, value) in codex_defaults(&config, effort)
                .map(|(key, value)| (key.into(), value))
                .into_iter()
                .chain(provider)
            {
                command.arg("--config").arg(format!("{key}={value}"));
            }
            command.env(CODEX_KEY_VARIABLE, &endpoint.key);
        }
        Agent::Opencode => {
            let settings = json!({"model": opencode_model(effort), "provider": {PROVIDER: opencode_provider(&endpoint, &config)}});
            command.env("OPENCODE_CONFIG_CONTENT", settings.to_string());
        }
    }
    hand_over(command.args(arguments))
}

pub fn find(program: &str) -> Result<PathBuf> {
    which::which(program)
        .ok()
        .with_context(|| format!("`{program}` is not on PATH; install it first"))
}

/// No proxy can reach the host.
pub fn command(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    let others =
        std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
    let direct = format!("127.0.0.1,{others}");
    command.envs(["no_proxy", "NO_PROXY"].map(|name| (name, direct.trim_end_matches(','))));
    command
}

/// Gives the same again as a file for `--settings`, because an `env` in the user's own settings
/// would win over the environment.
pub fn set_up_claude(
    command: &mut Command,
    endpoint: &Endpoint,
    config: &Config,
    effort: Effort,
    via_ccr: bool,
) -> Vec<u8> {
    let model = model_name(effort);
    let (window, reply) = (config.windows()[&effort].to_string(), REPLY_TOKENS.to_string());
    let mut variables = vec![
        ("ANTHROPIC_BASE_URL", &*endpoint.url),
        ("ANTHROPIC_AUTH_TOKEN", &endpoint.key),
        // The user's key for Anthropic must not be sent along, nor another provider be chosen.
        ("ANTHROPIC_API_KEY", ""),
        ("CLAUDE_CODE_USE_BEDROCK", ""),
        ("CLAUDE_CODE_USE_VERTEX", ""),
        ("CLAUDE_CODE_USE_FOUNDRY", ""),
        // Sub-agents and side requests ask for these.
        ("ANTHROPIC_MODEL", &model),
        ("ANTHROPIC_DEFAULT_HAIKU_MODEL", &model),
        ("ANTHROPIC_DEFAULT_SONNET_MODEL", &model),
        ("ANTHROPIC_DEFAULT_OPUS_MODEL", &model),
        // It takes an unknown model's window for a million tokens.
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", &window),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", &reply),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        // Each guess at the user's next prompt would cost a message.
        ("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false"),
        ("CLAUDE_STREAM_IDLE_TIMEOUT_MS", "1800000"),
        ("API_TIMEOUT_MS", "7200000"),
    ];
    if via_ccr {
        // ccr drops system messages in mid-history, and the working directory with them.
        variables.push(("CLAUDE_CODE_MODEL_CAPABILITIES", "-mid_conv_system"));
    }
    command.envs(variables.iter().copied());
    let variables: Map<_, _> =
        variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    json!({"env": variables}).to_string().into()
}

pub fn codex_provider(url: &str) -> [(&'static str, toml_edit::Value); 3] {
    [
        ("name", PROVIDER.into()),
        ("base_url", format!("{url}/v1").into()),
        ("wire_api", "responses".into()),
    ]
}

/// Codex does not recover from an overflow within a turn, so it is told to compact in good time.
pub fn codex_defaults(config: &Config, effort: Effort) -> [(&'static str, toml_edit::Value); 4] {
    let window = config.windows()[&effort] as i64;
    [
        ("model_provider", PROVIDER.into()),
        ("model", model_name(effort).into()),
        ("model_context_window", window.into()),
        ("model_auto_compact_token_limit", (window * 3 / 4).into()),
    ]
}

pub fn opencode_model(effort: Effort) -> String {
    format!("{PROVIDER}/{}", model_name(effort))
}

pub fn opencode_provider(endpoint: &Endpoint, config: &Config) -> Value {
    let model = |(effort, window)| {
        let modalities = json!({"input": ["text", "image", "pdf"], "output": ["text"]});
        (
            model_name(effort),
            json!({"limit": {"context": window, "output": REPLY_TOKENS}, "modalities": modalities}),
        )
    };
    json!({
        "npm": "@ai-sdk/openai-compatible",
        "name": PROVIDER,
        "options": {"baseURL": format!("{}/v1", endpoint.url), "apiKey": endpoint.key},
        "models": config.windows().into_iter().map(model).collect::<Map<_, _>>(),
    })
}

/// The window that an agent is told of depends on it.
fn chosen_model(arguments: &[OsString]) -> Option<String> {
    let mut arguments = arguments.iter().filter_map(|argument| argument.to_str());
    let model = loop {
        match arguments.next()? {
            "--model" | "-m" => break arguments.next()?,
            argument => match argument.strip_prefix("--model=") {
                Some(model) => break model,
                None => continue,
            },
        }
    };
    model.rsplit('/').next().map(Into::into)
}

#[cfg(unix)]
fn hand_over(command: &mut Command) -> Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command)).context("could not start the agent")
}

#[cfg(windows)]
fn hand_over(command: &mut Command) -> Result<ExitCode> {
    // Ctrl-C is meant for the agent.
    let runtime = tokio::runtime::Runtime::new()?;
    let _ignored = runtime.block_on(async { tokio::signal::windows::ctrl_c() })?;
    let status = command.status().context("could not start the agent")?;
    Ok(u8::try_from(status.code().unwrap_or(1)).unwrap_or(1).into())
}
