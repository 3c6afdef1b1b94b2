//! The text contract for tools: it renders prompts and parses replies, and does no I/O.

mod arguments;
mod blocks;
mod contract;
mod excuses;
mod prompt;
mod reply;
mod violation;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::blocks::Block;
pub use crate::prompt::{FollowUp, correction, opening};
pub use crate::reply::{Context, parse};
pub use crate::violation::Violation;

/// The name with which a reply gives its answer.
pub const FINAL: &str = "final";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// The tools of one request, and how they may be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Offer {
    pub tools: Vec<Tool>,
    pub choice: Choice,
    pub one_at_a_time: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub enum Choice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

/// A reply that keeps the contract. With no calls, its content is the answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub content: String,
    pub calls: Vec<Call>,
}

impl Offer {
    fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}
