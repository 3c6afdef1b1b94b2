//! Token counts. Clients decide when to compact by them, so they cover the whole history.

use std::collections::HashMap;

use parking_lot::Mutex;
use solweb_wire::encode;

use crate::identity::{Digest, digest};
use crate::request::{Completion, Item, Request};

/// What a header and the space around it cost.
const TOKENS_PER_ITEM: usize = 4;
/// The tokeniser is slow on a long run without spaces, so it gets text in pieces.
const PIECE_BYTES: usize = 4096;
const REMEMBERED_TEXTS: usize = 50_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub input: usize,
    pub output: usize,
}

/// Remembers each text's count, since every request repeats the history.
#[derive(Default)]
pub struct Counter(Mutex<HashMap<Digest, usize>>);

impl Counter {
    pub fn input(&self, request: &Request) -> usize {
        let tools: usize = request.offer.tools.iter().map(|tool| self.text(&encode(tool))).sum();
        tools
            + self.text(&request.system)
            + request.items.iter().map(|it| self.item(it)).sum::<usize>()
    }

    pub fn output(&self, reply: &Completion) -> usize {
        reply.items().map(|item| self.item(&item)).sum()
    }

    fn item(&self, item: &Item) -> usize {
        let text = match item {
            Item::System(text)
            | Item::Reminder(text)
            | Item::User(text)
            | Item::Assistant(text) => text,
            Item::Call(call) => &call.arguments,
            Item::Result { content, .. } => content,
        };
        TOKENS_PER_ITEM + self.text(text)
    }

    fn text(&self, text: &str) -> usize {
        let key = digest(&[text.as_bytes()]);
        if let Some(count) = self.0.lock().get(&key) {
            return *count;
        }
        let mut count = 0;
        let mut rest = text;
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            count += tiktoken_rs::o200k_base_singleton().encode_ordinary(piece).len();
        }
        let mut counts = self.0.lock();
        if counts.len() >= REMEMBERED_TEXTS {
            counts.clear();
        }
        counts.insert(key, count);
        count
    }
}
