//! Programs of different versions on one data folder. A newer one takes over from an idle host, and an
//! older one changes nothing.

use axum::http::HeaderMap;
use semver::Version;
use solweb_errors::{Code, Error};

use crate::client::Client;
use crate::home::Home;
use crate::instance;
use crate::setup::EXTENSION_BUILD;

pub const HEADER: &str = "solweb-client";
/// Stops the host, unless it has work under way.
pub const RETIRE: &str = "/retire";
/// The running host's stamp.
pub const FILE: &str = "host.version";
pub static STAMP: &str = concat!("solweb-version/", env!("CARGO_PKG_VERSION"));

/// Only solweb's own MCP process sends the header: it lives long, with the tools of its own version.
pub fn admit(headers: &HeaderMap) -> Result<(), Error> {
    match headers.get(HEADER).and_then(|stamp| stamp.to_str().ok()).is_some_and(is_older) {
        true => Err(Code::RestartRequired.because(
            "solweb has been upgraded, and this MCP server is older than the host. Nothing was changed. Restart it, or the agent.",
        )),
        false => Ok(()),
    }
}

/// A host that is busy stays, and serves on.
pub fn retire_older_host(home: &Home) {
    if home.read(FILE).ok().flatten().is_some_and(|stamp| is_older(&stamp))
        && Client::connect(home).and_then(|client| client.post(RETIRE, "")).is_ok()
    {
        drop(instance::wait_until_stopped(home));
    }
}

/// Of another build of this version too. A newer extension is never replaced.
pub fn is_extension_outdated(build: &str) -> bool {
    let version = |build: &str| Version::parse(build.split('+').next()?).ok();
    build != EXTENSION_BUILD && version(build) <= version(EXTENSION_BUILD)
}

fn is_older(stamp: &str) -> bool {
    let version = |stamp: &str| Version::parse(stamp.rsplit('/').next()?.trim()).ok();
    version(stamp).is_some_and(|theirs| Some(theirs) < version(STAMP))
}
