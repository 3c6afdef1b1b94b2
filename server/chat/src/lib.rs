//! The turn: one prompt sent at most once into one conversation, and its whole reply.
//!
//! `engine` decides and does no I/O. `Chat` carries its decisions out.

mod chat;
mod engine;
mod journal;
mod markdown;

use serde::{Deserialize, Serialize};
use solweb_wire::{ConversationId, Effort, Fault, TurnId};

pub use crate::chat::{Chat, Link, Status};

pub const SCHEMA: &str = include_str!("schema.sql");

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Turns in flight.
    pub parallel: usize,
    pub send_gap_ms: u64,
    /// Above this, the tab that has been idle longest is given to the next conversation.
    pub max_tabs: usize,
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub conversation: ConversationId,
    pub prompt: String,
    pub effort: Effort,
    /// Follow the answer's text as it arrives.
    pub live: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The answer so far, where it was asked for and can be had.
    pub text: String,
    pub outcome: Option<Outcome>,
}

pub type Outcome = Result<Answer, Failure>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub turn: TurnId,
    /// Markdown.
    pub text: String,
    pub model: Option<String>,
    pub used_sandbox: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub fault: Fault,
    /// False only where it is certain that the site never got the prompt.
    pub may_have_been_sent: bool,
}

pub fn new_conversation() -> ConversationId {
    let random = getrandom::u64().expect("the system has a source of randomness");
    ConversationId(format!("{random:016x}"))
}
