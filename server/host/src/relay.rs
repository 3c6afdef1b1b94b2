//! The binary as a browser starts it.
//!
//! A browser passes only the extension's origin, and not the owner's environment. So it is given
//! a link to this binary that lies in the data folder, which is how the relay finds that folder.

use std::path::Path;

use anyhow::{Context, Result};
use solweb_native_host::relay::Host;
use solweb_system::home::Home;
use solweb_system::instance;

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
