//! Every operation, as a route, an MCP tool and an entry in the reference page, with the settings
//! that they share and the client that calls them. It holds no rule of any domain.

pub mod client;
pub mod config;
pub mod mcp;
pub mod operations;
pub mod version;
pub mod words;

use axum::http::uri::Authority;

/// Returns whether a `Host` header names this machine. A web page can point any other name here.
pub fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|host| ["127.0.0.1", "localhost"].contains(&host.host()))
}
