//! Keeps the responses to the page's other requests, which give the stored chat and the times at
//! which limits reset.

use std::cell::{Cell, RefCell};

use gloo_events::EventListener;
use serde::Deserialize;
use solweb_wire::profile::Stream;
use solweb_wire::{Cause, Fault};

use crate::limits::Resets;
use crate::{dom, tap};

pub const EVENT: &str = "solweb-side";

#[derive(Deserialize)]
struct ObservedResponse {
    path: String,
    status: u16,
    /// The body, or `None` while it is still being read.
    body: Option<String>,
}

thread_local! {
    /// The latest response for each path.
    static SEEN: RefCell<Vec<ObservedResponse>> = RefCell::default();
    static HAS_SENT: Cell<bool> = const { Cell::new(false) };
    static LISTENER: EventListener = tap::listen(EVENT, take);
}

/// Records a response. A failure is ignored after a successful load or a send, because the page
/// rereads its chat after each reply, and that read is not needed and often fails.
fn take(side: ObservedResponse) {
    SEEN.with_borrow_mut(|seen| {
        let was_loaded = find(seen, &side.path).is_some_and(|it| it.status < 400);
        if side.status < 400 || !(was_loaded || HAS_SENT.get()) {
            seen.retain(|it| it.path != side.path);
            seen.push(side);
        }
    });
}

pub fn note_send() {
    HAS_SENT.set(true);
}

pub fn watch(rules: &Stream) {
    LISTENER.with(|_| {});
    tap::tell(
        "solweb-watch",
        &rules.history_paths.iter().chain([&rules.limits_path]).collect::<Vec<_>>(),
    );
}

/// Returns whether a response's body is still being read. The page may show a cap or a reply before
/// our copy of the response is complete.
pub fn is_reading() -> bool {
    SEEN.with_borrow(|seen| seen.iter().any(|side| side.body.is_none()))
}

pub fn resets(rules: &Stream) -> Resets {
    let parse = |side: &ObservedResponse| {
        Resets::parse(side.body.as_deref().unwrap_or_default(), dom::clock(), parse_time)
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

fn find<'a>(seen: &'a [ObservedResponse], path: &str) -> Option<&'a ObservedResponse> {
    seen.iter().find(|side| side.path == path)
}

fn parse_time(text: &str) -> Option<u64> {
    Some(js_sys::Date::parse(text)).filter(|time| time.is_finite()).map(|time| time as u64)
}
