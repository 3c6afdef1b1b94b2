//! Several tabs finish the board's tasks in one workspace. The host claims, leases, isolates and
//! publishes for them, so every message is spent on the work.
//!
//! `scheduler` decides and does no I/O. `runner` carries its moves out, as one `job_runner` for each job.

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

/// docs/configuration.md says what each of these does.
#[derive(Clone, Debug)]
pub struct Settings {
    pub roles: Roles,
    pub parallel: usize,
    pub task_messages: u32,
    pub grace: Millis,
    /// In tokens.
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
    /// The run can go on with the other tasks.
    fn is_of_one_task(&self) -> bool {
        use solweb_board::Error::{StaleLease, Storage};
        use solweb_workspace::Error::Closed;
        !matches!(
            self,
            Self::Store(_) | Self::Board(Storage(_) | StaleLease(_)) | Self::Workspace(Closed(_))
        )
    }
}
