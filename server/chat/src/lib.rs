//! The turn: one prompt sent at most once into one conversation, and its whole reply.
//!
//! `engine` decides and does no I/O. `Chat` carries its decisions out.

mod chat;
mod clock;
mod engine;
mod journal;
mod markdown;
mod parts;
mod pictures;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use solweb_core::wall_clock;
use solweb_wire::{ConversationId, Effort, Fault, File, Hint, Millis, Pick, Start, TurnId};

pub use crate::chat::{Chat, Link, Refusal, Status, WaitingBrowser};
pub use crate::engine::Pause;
pub use crate::journal::{Retention, TurnRecord};

pub const SCHEMA: &str = include_str!("schema.sql");
pub const ACCOUNT_SCHEMA: &str = include_str!("account.sql");

/// docs/configuration.md says what each of these does.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub parallel: usize,
    pub max_queue: usize,
    pub max_tabs: usize,
    pub send_gap: Millis,
    /// The longest that a new tab waits for the one that is loading before it.
    pub load_gap: Millis,
    pub tab_idle: Millis,
    pub tab_timeout: Millis,
    pub stall: Millis,
    pub turn_budget: Millis,
    pub rate_limit_pause: Millis,
    pub restore_delay: Millis,
    pub message_chars: usize,
    pub min_free_bytes: u64,
    pub start: Start,
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub conversation: ConversationId,
    pub prompt: String,
    pub files: Vec<File>,
    pub effort: Effort,
    pub pick: Pick,
    /// Fail if the page alters the prompt in every way of inserting it. Otherwise the answer says so.
    pub must_be_exact: bool,
    /// Follow the answer's text as it arrives.
    pub live: bool,
}

pub type Outcome = Result<Answer, Failure>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub turn: TurnId,
    /// Markdown. It ends with a link to each picture.
    pub text: String,
    pub pictures: Vec<PathBuf>,
    pub model: Option<String>,
    /// The model, or the effort in the page's request, is less than was asked for.
    #[serde(default)]
    pub demoted: bool,
    /// How the prompt that ChatGPT got differs from the one that was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
    pub reader: Reader,
    pub used_sandbox: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reader {
    Stream,
    Page,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub fault: Fault,
    pub reach: Delivery,
}

/// How far a prompt got, and so what asking again with its key does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The site never got it. Asking again sends it.
    Unsent,
    /// Its first parts were answered. Asking again sends the rest.
    Begun,
    /// It may have been sent. Asking again gives this failure.
    Sent,
    /// Likewise, until the owner has reconciled or abandoned the turn.
    Unknown,
}

impl Failure {
    /// The page altered the prompt, and a fresh chat would get it in another way.
    pub fn has_another_insertion(&self) -> bool {
        self.reach == Delivery::Sent && matches!(self.fault.hint, Some(Hint::Insertion(_)))
    }
}

impl Delivery {
    pub fn because(self, fault: Fault) -> Failure {
        Failure { fault, reach: self }
    }
}

pub fn new_conversation() -> ConversationId {
    let random = getrandom::u64().expect("the system has a source of randomness");
    ConversationId(format!("{random:016x}"))
}
