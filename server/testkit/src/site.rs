//! The fake site: its stored chats, and the scripted model that answers in them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use solweb_wire::{Draft, Effort, Fault, SITE};
use tokio::time::Instant;

/// A prompt as the site received it.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// The number of prompts before this one, in all chats.
    pub index: usize,
    /// The chat's URL.
    pub chat: String,
    pub text: String,
    pub effort: Effort,
    pub received_at: Instant,
}

#[derive(Clone, Debug)]
pub enum Response {
    /// The model thinks for `delay`, and then answers.
    Answer { text: String, delay: Duration },
    /// The site refuses the prompt, and does not store it.
    Refusal(Fault),
    /// The site stores the prompt, and its reply fails.
    Failure(Fault),
    /// The prompt is lost after the click, and no page finds it.
    Lost,
}

impl Response {
    pub fn text(text: impl Into<String>) -> Self {
        Self::after(Duration::ZERO, text)
    }

    pub fn after(delay: Duration, text: impl Into<String>) -> Self {
        Self::Answer { text: text.into(), delay }
    }
}

impl Prompt {
    pub(crate) fn message_id(&self) -> String {
        format!("message-{}", self.index)
    }
}

#[derive(Clone)]
pub struct Site(Arc<Mutex<State>>);

struct State {
    model: Box<dyn FnMut(&Prompt) -> Response + Send>,
    exchanges: Vec<(Prompt, Response)>,
}

impl Site {
    pub(crate) fn new(model: impl FnMut(&Prompt) -> Response + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(State { model: Box::new(model), exchanges: Vec::new() })))
    }

    /// Returns every prompt that was sent, including those that the site refused.
    pub fn prompts(&self) -> Vec<Prompt> {
        self.0.lock().exchanges.iter().map(|(prompt, _)| prompt.clone()).collect()
    }

    pub(crate) fn receive(&self, draft: Draft) -> (Prompt, Response) {
        let mut state = self.0.lock();
        let index = state.exchanges.len();
        let prompt = Prompt {
            index,
            chat: draft.position.url.unwrap_or_else(|| format!("{SITE}c/chat-{index}")),
            text: draft.prompt,
            effort: draft.effort,
            received_at: Instant::now(),
        };
        let response = (state.model)(&prompt);
        state.exchanges.push((prompt.clone(), response.clone()));
        (prompt, response)
    }

    /// Returns the prompts that a chat has stored, oldest first, each with its response.
    pub(crate) fn stored(&self, chat: Option<&str>) -> Vec<(Prompt, Response)> {
        let mut exchanges = self.0.lock().exchanges.clone();
        exchanges.retain(|(prompt, response)| {
            Some(&*prompt.chat) == chat
                && !matches!(response, Response::Refusal(_) | Response::Lost)
        });
        exchanges
    }
}
