//! Recognising a text without keeping it or passing it on.

use serde::{Deserialize, Serialize};

/// How many letters count at each end of a draft.
const END_LETTERS: usize = 100;

/// A hash that recognises a text whatever an editor did to its spacing and punctuation. It is not
/// cryptographically secure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub u32);

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        // FNV-1a: the value must be the same natively and in WASM, which rules out std's hasher.
        let letters = text.chars().filter(|letter| letter.is_alphanumeric());
        Self(
            letters.fold(0x811c_9dc5, |hash, letter| {
                (hash ^ u32::from(letter)).wrapping_mul(0x0100_0193)
            }),
        )
    }

    /// Hashes what is left of a prompt however often the site renders and stores it as a draft.
    ///
    /// Rendering drops fences, list numbers and link addresses, and storing adds entities. Only the
    /// two ends count, so that other losses do not matter but text added before or after it does.
    pub fn of_draft(text: &str) -> Self {
        let is_fence = |line: &str| line.trim_start().replace('\\', "").starts_with("```");
        let mut letters = Vec::new();
        for line in text.replace("&#x20;", " ").lines().filter(|line| !is_fence(line)) {
            for (index, piece) in line.split("](").enumerate() {
                let address = piece.find(')').filter(|_| index > 0).unwrap_or(0);
                letters.extend(piece[address..].chars().filter(|letter| letter.is_alphabetic()));
            }
        }
        if letters.len() > 2 * END_LETTERS {
            letters.drain(END_LETTERS..letters.len() - END_LETTERS);
        }
        Self::of(&String::from_iter(letters))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_is_recognised_once_rendered_or_stored_but_not_once_added_to() {
        let prompt =
            " see https://a.example/x_y\n1. [the docs](https://b.example)\n```json\n{}\n```";
        let stored = "&#x20;see [https://a.example/x\\_y](https://a.example/x_y)\n\
                      1. [the docs](https://b.example)\n\\`\\`\\`json\n{}\n\\`\\`\\`";
        for form in [stored, "see https://a.example/x_y\nthe docs\n{}"] {
            assert_eq!(Fingerprint::of_draft(form), Fingerprint::of_draft(prompt));
        }
        let long = "word ".repeat(1000);
        for edited in [format!("Mine: {long}"), format!("{long} and mine")] {
            assert_ne!(Fingerprint::of_draft(&edited), Fingerprint::of_draft(&long));
        }
    }
}
