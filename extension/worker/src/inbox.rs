//! The single queue for all of the worker's events, which keeps handlers from interleaving.

use std::cell::{Cell, OnceCell};

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use wasm_bindgen::JsValue;

use crate::chrome::TabId;
use crate::view::Request;

/// Identifies one port or socket, so that late messages from an older one can be ignored.
pub type Channel = u32;

pub enum Input {
    Link(Channel, LinkInput),
    Reconnect,
    PageLoaded(TabId),
    PageSaid(Channel, JsValue),
    PageClosed(Channel),
    TabSettled(TabId),
    TabRemoved(TabId),
    TabSlept(TabId),
    TabShown(TabId),
    GroupChanged,
    Redraw,
    TabReplaced { new: TabId, old: TabId },
    Ask(Request, js_sys::Function),
}

pub enum LinkInput {
    Opened,
    Message(String),
    /// The connection closed, with the browser's reason if it gave one.
    Closed(Option<String>),
}

thread_local! {
    static INBOX: OnceCell<UnboundedSender<Input>> = const { OnceCell::new() };
    static LAST_CHANNEL: Cell<Channel> = const { Cell::new(0) };
}

pub fn open() -> UnboundedReceiver<Input> {
    let (sender, receiver) = unbounded();
    // The worker starts once, so the cell is empty.
    let _ = INBOX.with(|inbox| inbox.set(sender));
    receiver
}

pub fn post(input: Input) {
    // The receiver lives as long as the worker.
    let _ = INBOX.with(|inbox| inbox.get().map(|inbox| inbox.unbounded_send(input)));
}

pub fn new_channel() -> Channel {
    LAST_CHANNEL.set(LAST_CHANNEL.get() + 1);
    LAST_CHANNEL.get()
}
