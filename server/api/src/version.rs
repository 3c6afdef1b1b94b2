//! Handles different versions of solweb sharing one data folder. A newer program takes over from an
//! idle host, and an older one changes nothing.

use axum::http::HeaderMap;
use semver::Version;
use solweb_core::{Code, Error};
use solweb_system::home::Home;
use solweb_system::instance;

use crate::client::Client;

pub const HEADER: &str = "solweb-client";
/// The route that stops the host, unless it has work in progress.
pub const RETIRE: &str = "/retire";

/// Rejects a request from an older client. Only solweb's own MCP process sends the version header,
/// because it is long-lived and keeps offering the tools of its own version.
pub fn admit(headers: &HeaderMap) -> Result<(), Error> {
    if headers.get(HEADER).and_then(|stamp| stamp.to_str().ok()).is_some_and(is_older) {
        Err(Code::RestartRequired.because(
            "solweb has been upgraded, and this MCP server is older than the host. Nothing was changed. Restart it, or the agent.",
        ))
    } else {
        Ok(())
    }
}

/// Stops the running host if it is older than this program and idle. A busy host keeps serving.
pub fn retire_older_host(home: &Home) {
    if is_host_older(home) {
        retire_host(home);
    }
}

pub(crate) fn is_host_older(home: &Home) -> bool {
    home.read(instance::VERSION_FILE).ok().flatten().is_some_and(|stamp| is_older(&stamp))
}

/// Stops the running host if it is idle.
pub fn retire_host(home: &Home) {
    if Client::connect(home).and_then(|client| client.post(RETIRE, "")).is_ok() {
        // A host that does not stop in time keeps serving.
        let _ = instance::wait_until_stopped(home);
    }
}

fn is_older(stamp: &str) -> bool {
    let version = |stamp: &str| Version::parse(stamp.rsplit('/').next()?.trim()).ok();
    version(stamp).is_some_and(|theirs| Some(theirs) < version(instance::STAMP))
}
