//! The swarm: a scheduler and worker loop in which several tabs complete the board's tasks, with one
//! run for each project. It must not know about HTTP.
//!
//! The host claims, leases, isolates and publishes on the workers' behalf, so every message is
//! spent on the work itself. `scheduler` makes the decisions and does no I/O. `runner` executes its
//! commands, with one `JobRunner` for each job.

mod agent;
mod changes;
mod checks;
mod job;
mod job_runner;
mod plan;
mod prompts;
mod report;
mod repository;
mod roles;
mod run;
mod runner;
mod scheduler;
mod session;
mod swarm;
#[cfg(test)]
mod tests;
mod toolset;

use std::collections::BTreeMap;

use solweb_wire::{Effort, Millis};

pub use self::changes::Undone;
pub use self::checks::{CheckOutcome, TriedCheck};
pub use self::plan::Plan;
pub use self::report::{JobLine, Obstacle, Status, Transcript, Worker};
pub use self::repository::{Entry, EntryKind};
pub use self::roles::{Role, RoleSettings, Roles};
pub use self::run::{DEFAULT_TASK_MESSAGES, Run, RunConfig, RunState};
pub use self::scheduler::episodes::{Score, benchmark};
pub use self::swarm::Swarm;

pub const SCHEMA: &str = include_str!("schema.sql");
pub const CHANGES_SCHEMA: &str = include_str!("changes.sql");

/// The swarm's settings, which docs/configuration.md describes.
#[derive(Clone, Debug)]
pub struct Settings {
    pub roles: Roles,
    pub parallel: usize,
    pub grace: Millis,
    /// The context window for each effort, in tokens.
    pub windows: BTreeMap<Effort, usize>,
}
