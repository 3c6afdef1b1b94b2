//! ChatGPT as a reviewer for coding agents. A **binding** names a conversation. A **workflow** is one
//! piece of work in it, which the host drives to its end whoever waits for it, and across restarts.

#[macro_use]
extern crate solweb_core;

#[macro_use]
mod shapes;

mod agent;
mod binding;
mod cycles;
mod driver;
mod files;
mod judge;
mod packet;
mod policy;
mod repository;
pub mod requests;
mod review;
mod verdict;
mod workflow;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use solweb_core::text::digest;
use solweb_wire::{Fault, Start};

pub use self::agent::Implementer;
pub use self::binding::Conversation;
pub use self::cycles::{Candidate, Rollover};
pub use self::files::Preview;
pub use self::judge::Judgments;
pub use self::policy::{Allowance, ModelPolicy, OnDrop};
pub use self::review::Review;
pub use self::workflow::{Kind, Status, Workflow};

pub const SCHEMA: &str = include_str!("schema.sql");

/// Its fields are its input, and its doc comments are what users and models read of it.
pub trait Request: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const IS_READ_ONLY: bool = false;
    /// It may end work, or change files.
    const MAY_DESTROY: bool = false;
    type Output: Serialize + DeserializeOwned + JsonSchema;

    fn run(self, review: &Review) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// `[review]` in config.toml. docs/configuration.md says what each key does.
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

/// What the host lends it.
pub struct Environment {
    /// Where a new chat begins unless its binding names a project.
    pub start: Start,
    /// All of solweb's data, of which no file may be sent.
    pub data: PathBuf,
    /// In tokens.
    pub window: usize,
    /// The MCP entry of a server with the workspace's `bash` tool, where the owner has allowed commands.
    pub shell: Option<serde_json::Value>,
    /// What tells a process from a later one with its id.
    pub start_time: fn(u32) -> Option<u64>,
    /// Returns when that process and all below it have ended.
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

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Busy(String),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Turn(#[from] solweb_chat::Refusal),
    #[error(transparent)]
    Workspace(#[from] solweb_workspace::Error),
    #[error("The database failed: {0}.")]
    Store(#[from] solweb_store::Error),
}
