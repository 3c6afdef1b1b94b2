//! The task board. Every operation on it is an [`Action`]: a [`Transaction`] applies one at a given time,
//! and the [`Board`] does so durably, at the present time.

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

/// Its fields are its input, and its doc comments are what users and models read of it.
pub trait Action: Clone + Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const EFFECT: Effect;
    type Output: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    fn apply(self, transaction: &Transaction) -> Result<Self::Output>;

    /// For how long it is applied again at each change, while it [finds nothing](Self::is_nothing).
    fn wait_seconds(&self) -> f64 {
        0.0
    }

    fn is_nothing(_output: &Self::Output) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Reads,
    Changes,
    /// It may remove or overwrite what is there.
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
    /// The only error that keeps its changes: the failure is on record.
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
