//! File and command tools that are confined to a project's folder, and lanes: private copies of the
//! project whose changes are published atomically.
//!
//! This crate knows nothing about tabs or tasks. Every call blocks.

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
    /// solweb's data folder, which no tool may access.
    pub data: PathBuf,
    /// The folders that the owner has listed in the settings.
    pub roots: Vec<PathBuf>,
    /// Globs for paths to allow even though the built-in rules block them.
    pub unblock: Vec<String>,
    /// The folders that a sandboxed command may read, besides the system's and the usual
    /// toolchains.
    pub readable: Vec<PathBuf>,
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// A safety check refused the operation.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Conflict(String),
    /// Another lane holds a claim on a file that this one has changed.
    #[error(
        "{name} is protected by lane {holder}. Write in that lane, or wait until it has ended."
    )]
    Protected { name: String, holder: String },
    /// The workspace has changed in a way that conflicts with the lane.
    #[error("{0}")]
    LaneConflict(String),
    /// A commit was interrupted and cannot be rolled back.
    #[error("{0}")]
    Closed(String),
    #[error("{0}")]
    Io(String),
}

trait About<T> {
    /// Converts an I/O error into one that names the file.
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
