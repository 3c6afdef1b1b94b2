//! Answers questions about the stored chat's messages, as the page last read them.

use serde_json::Value;

use crate::observed_responses;
use crate::stream::was_cut;

/// Returns whether the stored answer was cut short. A page renders a stopped reply just like a
/// complete one.
pub fn was_answer_cut(id: &str) -> bool {
    with_message(id, |message, _| was_cut(message))
}

pub fn has_answer_ended(id: &str) -> bool {
    with_message(id, |it, _| it["end_turn"] == true && it["status"] == "finished_successfully")
}

/// Returns the ids of all messages in the chat that holds this one.
pub fn ids_beside(id: &str) -> Vec<String> {
    let mut ids = Vec::new();
    with_message(id, |_, all| {
        ids.extend(all.iter().filter_map(|it| it["id"].as_str().map(Into::into)));
        true
    });
    ids
}

pub fn has_without(id: &str, other: &str) -> bool {
    observed_responses::any_body(|body| body.contains(id) && !body.contains(other))
}

pub fn has_prompt_after(id: &str) -> bool {
    with_message(id, |prompt, all| all.iter().any(|it| is_later_prompt(it, prompt)))
}

fn is_later_prompt(message: &Value, prompt: &Value) -> bool {
    let times = message["create_time"].as_f64().zip(prompt["create_time"].as_f64());
    message["author"]["role"] == "user"
        && message["id"] != prompt["id"]
        && message["metadata"]["is_visually_hidden_from_conversation"] != true
        && times.is_some_and(|(its, ours)| its > ours)
}

/// Returns whether `test` holds for a stored message with this id. `test` also receives all of that
/// chat's messages.
fn with_message(id: &str, mut test: impl FnMut(&Value, &[&Value]) -> bool) -> bool {
    observed_responses::any_body(|body| {
        let chat = if body.contains(id) { serde_json::from_str(body).ok() } else { None };
        let mut messages = Vec::new();
        chat.iter().for_each(|chat| collect(chat, &mut messages));
        messages.iter().any(|message| message["id"] == id && test(message, &messages))
    })
}

/// Collects every object that has an author, because the two history routes nest their messages
/// differently.
fn collect<'a>(value: &'a Value, messages: &mut Vec<&'a Value>) {
    match value {
        Value::Object(fields) if fields.contains_key("author") => messages.push(value),
        Value::Object(fields) => fields.values().for_each(|it| collect(it, messages)),
        Value::Array(items) => items.iter().for_each(|it| collect(it, messages)),
        _ => {}
    }
}
