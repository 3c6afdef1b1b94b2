//! Turns an answer, as the site's stream carries it, into plain Markdown.
//!
//! An answer is Markdown mixed with JSX-like components, Svelte-like directives and citation
//! markers. Code is never changed, and whatever cannot be understood is kept as it was written.

mod code;
mod components;
mod document;
mod expression;
mod links;
mod markers;
mod recognition;
mod tag;
mod tree;

use serde_json::Value;

use crate::document::Document;
pub use crate::links::replace_sandbox_links;

/// Returns the Markdown for a whole message. `references` are its `content_references`.
///
/// `has_components` is false for the older pages, on which every tag is text.
pub fn to_markdown(text: &str, references: &[Value], has_components: bool) -> String {
    let mut document = Document::new(has_components);
    document.finish(text, references)
}

/// Converts a message as it arrives. What it returns is always the start of [`to_markdown`]'s result.
pub struct LiveMarkdown {
    document: Document,
    source: String,
    returned: usize,
    /// The length that `source` must reach before an unfinished construct is parsed again.
    retry_at: usize,
}

impl LiveMarkdown {
    pub fn new(has_components: bool) -> Self {
        let document = Document::new(has_components);
        Self { document, source: String::new(), returned: 0, retry_at: 0 }
    }

    /// Takes the next piece of the message, and returns the Markdown that has become certain.
    pub fn push(&mut self, piece: &str) -> &str {
        self.source += piece;
        if self.source.len() >= self.retry_at {
            let held = self.document.advance(&self.source);
            // Waiting for growth in proportion to what is held keeps the total work linear.
            self.retry_at = self.source.len() + held / 16;
        }
        let certain = self.document.certain_output().get(self.returned..).unwrap_or_default();
        self.returned += certain.len();
        certain
    }
}
