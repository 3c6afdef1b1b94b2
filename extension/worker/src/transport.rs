//! The two transports to the host. Both carry the same text messages.

use gloo_events::EventListener;
use solweb_wire::{LINK_PATH, NATIVE_HOST, chunk};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{MessageEvent, WebSocket};

use crate::chrome::{self, Port};
use crate::inbox::{self, Channel, Input, LinkInput};

pub enum Connection {
    Native(Port),
    Socket { socket: WebSocket, _listeners: [EventListener; 3] },
}

impl Connection {
    pub fn native(channel: Channel) -> Self {
        let post = move |input| inbox::post(Input::Link(channel, input));
        let mut joiner = chunk::Joiner::default();
        let port = Port::new(
            chrome::connect_native(NATIVE_HOST),
            move |piece| {
                if let Some(text) = read_chunk(&piece).and_then(|piece| joiner.push(&piece)) {
                    post(LinkInput::Message(text));
                }
            },
            move |reason| post(LinkInput::Closed(reason)),
        );
        post(LinkInput::Opened);
        Self::Native(port)
    }

    pub fn socket(channel: Channel, address: &str) -> Option<Self> {
        let post = move |input| inbox::post(Input::Link(channel, input));
        let socket = WebSocket::new(&format!("ws://{address}{LINK_PATH}")).ok()?;
        let listeners = [
            EventListener::new(&socket, "open", move |_| post(LinkInput::Opened)),
            EventListener::new(&socket, "close", move |_| post(LinkInput::Closed(None))),
            EventListener::new(&socket, "message", move |event| {
                if let Some(text) = event.unchecked_ref::<MessageEvent>().data().as_string() {
                    post(LinkInput::Message(text));
                }
            }),
        ];
        Some(Self::Socket { socket, _listeners: listeners })
    }

    pub fn send(&self, text: &str) {
        match self {
            Self::Native(port) => {
                chunk::split(text).for_each(|piece| port.post(&chrome::to_js(&piece)));
            }
            // Sending fails only on a socket that is not open, which its `close` event reports.
            Self::Socket { socket, .. } => {
                let _ = socket.send_with_str(text);
            }
        }
    }

    pub fn is_native(&self) -> bool {
        matches!(self, Self::Native(_))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Self::Socket { socket, .. } = self {
            // The socket may already be closed.
            let _ = socket.close();
        }
    }
}

/// Reads the fields in place, since a chunk is too long to take through JSON once more.
fn read_chunk(piece: &JsValue) -> Option<chunk::Chunk> {
    let text = chrome::field(piece, "text")?.as_string()?;
    Some(chunk::Chunk { text, more: chrome::field(piece, "more")?.is_truthy() })
}
