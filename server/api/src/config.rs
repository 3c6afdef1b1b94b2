//! Loads the owner's two settings files, `config.toml` and `page.toml`.

mod commands;
pub mod page;
mod projects;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use solweb_chat::Retention;
use solweb_core::{Models, effort_named, model_name};
use solweb_swarm::{RoleSettings, Roles};
use solweb_wire::pairing::Transport;
use solweb_wire::profile::Profile;
use solweb_wire::{Effort, Millis, SITE, Start};
use solweb_workspace::Permit;

pub use self::commands::{Mode, MonitorSettings, RunProfile, Via};
use self::projects::ProjectConfig;
use crate::mcp;
use solweb_system::home::Home;
use solweb_system::processes;

const CONFIG: &str = "config.toml";

const INSTANT_WINDOW: usize = 41_000;
const THINKING_WINDOW: usize = 90_000;
const LOAD_GAP: Millis = 1_000;
const MIN_MESSAGE_CHARS: usize = 1_000;

/// The contents of `config.toml`. docs/configuration.md describes each key.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub port: u16,
    pub transport: Transport,
    pub mode: Mode,
    pub browser: Option<PathBuf>,
    pub browser_args: Vec<String>,
    pub profiles: BTreeMap<String, RunProfile>,
    parallel: NonZeroUsize,
    send_gap_ms: u32,
    max_queue: NonZeroUsize,
    max_tabs: NonZeroUsize,
    preload: bool,
    tab_idle_s: NonZeroU32,
    tab_timeout_s: NonZeroU32,
    stall_s: NonZeroU32,
    turn_budget_s: NonZeroU32,
    rate_limit_pause_s: NonZeroU32,
    restore_effort_s: u32,
    context_tokens: BTreeMap<Effort, NonZeroUsize>,
    message_chars: usize,
    model: String,
    model_aliases: BTreeMap<String, Effort>,
    local_titles: bool,
    project: Option<String>,
    temporary_chats: bool,
    pub keep_days: u32,
    keep_mib: u32,
    min_free_mib: u32,
    pub review: solweb_review::Settings,
    pub monitor: MonitorSettings,
    pub swarm: SwarmConfig,
    workspace: WorkspaceConfig,
    projects: BTreeMap<PathBuf, ProjectConfig>,
    roles: BTreeMap<String, RoleSettings>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SwarmConfig {
    pub max_workers: NonZeroUsize,
    pub max_messages: NonZeroU32,
    pub sidecars: bool,
    pub task_messages: NonZeroU32,
    grace_s: u32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkspaceConfig {
    commands: Vec<String>,
    all_commands: bool,
    network: bool,
    unsandboxed: bool,
    roots: Vec<PathBuf>,
    unblock: Vec<String>,
    readable: Vec<PathBuf>,
}

impl Default for SwarmConfig {
    fn default() -> Self {
        let messages = |count| NonZeroU32::new(count).expect("it is not 0");
        Self {
            max_workers: NonZeroUsize::new(6).expect("it is not 0"),
            max_messages: messages(200),
            sidecars: true,
            task_messages: messages(solweb_swarm::DEFAULT_TASK_MESSAGES),
            grace_s: 300,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).expect("it is not 0");
        let minutes = |minutes: u32| NonZeroU32::new(minutes * 60).expect("it is not 0");
        Self {
            port: 8791,
            transport: Transport::Auto,
            mode: Mode::Attach,
            browser: None,
            browser_args: Vec::new(),
            profiles: BTreeMap::new(),
            parallel: count(3),
            send_gap_ms: 2_000,
            max_queue: count(64),
            max_tabs: count(8),
            preload: true,
            tab_idle_s: minutes(30),
            tab_timeout_s: minutes(1),
            stall_s: minutes(10),
            turn_budget_s: minutes(120),
            rate_limit_pause_s: minutes(2),
            restore_effort_s: 45,
            context_tokens: BTreeMap::new(),
            message_chars: 160_000,
            model: model_name(Effort::Medium),
            model_aliases: BTreeMap::new(),
            local_titles: true,
            project: None,
            temporary_chats: false,
            keep_days: 30,
            keep_mib: 256,
            min_free_mib: 64,
            review: Default::default(),
            monitor: Default::default(),
            swarm: SwarmConfig::default(),
            workspace: WorkspaceConfig::default(),
            projects: BTreeMap::new(),
            roles: BTreeMap::new(),
        }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let text = home.read(CONFIG)?.unwrap_or_default();
        Self::parse(&text).with_context(|| format!("in {}", home.path(CONFIG).display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text)
            .map_err(|error| anyhow::anyhow!(solweb_core::describe_input_error(&error)))?;
        ensure!(
            config.message_chars >= MIN_MESSAGE_CHARS,
            "`message_chars` must be at least {MIN_MESSAGE_CHARS}"
        );
        let readable = config.projects.values().flat_map(|project| &project.readable);
        for (key, paths) in [
            ("readable", Vec::from_iter(config.workspace.readable.iter().chain(readable))),
            ("roots", config.workspace.roots.iter().collect()),
            ("projects", config.projects.keys().collect()),
        ] {
            ensure!(
                paths.iter().all(|path| path.is_absolute()),
                "`{key}` must hold absolute paths, with no ~"
            );
        }
        config.effort().context("`model` is not valid")?;
        config.start("")?;
        config.roles()?;
        Ok(config)
    }

    pub fn chat_settings(&self, profile: &Profile) -> Result<solweb_chat::Settings> {
        let millis = |seconds: NonZeroU32| Millis::from(seconds.get()) * 1000;
        Ok(solweb_chat::Settings {
            parallel: self.parallel.get(),
            max_queue: self.max_queue.get(),
            max_tabs: self.max_tabs.get(),
            preloads: self.preload,
            send_gap: self.send_gap_ms.into(),
            load_gap: LOAD_GAP,
            tab_idle: millis(self.tab_idle_s),
            tab_timeout: millis(self.tab_timeout_s),
            stall: millis(self.stall_s),
            turn_budget: millis(self.turn_budget_s),
            rate_limit_pause: millis(self.rate_limit_pause_s),
            restore_delay: Millis::from(self.restore_effort_s) * 1000,
            message_chars: self.message_chars,
            min_free_bytes: u64::from(self.min_free_mib) << 20,
            start: self.start(&profile.site.temporary_query)?,
        })
    }

    pub fn gateway_settings(&self) -> solweb_gateway::Settings {
        solweb_gateway::Settings {
            windows: self.windows(),
            models: self.models(),
            usual_effort: self.default_effort(),
            local_titles: self.local_titles,
        }
    }

    pub fn swarm_settings(&self) -> Result<solweb_swarm::Settings> {
        Ok(solweb_swarm::Settings {
            roles: self.roles()?,
            parallel: self.parallel.get(),
            grace: Millis::from(self.swarm.grace_s) * 1000,
            windows: self.windows(),
        })
    }

    pub fn workspace_settings(&self, home: &Home) -> solweb_workspace::Settings {
        let own_home = home.clone();
        let read = move |root: &Path| {
            let WorkspaceConfig { unblock, readable, .. } =
                Self::for_project(&own_home, root)?.workspace;
            Ok(solweb_workspace::ProjectSettings { unblock, readable })
        };
        solweb_workspace::Settings {
            data: home.root().into(),
            roots: self.workspace.roots.clone(),
            project: Some(Box::new(read)),
        }
    }

    pub fn review_environment(&self, home: &Home) -> Result<solweb_review::Environment> {
        let entry = mcp::entry(home, &["--tools", "bash", "--workspace", "."])?;
        let own_home = home.clone();
        let shell = move |root: &Path| {
            let config = Self::for_project(&own_home, root)?;
            Ok((config.permit().allows_any() && !config.workspace.network).then(|| entry.clone()))
        };
        Ok(solweb_review::Environment {
            shell: Box::new(shell),
            // A binding's chat must persist, so it is never temporary.
            start: Some(self.start("")?).filter(|start| !start.temporary).unwrap_or_default(),
            data: dunce::canonicalize(home.root())?,
            models: self.models(),
            window: self.windows()[&Effort::High],
            start_time: processes::start_time,
            kill_tree: |root| processes::kill_tree(root, None),
        })
    }

    pub fn roles(&self) -> solweb_core::Result<Roles> {
        Roles::new(&self.roles)
    }

    pub fn permit(&self) -> Permit {
        let WorkspaceConfig { ref commands, all_commands, network, unsandboxed, .. } =
            self.workspace;
        Permit {
            commands: commands.clone(),
            all_commands,
            network,
            unsandboxed,
            ..Permit::default()
        }
    }

    pub fn catalog(&self) -> solweb_agents::Catalog {
        solweb_agents::Catalog {
            models: self.models(),
            windows: self.windows(),
            default_effort: self.default_effort(),
        }
    }

    /// Returns the effort that commands and agents use when the user names none.
    pub fn default_effort(&self) -> Effort {
        self.effort().expect("`parse` has checked it")
    }

    fn effort(&self) -> Result<Effort> {
        Ok(effort_named(&self.model).map_or_else(|| self.models().effort(&self.model), Ok)?)
    }

    pub fn models(&self) -> Models {
        Models(self.model_aliases.clone())
    }

    pub fn windows(&self) -> BTreeMap<Effort, usize> {
        let window = |effort| match self.context_tokens.get(&effort) {
            Some(tokens) => tokens.get(),
            None if effort <= Effort::Instant => INSTANT_WINDOW,
            None => THINKING_WINDOW,
        };
        Effort::ALL.map(|effort| (effort, window(effort))).into()
    }

    pub fn retention(&self) -> Retention {
        Retention {
            age: Millis::from(self.keep_days) * 24 * 3_600_000,
            bytes: u64::from(self.keep_mib) << 20,
        }
    }

    fn start(&self, temporary_query: &str) -> Result<Start> {
        match (self.project.as_deref().map(str::trim).filter(|it| !it.is_empty()), self.temporary_chats) {
            (None, false) => Ok(Start::default()),
            (None, true) => Ok(Start { url: format!("{SITE}?{temporary_query}"), mark: temporary_query.into(), temporary: true }),
            (Some(address), false) => Start::of_project(address).with_context(|| {
                format!("`project` must be a project's address, such as {SITE}g/g-p-0123abcd-name/project")
            }),
            (Some(_), true) => bail!("`project` and `temporary_chats` cannot both be set"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_by_notepad_reads_like_a_clean_one() {
        let config: Config =
            toml::from_str("\u{feff}port = 9000\r\n\r\nparallel = 1 # slow\r\n").unwrap();
        assert_eq!((config.port, config.parallel.get(), config.send_gap_ms), (9000, 1, 2000));
    }

    #[test]
    fn a_wrong_key_or_value_is_named() {
        for (text, named) in [
            ("paralel = 2", "paralel"),
            ("parallel = 0", "expected a whole number above 0"),
            ("[context_tokens]\nhihg = 5", "hihg"),
            ("model = 'hihg'", "`model`"),
            ("message_chars = 5", "message_chars"),
            ("project = 'https://example.com/g/g-p-1/project'", "project's address"),
            ("project = 'chatgpt.com/g/g-p-1'\ntemporary_chats = true", "both"),
            ("transport = 'x'", "websocket"),
            ("[roles.implementor]\neffort = 'high'", "no built-in role"),
            ("[workspace]\nreadable = ['~/sdk']", "absolute"),
            ("[swarm]\nmax_workers = 0", "max_workers"),
        ] {
            assert!(Config::parse(text).unwrap_err().to_string().contains(named));
        }
        assert!(
            page::overridden("[site]\nsigned_in = 'a'")
                .unwrap_err()
                .to_string()
                .contains("signed_in")
        );
    }

    #[test]
    fn a_project_is_found_in_any_of_its_addresses() {
        for address in
            ["https://chatgpt.com/g/g-p-1f-work/project?tab=a", "chatgpt.com/g/g-p-1f-work/c/7"]
        {
            let Start { url, mark, .. } = Start::of_project(address).unwrap();
            assert_eq!((&*url, &*mark), ("https://chatgpt.com/g/g-p-1f-work/project", "/g-p-1f"));
        }
    }

    #[test]
    fn an_override_replaces_only_what_it_names() {
        let profile = page::overridden("[generations.shell]\nsend = '.go'").unwrap();
        assert_eq!(*profile.generations["shell"].send, ".go");
        assert_eq!(*profile.generations["shell"].form, "form[data-chatgpt-composer]");
    }
}
