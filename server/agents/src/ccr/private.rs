//! Runs a private ccr for one task.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use solweb_system::home::{Home, RUNS_FOLDER, random_hex};
use solweb_system::processes;
use solweb_wire::Effort;
use tempfile::TempDir;

use super::{FOLDER, Generation, generation_of, provider, route};
use crate::claude::settings::REQUEST_TIMEOUT_MS;
use crate::launch::{self, Endpoint};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const HOME_VARIABLES: [&str; 6] =
    ["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "XDG_CONFIG_HOME", "TMPDIR"];
/// These would lead ccr back to the user's own port or files, as would any that starts with `CCR_`.
const USERS_VARIABLES: [&str; 3] = ["SERVICE_PORT", "CLAUDE_CONFIG_DIR", "CODEX_HOME"];

/// A ccr process with its own home folder, so it shares no configuration or process with the user's
/// ccr. Dropping it kills the process.
pub struct PrivateCcr {
    pub endpoint: Endpoint,
    process: Child,
    _home: TempDir,
}

impl PrivateCcr {
    pub fn start(home: &Home, host: &Endpoint, effort: Effort) -> Result<Self> {
        let program = launch::find("ccr")?;
        let private =
            tempfile::Builder::new().prefix("ccr-").tempdir_in(home.folder(RUNS_FOLDER)?)?;
        let generation =
            generation_of(&program).unwrap_or_else(|| generation_by_help(&program, private.path()));
        let ([port, core_port, management_port], key) = (free_ports()?, random_hex()?);
        let config = json!({
            "HOST": "127.0.0.1", "PORT": port, "APIKEY": key, "LOG": false,
            "Providers": [provider(host)], "Router": {"default": route(effort)},
            // Only ccr 3 reads the rest.
            "API_TIMEOUT_MS": REQUEST_TIMEOUT_MS,
            "gateway": {"corePort": core_port},
            "profile": {"enabled": false, "profiles": []},
        });
        fs::create_dir_all(private.path().join(FOLDER))?;
        fs::write(private.path().join(FOLDER).join("config.json"), config.to_string())?;
        let mut command = confined(&program, private.path());
        match generation {
            Generation::Routes => command.arg("start"),
            // `start` would leave a daemon behind.
            Generation::Profiles => {
                command.args(["serve", "--no-open", "--port", &management_port.to_string()])
            }
        };
        let mut ccr = Self {
            endpoint: Endpoint { url: format!("http://127.0.0.1:{port}"), key },
            process: command.stdout(Stdio::null()).spawn()?,
            _home: private,
        };
        let deadline = Instant::now() + START_TIMEOUT;
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            ensure!(
                ccr.process.try_wait()?.is_none() && Instant::now() < deadline,
                "ccr did not start"
            );
            std::thread::sleep(Duration::from_millis(25));
        }
        Ok(ccr)
    }
}

impl Drop for PrivateCcr {
    fn drop(&mut self) {
        if matches!(self.process.try_wait(), Ok(None)) {
            processes::kill_tree(self.process.id(), None);
        }
    }
}

/// Returns a command that runs ccr with `home` as its home folder.
fn confined(program: &Path, home: &Path) -> Command {
    let mut command = launch::command(program.into());
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|it| it.starts_with("CCR_") || USERS_VARIABLES.contains(&it)) {
            command.env_remove(name);
        }
    }
    command.envs(HOME_VARIABLES.map(|name| (name, home))).current_dir(home).stdin(Stdio::null());
    command
}

/// Tells the generation of a ccr whose package is hidden behind a wrapper script, such as pnpm's.
fn generation_by_help(program: &Path, home: &Path) -> Generation {
    let help = confined(program, home).arg("--help").output();
    let serves = help.is_ok_and(|it| String::from_utf8_lossy(&it.stdout).contains("ccr serve "));
    if serves { Generation::Profiles } else { Generation::Routes }
}

/// Returns different free ports. Each is held until all are found, so none is given twice.
fn free_ports<const COUNT: usize>() -> Result<[u16; COUNT]> {
    let (mut ports, mut held) = ([0; COUNT], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}
