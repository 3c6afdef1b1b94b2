//! Remembers the operation id of a command whose result has not been shown, so that the same command
//! finds its workflow again.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use solweb_core::text::digest;
use solweb_system::home::{self, Home};

const FOLDER: &str = "pending-reviews";
const MAX_AGE: Duration = Duration::from_secs(7 * 86_400);

pub struct Pending {
    pub operation_id: String,
    /// Whether the id is that of an earlier command.
    pub is_repeated: bool,
}

impl Pending {
    /// Takes the id that was `given`, or else the one of the last command that had the same arguments
    /// and the same `input`, or else a new one.
    pub fn new(home: &Home, given: Option<String>, input: &str) -> Result<Self> {
        if let Some(operation_id) = given {
            return Ok(Self { operation_id, is_repeated: false });
        }
        home.folder(FOLDER)?;
        home.remove_older(FOLDER, MAX_AGE)?;
        let arguments: Vec<_> = std::env::args_os().skip(1).filter(|it| it != "--json").collect();
        let name = format!(
            "{FOLDER}/{}",
            digest(format!("{:?}", (std::env::current_dir()?, arguments, input)))
        );
        let earlier = home.read(&name)?;
        let is_repeated = earlier.is_some();
        let operation_id = earlier.map_or_else(home::random_hex, Ok)?;
        home.write(&name, operation_id.as_bytes())?;
        Ok(Self { operation_id, is_repeated })
    }
}

/// Lets the command that has this id start a new workflow.
pub fn forget(home: &Home, operation_id: &str) {
    let files = fs::read_dir(home.path(FOLDER)).into_iter().flatten().flatten().map(|it| it.path());
    for file in files.filter(|it| fs::read_to_string(it).is_ok_and(|id| id == operation_id)) {
        // Another run of the same command may have removed it.
        let _ = fs::remove_file(file);
    }
}
