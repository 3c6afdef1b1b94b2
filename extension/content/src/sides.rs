//! What the page's other requests tell: whether a stored chat loaded, how its replies ended, and when limits reset.

use std::cell::RefCell;

use gloo_events::EventListener;
use serde::Deserialize;
use serde_json::Value;
use solweb_wire::profile::Stream;
use solweb_wire::{Cause, Fault};

use crate::limits::Resets;
use crate::stream::{mentions_a_cut, was_cut};
use crate::{dom, tap};

pub const EVENT: &str = "solweb-side";

#[derive(Deserialize)]
struct Side {
    path: String,
    status: u16,
    /// None while it is being read.
    body: Option<String>,
}

thread_local! {
    /// The latest for each path.
    static SEEN: RefCell<Vec<Side>> = RefCell::default();
    static LISTENER: EventListener = tap::listen(EVENT, |side: Side| {
        SEEN.with_borrow_mut(|seen| {
            seen.retain(|it| it.path != side.path);
            seen.push(side);
        });
    });
}

pub fn watch(rules: &Stream) {
    LISTENER.with(|_| {});
    tap::tell(
        "solweb-watch",
        &rules.history_paths.iter().chain([&rules.limits_path]).collect::<Vec<_>>(),
    );
}

/// The page may show a cap or a reply before our copy of its response has been read.
pub fn is_reading() -> bool {
    SEEN.with_borrow(|seen| seen.iter().any(|side| side.body.is_none()))
}

pub fn resets(rules: &Stream) -> Resets {
    let parse = |side: &Side| {
        Resets::parse(side.body.as_deref().unwrap_or_default(), dom::clock(), parse_time)
    };
    SEEN.with_borrow(|seen| find(seen, &rules.limits_path).map(parse).unwrap_or_default())
}

/// Why the site would not give the page this conversation.
pub fn history_refusal(rules: &Stream, conversation: &str) -> Option<Fault> {
    let status = SEEN.with_borrow(|seen| {
        let paths = rules.history_paths.iter().map(|prefix| format!("{prefix}{conversation}"));
        paths.filter_map(|path| Some(find(seen, &path)?.status)).min()
    })?;
    match status {
        401 => Some(Cause::SignedOut.because("The session on chatgpt.com has expired.")),
        404 => {
            Some(Cause::ChatClosed.because("The chat has been deleted, or is not in this account."))
        }
        429 => Some(Cause::RateLimited.because("chatgpt.com refused to load the chat at a limit.")),
        _ => None,
    }
}

/// A page draws what is left of a stopped reply just as it draws a whole one.
pub fn was_stored_cut(answer: &str) -> bool {
    fn holds_it(value: &Value, answer: &str) -> bool {
        match value {
            Value::Object(_) if value["id"] == answer && was_cut(value) => true,
            Value::Object(fields) => fields.values().any(|it| holds_it(it, answer)),
            Value::Array(items) => items.iter().any(|it| holds_it(it, answer)),
            _ => false,
        }
    }
    SEEN.with_borrow(|seen| {
        let bodies =
            seen.iter().filter_map(|side| side.body.as_deref()).filter(|it| mentions_a_cut(it));
        bodies.filter_map(|body| serde_json::from_str(body).ok()).any(|it| holds_it(&it, answer))
    })
}

fn find<'a>(seen: &'a [Side], path: &str) -> Option<&'a Side> {
    seen.iter().find(|side| side.path == path)
}

fn parse_time(text: &str) -> Option<u64> {
    Some(js_sys::Date::parse(text)).filter(|time| time.is_finite()).map(|time| time as u64)
}
