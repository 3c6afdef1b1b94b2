//! What the host asks of a page, and what the page reports.

use serde::{Deserialize, Serialize};

use crate::{Effort, Fault};

pub type TurnId = i64;

/// One attempt to send a turn. Orders and reports for any other attempt are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub turn: TurnId,
    pub attempt: u32,
}

/// From the worker to a content script.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToPage<Profile> {
    Profile(Profile),
    Order(Order),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub ticket: Ticket,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Do everything short of the click.
    Prepare {
        place: Place,
        prompt: String,
        effort: Effort,
        /// The site restores drafts across tabs. These are ours, and may be replaced.
        own_drafts: Vec<Fingerprint>,
    },
    /// Click Send, if this very page is prepared for the ticket, and read the reply.
    Send {
        /// Report text as it arrives.
        live: bool,
    },
    /// Find a prompt that may have been sent, and read its reply. This never sends.
    Capture {
        place: Place,
        prompt: String,
        message: Option<String>,
        /// The page was loaded for this order, so it has no half-drawn reply left over.
        fresh: bool,
    },
}

/// Where a conversation stands on the site. Both fields are empty for a new chat.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub url: Option<String>,
    /// The id of the last prompt that was answered.
    pub head: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub ticket: Ticket,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Prepared,
    /// The page gave the prompt this message id.
    Accepted {
        message: String,
    },
    /// The conversation has a lasting address.
    Located {
        url: String,
    },
    /// More of the answer, starting at this byte.
    Text {
        from: usize,
        text: String,
    },
    /// The site is still at work.
    Alive,
    /// The reply seems over, but only a freshly loaded page can be trusted to show all of it.
    NeedsReload,
    Finished(Reply),
    /// The prompt provably never left the page.
    NotSent(Fault),
    Failed(Fault),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub body: Body,
    /// The model that really answered, where the site says.
    pub model: Option<String>,
    /// ChatGPT ran code in its own container on the way.
    pub used_sandbox: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// From the response stream.
    Markdown(String),
    /// From the page, reduced to plain semantic HTML with none of the site's own markup.
    Html(String),
}

/// Recognises a text again, whatever an editor did to its spacing and punctuation. Not secure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub u32);

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        // FNV-1a: the value must be the same natively and in WASM, which rules out std's hasher.
        let letters = text.chars().filter(|letter| letter.is_alphanumeric());
        Self(
            letters.fold(0x811c_9dc5, |hash, letter| {
                (hash ^ u32::from(letter)).wrapping_mul(0x0100_0193)
            }),
        )
    }
}
