//! The binary as a browser starts it.
//!
//! A browser passes only the extension's origin, and not the owner's environment. So it is given
//! a link to this binary that lies in the data folder, which is how the relay finds that folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use solweb_native_host::relay::Host;

use crate::home::Home;
use crate::instance;

pub fn path(home: &Home) -> PathBuf {
    home.path(&format!("solweb-relay{}", std::env::consts::EXE_SUFFIX))
}

/// Where the relay is a copy, this file has the path of the program, which an upgrade replaces.
pub const ORIGINAL: &str = "relay-original";

/// This program or, for a relay that is a copy, the one that it was copied from.
pub fn original(home: &Home) -> Result<PathBuf> {
    let own = instance::own_program()?;
    let is_copy = own.file_name() == path(home).file_name();
    Ok(home.read(ORIGINAL)?.map(PathBuf::from).filter(|it| is_copy && it.exists()).unwrap_or(own))
}

pub fn run(program: &Path, origin: &str) -> Result<()> {
    let host = LocalHost { home: Home::at(program.parent().context("the relay has no folder")?)? };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(solweb_native_host::relay::run(&host, origin));
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    ended
}

struct LocalHost {
    home: Home,
}

impl Host for LocalHost {
    fn port(&self) -> Option<u16> {
        instance::running_port(&self.home)
    }

    fn start(&self) -> Result<()> {
        instance::start(&self.home).map(drop)
    }
}
