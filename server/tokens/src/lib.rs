//! Counts tokens in `o200k_base`, the encoding of OpenAI's current models. It knows nothing of
//! solweb.
//!
//! The tokenizer libraries unpack the vocabulary into 25 MB of tables, which would double the
//! host's memory and delay each `ask-gpt`. Here the build packs it, and it is searched in the binary.

use std::sync::LazyLock;

use fst::Map;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::pool::Pool;
use regex_automata::{Anchored, Input};

/// The encoding's published pattern for the pieces that no token spans. Its last alternative,
/// `\s+(?!\S)`, is the second pattern, because this engine has no look-ahead.
const PATTERNS: [&str; 2] = [
    concat!(
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
        r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+",
    ),
    r"\s+",
];
/// Merging takes quadratic time, so a longer piece is cut. Each cut can add a token.
const MAX_PIECE_BYTES: usize = 256;

static RANKS: LazyLock<Map<&[u8]>> = LazyLock::new(|| {
    Map::new(&include_bytes!(concat!(env!("OUT_DIR"), "/ranks.fst"))[..])
        .expect("the build wrote it")
});
static PIECES: LazyLock<DFA> =
    LazyLock::new(|| DFA::new_many(&PATTERNS).expect("the patterns are valid"));
/// A new cache would work out the automaton's states again, which takes longer than most texts.
static CACHES: LazyLock<Pool<Cache>> = LazyLock::new(|| Pool::new(|| PIECES.create_cache()));

pub fn count_tokens(mut text: &str) -> usize {
    let (mut cache, mut count) = (CACHES.get(), 0);
    while !text.is_empty() {
        let window = &text[..text.floor_char_boundary(MAX_PIECE_BYTES)];
        let found = PIECES.try_search_fwd(&mut cache, &Input::new(window).anchored(Anchored::Yes));
        let found = found.ok().flatten().expect("every character begins a piece");
        let mut end = found.offset();
        let last = text.floor_char_boundary(end - 1);
        // The last space of several belongs to the word after them.
        if found.pattern().as_usize() == 1 && end < window.len() && last > 0 {
            end = last;
        }
        count += count_in_piece(&text.as_bytes()[..end]);
        text = &text[end..];
    }
    count
}

/// Merges the pair of neighbouring parts with the lowest rank, until no pair is a token.
fn count_in_piece(piece: &[u8]) -> usize {
    if piece.len() == 1 || RANKS.contains_key(piece) {
        return 1;
    }
    let mut bounds: Vec<_> = (0..=piece.len()).collect();
    let rank_at = |bounds: &[usize], index: usize| {
        RANKS.get(&piece[bounds[index]..bounds[index + 2]]).unwrap_or(u64::MAX)
    };
    let mut ranks: Vec<_> = (0..piece.len() - 1).map(|index| rank_at(&bounds, index)).collect();
    while let Some(lowest) = ranks.iter().copied().min().filter(|rank| *rank != u64::MAX) {
        let merged = ranks.iter().position(|rank| *rank == lowest).unwrap_or_default();
        bounds.remove(merged + 1);
        ranks.remove(merged);
        for index in merged.saturating_sub(1)..ranks.len().min(merged + 1) {
            ranks[index] = rank_at(&bounds, index);
        }
    }
    bounds.len() - 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn expected(text: &str) -> usize {
        tiktoken::get_encoding("o200k_base").expect("it is compiled in").count(text)
    }

    #[test]
    fn code_and_prose_count_as_in_the_library() {
        for text in ["", include_str!("lib.rs"), include_str!("../../../README.md")] {
            assert_eq!(count_tokens(text), expected(text));
        }
    }

    #[test]
    fn a_long_run_is_off_by_at_most_a_token_for_each_cut() {
        for text in ["x", " ", "漢字", "=", "\n"].map(|it| it.repeat(5_000)) {
            assert!(
                count_tokens(&text).abs_diff(expected(&text))
                    <= text.len().div_ceil(MAX_PIECE_BYTES)
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_counts_as_in_the_library(text in r"([a-eA-C0-9]|the|'s|[ \n\r\t/.\u{a0}\u{301}]|[中文😀яЯ]|.){0,60}") {
            prop_assert_eq!(count_tokens(&text), expected(&text));
        }
    }
}
