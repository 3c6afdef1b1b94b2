//! The swarm: a scheduler and worker loop in which several tabs complete the board's tasks in one
//! workspace. It must not know about HTTP.
//!
//! The host claims, leases, isolates and publishes on the workers' behalf, so every message is
//! spent on the work itself. `scheduler` makes the decisions and does no I/O. `runner` executes its
//! commands, with one `JobRunner` for each job.

mod job;
mod job_runner;
mod prompts;
mod report;
mod repository;
mod roles;
mod run;
mod runner;
mod scheduler;
mod swarm;
mod toolset;

use std::collections::BTreeMap;

use solweb_wire::{Effort, Millis};

pub use self::report::{JobLine, Obstacle, Plan, Status, Transcript, Worker};
pub use self::repository::{Entry, EntryKind};
pub use self::roles::{Role, RoleSettings, Roles};
pub use self::run::{Run, RunConfig, RunState};
pub use self::scheduler::episodes::{Score, benchmark};
pub use self::swarm::Swarm;

pub const SCHEMA: &str = include_str!("schema.sql");

/// The swarm's settings, which docs/configuration.md describes.
#[derive(Clone, Debug)]
pub struct Settings {
    pub roles: Roles,
    pub parallel: usize,
    pub task_messages: u32,
    pub grace: Millis,
    /// The context window for each effort, in tokens.
    pub windows: BTreeMap<Effort, usize>,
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
    #[error(transparent)]
    Board(#[from] solweb_board::Error),
    #[error(transparent)]
    Workspace(#[from] solweb_workspace::Error),
    #[error("The database failed: {0}.")]
    Store(#[from] solweb_store::Error),
}

impl Error {
    /// Returns whether the error affects only one task, so that the run can continue with the
    /// others.
    fn is_of_one_task(&self) -> bool {
        use solweb_board::Error::{StaleLease, Storage};
        use solweb_workspace::Error::Closed;
        !matches!(
            self,
            Self::Store(_) | Self::Board(Storage(_) | StaleLease(_)) | Self::Workspace(Closed(_))
        )
    }
}
