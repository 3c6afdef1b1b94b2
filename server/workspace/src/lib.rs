//! A project's folder as a model may use it: tools that cannot leave it, and lanes, which are
//! private copies whose changes are published whole or not at all. Every call blocks.

#[macro_use]
extern crate solweb_core;

mod commands;
mod folder;
mod git;
mod journal;
mod lanes;
mod objects;
pub mod roots;
mod rules;
mod snapshots;
pub mod text;
pub mod tools;
mod workspace;

use std::path::PathBuf;

pub use self::commands::{Permit, Sandbox};
pub use self::lanes::{Changes, Claims, Fork, LaneInfo, LaneState};
pub use self::rules::{is_sensitive, path_glob};
pub use self::snapshots::Work;
pub use self::workspace::{Workspace, Workspaces};

#[derive(Default)]
pub struct Settings {
    /// All of solweb's data, which no tool may reach.
    pub data: PathBuf,
    /// Folders that the owner has named in the settings.
    pub roots: Vec<PathBuf>,
    /// Globs of paths that the built-in rules would block.
    pub unblock: Vec<String>,
    /// Folders that a sandboxed command may read, beside the system's and the usual toolchains.
    pub readable: Vec<PathBuf>,
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// By a guard.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Conflict(String),
    /// Another lane holds a claim on a file that this one has changed.
    #[error(
        "{name} is protected by lane {holder}. Write in that lane, or wait until it has ended."
    )]
    Protected { name: String, holder: String },
    /// The workspace has changed under a lane.
    #[error("{0}")]
    LaneConflict(String),
    /// A commit was cut short and cannot be rolled back.
    #[error("{0}")]
    Closed(String),
    #[error("{0}")]
    Io(String),
}

trait About<T> {
    /// Names the file that an error is of.
    fn about(self, name: impl AsRef<std::path::Path>) -> Result<T>;
}

impl<T> About<T> for std::io::Result<T> {
    fn about(self, name: impl AsRef<std::path::Path>) -> Result<T> {
        let name = name.as_ref().display();
        self.map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::NotFound(format!("There is no {name}.")),
            _ => Error::Io(format!("{name}: {error}.")),
        })
    }
}
