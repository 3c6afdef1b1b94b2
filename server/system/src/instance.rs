//! One host to a data folder, and how other processes find it.
//!
//! The host holds a lock, which the system frees however it ends. It records its port and removes
//! the record when it stops on purpose, so a record with no lock is that of a host that died.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::home::{self, Home};

/// Holds the error of a host that did not start, which may have had no terminal.
pub const FAILED_START: &str = "logs/failed-start.txt";
/// Holds the running host's [`STAMP`].
pub const VERSION_FILE: &str = "host.version";
pub static STAMP: &str = concat!("solweb-version/", env!("CARGO_PKG_VERSION"));
const LOCK: &str = "host.lock";
const PORT: &str = "host.port";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A look at the lock holds it for a moment, and a host that was told to stop for a little longer.
const CLAIM_TIMEOUT: Duration = Duration::from_millis(500);
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Instance<'a> {
    home: &'a Home,
    _lock: File,
}

impl<'a> Instance<'a> {
    pub fn claim(home: &'a Home) -> Result<Self> {
        let Some(lock) = lock_within(home, CLAIM_TIMEOUT)? else {
            let at = recorded_port(home).map(|port| format!(" at http://127.0.0.1:{port}"));
            bail!(
                "a host is already running{} on the data folder {}. The browser starts one when \
                 it needs it. Use that one, or end it with `solweb stop`.",
                at.unwrap_or_default(),
                home.root().display(),
            );
        };
        let instance = Self { home, _lock: lock };
        instance.withdraw();
        Ok(instance)
    }

    pub fn announce(&self, port: u16) -> Result<()> {
        self.home.write(VERSION_FILE, STAMP.as_bytes())?;
        self.home.write(PORT, port.to_string().as_bytes())
    }

    pub fn withdraw(&self) {
        drop(fs::remove_file(self.home.path(PORT)));
    }
}

pub fn running_port(home: &Home) -> Option<u16> {
    let is_held = home.is_locked(LOCK);
    recorded_port(home).filter(|_| is_held)
}

/// Of the host that is running, or of one that died.
pub fn recorded_port(home: &Home) -> Option<u16> {
    home.read(PORT).ok()??.parse().ok()
}

/// The host outlives whoever starts it.
pub fn start(home: &Home) -> Result<Child> {
    drop(fs::remove_file(home.path(FAILED_START)));
    let mut command = detached(home)?;
    command.arg("serve");
    // The clients of a host that died still expect it on its port.
    if let Some(port) = recorded_port(home) {
        command.args(["--port", &port.to_string()]);
    }
    command.spawn().context("could not start the host")
}

/// This program, apart from any terminal.
pub fn detached(home: &Home) -> Result<Command> {
    let mut command = Command::new(original_program(home)?);
    command.env(home::VARIABLE, home.root()).current_dir(home.root());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        // With no console at all, each of its children would open a window.
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
        crate::processes::keep_own_pipes();
    }
    Ok(command)
}

/// By its real name: under another it would take a command for a prompt. It is remembered, as the
/// system loses the path once an upgrade has replaced the file.
pub fn own_program() -> Result<PathBuf> {
    static PATH: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| dunce::canonicalize(std::env::current_exe().ok()?).ok());
    PATH.clone().context("this program cannot find its own file")
}

pub fn relay_path(home: &Home) -> PathBuf {
    home.path(&format!("solweb-relay{}", std::env::consts::EXE_SUFFIX))
}

/// Where the relay is a copy, this file has the path of the program, which an upgrade replaces.
pub const RELAY_ORIGINAL: &str = "relay-original";

/// This program or, for a relay that is a copy, the one that it was copied from.
pub fn original_program(home: &Home) -> Result<PathBuf> {
    let own = own_program()?;
    let is_copy = own.file_name() == relay_path(home).file_name();
    Ok(home
        .read(RELAY_ORIGINAL)?
        .map(PathBuf::from)
        .filter(|it| is_copy && it.exists())
        .unwrap_or(own))
}

pub fn wait_until_stopped(home: &Home) -> Result<()> {
    ensure!(
        lock_within(home, STOP_TIMEOUT)?.is_some(),
        "the host was told to stop, but is still running"
    );
    Ok(())
}

/// It left its record, and nothing holds its lock.
pub fn has_died(home: &Home) -> bool {
    recorded_port(home).is_some()
        && home.file(LOCK).is_ok_and(|lock| lock.try_lock_shared().is_ok())
}

fn lock_within(home: &Home, limit: Duration) -> Result<Option<File>> {
    let (file, deadline) = (home.file(LOCK)?, Instant::now() + limit);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if Instant::now() > deadline => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL_INTERVAL),
            Err(TryLockError::Error(error)) => {
                return Err(error).context("could not lock the data folder");
            }
        }
    }
}
