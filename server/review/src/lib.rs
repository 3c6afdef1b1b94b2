//! ChatGPT as a reviewer for coding agents: bindings, exchanges and convergence. It must not know
//! about HTTP or any coding agent's flags.
//!
//! A **binding** names a conversation. A **workflow** is one piece of work in that conversation.
//! The host drives it to completion across restarts, whether or not anyone is waiting for it.

#[macro_use]
extern crate macro_rules_attribute;
#[macro_use]
extern crate solweb_core;

#[macro_use]
mod macros;

mod agent;
mod binding;
mod copies;
mod cycles;
mod driver;
mod files;
mod judge;
mod packet;
mod policy;
mod repository;
pub mod requests;
mod review;
#[cfg(test)]
mod tests;
mod verdict;
mod workflow;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use solweb_core::text::digest;
use solweb_wire::Start;

pub use self::agent::Implementer;
pub use self::binding::Conversation;
pub use self::cycles::{Candidate, Evidence, Rollover};
pub use self::files::{Attachments, Preview, Source};
pub use self::judge::Judgments;
pub use self::packet::PACKET_BYTES;
pub use self::policy::{Allowance, AllowanceUse, ModelPolicy, OnDrop};
pub use self::review::Review;
pub use self::workflow::{Kind, Status, Workflow};

pub const SCHEMA: &str = include_str!("schema.sql");
pub const COPIES_SCHEMA: &str = include_str!("copies.sql");

/// The `[review]` table in config.toml. docs/configuration.md describes each key.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub rollover_messages: std::num::NonZeroU32,
    pub allowances: BTreeMap<String, Allowance>,
    pub codex: PathBuf,
    pub claude: PathBuf,
    pub judgments: Judgments,
    pub judge_url: Option<String>,
}

/// Returns the MCP entry of a server with a project's `bash` tool, if its commands are allowed and
/// have no network.
pub type ShellOfProject =
    dyn Fn(&std::path::Path) -> solweb_core::Result<Option<serde_json::Value>> + Send + Sync;

/// The values and functions that the host supplies to this crate.
pub struct Environment {
    /// Where a new chat starts, unless its binding names a project.
    pub start: Start,
    /// The path of solweb's data folder. No file in it may be sent.
    pub data: PathBuf,
    pub models: solweb_core::Models,
    /// The model's context window, in tokens.
    pub window: usize,
    pub shell: Box<ShellOfProject>,
    /// Returns a process's start time, which distinguishes it from a later one with the same pid.
    pub start_time: fn(u32) -> Option<u64>,
    /// Kills a process and all its descendants, and returns once they have exited.
    pub kill_tree: fn(u32),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rollover_messages: std::num::NonZeroU32::new(120).expect("it is not 0"),
            allowances: BTreeMap::new(),
            codex: "codex".into(),
            claude: "claude".into(),
            judgments: Judgments::Off,
            judge_url: None,
        }
    }
}
