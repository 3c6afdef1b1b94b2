//! Token counts, in the encoding of OpenAI's current models.
//!
//! The `tiktoken` crate can embed this one vocabulary alone, compressed, where `tiktoken-rs` and
//! `bpe-openai` embed several.

/// The first call loads the vocabulary, so a host that is never asked does without that memory.
pub fn count_tokens(text: &str) -> usize {
    tiktoken::get_encoding("o200k_base").expect("it is compiled in").count(text)
}
