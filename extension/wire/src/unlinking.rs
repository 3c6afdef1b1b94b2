//! Keeps the editor from turning a URL into a link, by inserting an invisible word joiner after its
//! scheme.

pub const SEPARATOR: &str = "://";
/// The broken separator as it is typed, and as a model may escape it inside a JSON string.
pub const BROKEN_SEPARATORS: [&str; 2] = [":\u{2060}//", r":\u2060//"];

pub fn break_urls(prompt: &str) -> String {
    prompt.replace(SEPARATOR, BROKEN_SEPARATORS[0])
}

/// Restores the URLs that `break_urls` broke. A word joiner anywhere else belongs to the text, and
/// is kept.
pub fn fix_urls(reply: &str) -> String {
    reply.replace(BROKEN_SEPARATORS[0], SEPARATOR).replace(BROKEN_SEPARATORS[1], SEPARATOR)
}
