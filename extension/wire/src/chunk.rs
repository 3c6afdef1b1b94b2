//! Splits messages into chunks, because native messaging refuses a message over 1 MiB.

use serde::{Deserialize, Serialize};

/// The most text in one chunk. JSON escaping can make it six times as long.
const PIECE_BYTES: usize = 160 * 1024;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub text: String,
    pub more: bool,
}

pub fn split(message: &str) -> impl Iterator<Item = Chunk> {
    let mut rest = Some(message);
    std::iter::from_fn(move || {
        let (text, tail) = rest.map(|rest| rest.split_at(rest.floor_char_boundary(PIECE_BYTES)))?;
        rest = Some(tail).filter(|tail| !tail.is_empty());
        Some(Chunk { text: text.to_owned(), more: rest.is_some() })
    })
}

#[derive(Default)]
pub struct Joiner(String);

impl Joiner {
    /// Adds a chunk, and returns the whole message once its last chunk has arrived.
    pub fn push(&mut self, chunk: &Chunk) -> Option<String> {
        self.0.push_str(&chunk.text);
        (!chunk.more).then(|| std::mem::take(&mut self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_fit_the_limit_and_join_again() {
        let mut joiner = Joiner::default();
        for message in [String::new(), "\u{1}".repeat(3 << 20), format!("a{}", "😀".repeat(99_999))]
        {
            let mut joined = Vec::new();
            for chunk in split(&message) {
                assert!(crate::encode(&chunk).len() < 1 << 20);
                joined.extend(joiner.push(&chunk));
            }
            assert_eq!(joined, [message]);
        }
    }
}
