//! Keeps the responses to the page's other requests, which give the stored chat and the times at
//! which limits reset.

use std::cell::{Cell, OnceCell, RefCell};

use gloo_events::EventListener;
use serde::Deserialize;
use serde_json::Value;
use solweb_wire::profile::Stream;
use solweb_wire::{Cause, Fault};

use crate::limits::Resets;
use crate::{dom, fallback, stored, tap};

pub const EVENT: &str = "solweb-side";

#[derive(Deserialize)]
struct ObservedResponse {
    path: String,
    status: u16,
    /// The body, or `None` while it is still being read.
    body: Option<String>,
    /// The parsed body. A long chat has megabytes, and each send consults it several times.
    #[serde(skip)]
    json: OnceCell<Value>,
}

thread_local! {
    /// The latest response for each path.
    static SEEN: RefCell<Vec<ObservedResponse>> = RefCell::default();
    static HAS_SENT: Cell<bool> = const { Cell::new(false) };
    static RULES: Cell<Option<&'static Stream>> = const { Cell::new(None) };
    static LISTENER: EventListener = tap::listen(EVENT, take);
}

/// Records a response. A failure is ignored after a successful load or a send, because the page
/// rereads its chat after each reply, and that read is not needed and often fails.
fn take(side: ObservedResponse) {
    let is_unwanted = RULES.get().is_some_and(|rules| !is_wanted(rules, &side));
    SEEN.with_borrow_mut(|seen| {
        if is_unwanted {
            return seen.retain(|it| it.path != side.path);
        }
        let was_loaded = find(seen, &side.path).is_some_and(|it| it.status < 400);
        if side.status < 400 || !(was_loaded || HAS_SENT.get()) {
            seen.retain(|it| it.path != side.path);
            seen.push(side);
        }
    });
}

/// Returns whether a response is worth keeping. The tap also passes any whose path ends with this
/// chat's id, and one of those may be the stored chat under a new path.
fn is_wanted(rules: &Stream, side: &ObservedResponse) -> bool {
    let is_listed = watched_paths(rules).iter().any(|prefix| side.path.starts_with(*prefix));
    let Some(body) = side.body.as_deref().filter(|_| !is_listed) else { return true };
    let is_chat = stored::is_chat(rules, body);
    if is_chat {
        let prefix = side.path.trim_end_matches(|letter| letter != '/');
        fallback::add_path("stream.history_paths", &rules.history_paths, prefix);
    }
    is_chat
}

fn watched_paths(rules: &Stream) -> Vec<&String> {
    rules.history_paths.iter().chain([&rules.limits_path]).collect()
}

pub fn has_sent() -> bool {
    HAS_SENT.get()
}

pub fn note_send() {
    HAS_SENT.set(true);
}

pub fn watch(rules: &'static Stream) {
    RULES.set(Some(rules));
    LISTENER.with(|_| {});
    tap::tell("solweb-watch", &watched_paths(rules));
}

/// Returns each response in which the page has loaded a chat, as its path and its body.
pub fn chats(rules: &Stream) -> Vec<(String, String)> {
    let chat = |side: &ObservedResponse| {
        let body = side.body.as_ref().filter(|body| stored::is_chat(rules, body))?;
        Some((side.path.clone(), body.clone()))
    };
    SEEN.with_borrow(|seen| seen.iter().filter_map(chat).collect())
}

/// Returns whether a response's body is still being read. The page may show a cap or a reply before
/// our copy of the response is complete.
pub fn is_reading() -> bool {
    SEEN.with_borrow(|seen| seen.iter().any(|side| side.body.is_none()))
}

pub fn resets(rules: &Stream) -> Resets {
    let parse = |side: &ObservedResponse| {
        Resets::parse(rules, side.body.as_deref().unwrap_or_default(), dom::clock(), parse_time)
    };
    SEEN.with_borrow(|seen| find(seen, &rules.limits_path).map(parse).unwrap_or_default())
}

/// Returns why the site refused to give the page this conversation, if it did.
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

/// Returns whether `test` holds for the body of any response that has been read.
pub fn any_body(test: impl FnMut(&str) -> bool) -> bool {
    SEEN.with_borrow(|seen| seen.iter().filter_map(|side| side.body.as_deref()).any(test))
}

/// Returns whether `test` holds for the parsed body of any response that contains `word`.
pub fn any_json_with(word: &str, mut test: impl FnMut(&Value) -> bool) -> bool {
    let passes = |side: &ObservedResponse| {
        let Some(body) = side.body.as_deref().filter(|it| it.contains(word)) else { return false };
        test(side.json.get_or_init(|| serde_json::from_str(body).unwrap_or_default()))
    };
    SEEN.with_borrow(|seen| seen.iter().any(passes))
}

fn find<'a>(seen: &'a [ObservedResponse], path: &str) -> Option<&'a ObservedResponse> {
    seen.iter().find(|side| side.path == path)
}

fn parse_time(text: &str) -> Option<u64> {
    Some(js_sys::Date::parse(text)).filter(|time| time.is_finite()).map(|time| time as u64)
}
