//! The task board: tasks, leases, graphs, supersteps and checkpoints. It must not know about
//! browser tabs or workspace files.
//!
//! Every operation is an [`Action`]. A [`Transaction`] applies an action at a given time, and the
//! [`Board`] applies it durably at the current time.

#[macro_use]
extern crate solweb_core;

#[macro_use]
extern crate macro_rules_attribute;
#[macro_use]
mod shapes;

mod board;
pub mod checkpoints;
mod cycles;
pub mod events;
pub mod graphs;
pub mod interrupts;
mod limits;
pub mod resources;
pub mod status;
pub mod steps;
pub mod supersteps;
pub mod tasks;
mod transaction;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::board::Board;
pub use self::transaction::Transaction;

pub const SCHEMA: &str = include_str!("schema.sql");

/// An operation on the board. The implementing type's fields are the input, and its doc comments
/// are the description that users and models read.
pub trait Action: Clone + Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const EFFECT: Effect;
    type Output: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    fn apply(self, transaction: &Transaction) -> Result<Self::Output>;

    /// Returns how long to keep retrying the action, after each change to the board, while it
    /// [finds nothing](Self::is_nothing).
    fn wait_seconds(&self) -> f64 {
        0.0
    }

    /// Returns whether this output means that a waiting action should keep waiting.
    fn is_nothing(_output: &Self::Output) -> bool {
        false
    }
}

/// What an action may do to the board.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Reads,
    Changes,
    /// The action may remove or overwrite existing data.
    Destroys,
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    StaleLease(String),
    /// A superstep failed. This is the only error that does not roll back the action's changes, so
    /// that the failure is recorded.
    #[error("{0}")]
    SuperstepFailed(String),
    #[error("The database failed: {0}.")]
    Storage(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Storage(error.to_string())
    }
}
