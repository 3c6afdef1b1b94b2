//! Answers questions about the stored chat's messages, as the page last read them.

use serde_json::Value;
use solweb_wire::Markup;
use solweb_wire::profile::Stream;

use crate::message::Message;
use crate::observed_responses;

/// The stored chat, to be read by these field names.
#[derive(Clone, Copy)]
pub struct Stored<'a>(pub &'a Stream);

impl Stored<'_> {
    pub fn has(self, id: &str) -> bool {
        self.holds(id, &|_| true)
    }

    /// Returns whether the answer was cut short. A page renders a stopped reply just like a
    /// complete one.
    pub fn was_cut(self, id: &str) -> bool {
        self.holds(id, &|message| message.was_cut())
    }

    pub fn is_finished(self, id: &str) -> bool {
        self.holds(id, &|message| message.is_finished())
    }

    pub fn has_ended(self, id: &str) -> bool {
        self.holds(id, &|message| message.ends_turn() && message.is_finished())
    }

    pub fn is_reply(self, id: &str) -> bool {
        self.holds(id, &|message| !message.is_prompt())
    }

    /// Returns the text of a prompt or a finished answer, if it has any.
    pub fn markup(self, id: &str) -> Option<Markup> {
        let mut found = None;
        self.with_message(id, &mut |message, _| {
            let is_whole = message.is_prompt() || message.is_answer() && message.is_finished();
            found = Some(message.markup()).filter(|it| is_whole && !it.text.is_empty());
            found.is_some()
        });
        found
    }

    /// Returns the ids of all messages in the chat that holds this one.
    pub fn ids_beside(self, id: &str) -> Vec<String> {
        let mut ids = Vec::new();
        self.with_message(id, &mut |_, all| {
            ids.extend(all.iter().filter_map(|it| it.id().map(Into::into)));
            true
        });
        ids
    }

    pub fn has_prompt_after(self, id: &str) -> bool {
        self.with_message(id, &mut |prompt, all| all.iter().any(|it| is_later_prompt(*it, prompt)))
    }

    fn holds(self, id: &str, test: &dyn Fn(Message) -> bool) -> bool {
        self.with_message(id, &mut |message, _| test(message))
    }

    /// Returns whether `test` holds for a stored message with this id. `test` also receives all of
    /// that chat's messages.
    fn with_message(self, id: &str, test: &mut dyn FnMut(Message, &[Message]) -> bool) -> bool {
        observed_responses::any_json_with(id, |chat| {
            let mut messages = Vec::new();
            collect(self.0, chat, &mut messages);
            messages.iter().any(|message| message.id() == Some(id) && test(*message, &messages))
        })
    }
}

pub fn has_without(id: &str, other: &str) -> bool {
    observed_responses::any_body(|body| body.contains(id) && !body.contains(other))
}

pub fn is_chat(names: &Stream, body: &str) -> bool {
    let (chat, mut messages) = (serde_json::from_str(body).unwrap_or_default(), Vec::new());
    collect(names, &chat, &mut messages);
    !messages.is_empty()
}

fn is_later_prompt(message: Message, prompt: Message) -> bool {
    message.is_prompt()
        && message.id() != prompt.id()
        && !message.is_hidden()
        && message.created().zip(prompt.created()).is_some_and(|(its, ours)| its > ours)
}

/// Collects every object that has an author, because the two history routes nest their messages
/// differently.
fn collect<'a>(names: &'a Stream, json: &'a Value, messages: &mut Vec<Message<'a>>) {
    let message = Message { names, json };
    match json {
        Value::Object(_) if message.role().is_some() => messages.push(message),
        Value::Object(fields) => fields.values().for_each(|it| collect(names, it, messages)),
        Value::Array(items) => items.iter().for_each(|it| collect(names, it, messages)),
        _ => {}
    }
}
