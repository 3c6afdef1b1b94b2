//! Keeps the editor from linking a URL, with an invisible word joiner after its scheme.

pub const SEPARATOR: &str = "://";
/// The separator as it is typed, and as a model may write that inside a JSON string.
pub const BROKEN_SEPARATORS: [&str; 2] = [":\u{2060}//", r":\u2060//"];

pub fn break_urls(prompt: &str) -> String {
    prompt.replace(SEPARATOR, BROKEN_SEPARATORS[0])
}

/// A word joiner anywhere else is the text's own, and stays.
pub fn mend_urls(reply: &str) -> String {
    reply.replace(BROKEN_SEPARATORS[0], SEPARATOR).replace(BROKEN_SEPARATORS[1], SEPARATOR)
}
