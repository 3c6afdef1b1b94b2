//! Bindings, each of which is a permanent name for one conversation.

use serde::{Deserialize, Serialize};
use solweb_core::{Code, Result, WorkflowId};
use solweb_wire::{ChatPosition, ConversationId, PageState, SITE, Start, TurnId};

const MAX_NAME_LENGTH: usize = 100;
/// Separates the base name from the generation number in a successor binding's name.
const SUCCESSION: char = '~';

#[derive(Clone, Serialize, Deserialize)]
pub struct Binding {
    pub name: String,
    pub conversation: ConversationId,
    /// The chat's position. A URL with no head means that the chat has not been inspected yet.
    #[serde(rename = "place")]
    pub position: ChatPosition,
    /// The last turn that `position` reflects.
    pub turn: TurnId,
    pub messages: u32,
    pub tokens: usize,
    pub is_full: bool,
    pub generation: u32,
    pub successor: Option<String>,
    /// The id of the workflow for the last candidate that a caller submitted.
    pub last_review: Option<WorkflowId>,
}

#[apply(output)]
pub struct Conversation {
    pub binding: String,
    /// The chat's URL, or null until the site has assigned one.
    pub url: Option<String>,
    /// The site's id for the last prompt that solweb knows of.
    pub head: Option<String>,
    /// The number of prompts in the chat. It is a lower bound if others have written there.
    pub messages: u32,
    /// The tokens in those prompts and their replies.
    pub tokens: usize,
    /// Whether the chat is near the length at which the site stops or the model forgets its
    /// start.
    pub rotation_advisable: bool,
    /// Starts at 1 and increases with each rollover.
    pub generation: u32,
    /// The binding in which this one's convergences continue.
    pub successor: Option<String>,
    /// The workflow that holds the binding.
    pub held_by: Option<WorkflowId>,
}

impl Binding {
    pub fn new(name: &str, start: Start) -> Result<Self> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_./:".contains(letter);
        require!(
            (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_plain),
            InvalidRequest,
            "A new binding's name must have 1 to {MAX_NAME_LENGTH} characters, each a letter, a digit or one of - _ . / and :."
        );
        Ok(Self::named(name.into(), start))
    }

    /// Returns a successor binding for an empty chat in the same project.
    pub fn next_generation(&self) -> Self {
        let (stem, generation) =
            (self.name.split(SUCCESSION).next().unwrap_or_default(), self.generation + 1);
        Self {
            generation,
            ..Self::named(format!("{stem}{SUCCESSION}{generation}"), self.position.start.clone())
        }
    }

    pub fn is_anchored(&self) -> bool {
        self.position.url.is_none() || self.position.head.is_some()
    }

    pub fn anchor(&mut self, page_state: &PageState) {
        let added = page_state
            .prompts
            .iter()
            .rev()
            .take_while(|id| Some(*id) != self.position.head.as_ref());
        self.messages += added.count() as u32;
        self.position.head = page_state.prompts.last().cloned();
    }

    pub fn is_at(&self, url: &str) -> bool {
        self.position
            .url
            .as_deref()
            .is_some_and(|own| own.rsplit('/').next() == url.rsplit('/').next())
    }

    fn named(name: String, start: Start) -> Self {
        Self {
            name,
            conversation: solweb_chat::new_conversation(),
            position: ChatPosition { start, ..ChatPosition::default() },
            turn: 0,
            messages: 0,
            tokens: 0,
            is_full: false,
            generation: 1,
            successor: None,
            last_review: None,
        }
    }
}

/// Validates a private chat's URL and returns its canonical form.
pub fn chat_url(address: &str) -> Result<String> {
    let bare = address.trim().split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let path =
        bare.trim_start_matches("https://").trim_start_matches("www.").strip_prefix("chatgpt.com/");
    let is_word = |part: &str| {
        !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
    };
    match path.unwrap_or_default().split('/').collect::<Vec<_>>()[..] {
        ["c", id] if is_word(id) => Ok(format!("{SITE}c/{id}")),
        ["g", group, "c", id] if is_word(group) && is_word(id) => Ok(format!("{SITE}g/{group}/c/{id}")),
        ref parts if parts.contains(&"share") || parts.contains(&"shared") => Err(Code::InvalidRequest.because("A /share/ link is a public copy, which cannot be continued. Give the chat's own /c/ address.")),
        _ => Err(Code::InvalidRequest.because(format!("The address must be that of a chat, such as {SITE}c/…"))),
    }
}
