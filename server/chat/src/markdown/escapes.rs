//! Removes unnecessary backslashes, because the HTML converter escapes every special character.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, TextMergeStream};

/// The most times that a block is parsed. Any escapes that remain after that are kept.
const MAX_TRIALS: usize = 400;
const SYNTAX: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_MATH);

/// Returns Markdown that renders as `markdown` does, with as few escapes as could be found.
pub fn remove_needless(markdown: &str) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for block in blocks(markdown) {
        result += &markdown[copied..block.start];
        result += &clean_block(&markdown[block.clone()]);
        copied = block.end;
    }
    result + &markdown[copied..]
}

/// Returns the ranges of the top-level blocks, each of which can be checked on its own.
fn blocks(markdown: &str) -> Vec<Range<usize>> {
    let mut blocks: Vec<Range<usize>> = Vec::new();
    for (_, range) in Parser::new_ext(markdown, SYNTAX).into_offset_iter() {
        if blocks.last().is_none_or(|last| range.start >= last.end) {
            blocks.push(range);
        }
    }
    blocks
}

/// Removes a block's unnecessary escapes. It tries a whole group at once, and bisects the group if
/// that changes the meaning.
fn clean_block(block: &str) -> String {
    let meaning = events(block);
    let escapes = escapes(block);
    let mut removed = Vec::new();
    let mut groups = vec![&escapes[..]];
    for _ in 0..MAX_TRIALS {
        let Some(group) = groups.pop() else { break };
        let trial = [&removed[..], group].concat();
        if group.is_empty() || events(&without(block, &trial)) == meaning {
            removed = trial;
        } else if group.len() > 1 {
            let (first, second) = group.split_at(group.len() / 2);
            groups.extend([second, first]);
        }
    }
    without(block, &removed)
}

/// Returns the offset of each backslash that escapes a character. Code contains no escapes.
fn escapes(block: &str) -> Vec<usize> {
    let mut found = Vec::new();
    let mut text_end = 0;
    for (event, range) in Parser::new_ext(block, SYNTAX).into_offset_iter() {
        if let Event::Text(_) = event {
            // The parser leaves an escape's backslash outside the range of every text event.
            if range.start > text_end && block[..range.start].ends_with('\\') {
                found.push(range.start - 1);
            }
            text_end = range.end;
        }
    }
    found
}

fn without(block: &str, offsets: &[usize]) -> String {
    let is_kept = |(offset, _): &(usize, char)| offsets.binary_search(offset).is_err();
    block.char_indices().filter(is_kept).map(|(_, letter)| letter).collect()
}

fn events(markdown: &str) -> Vec<Event<'_>> {
    TextMergeStream::new(Parser::new_ext(markdown, SYNTAX)).collect()
}

#[cfg(test)]
mod tests {
    use solweb_wire::Body;

    use super::*;
    use crate::markdown::{from_body, from_html};

    fn read(html: &str) -> String {
        from_body(Body::Html(html.into()), None).unwrap()
    }

    #[test]
    fn text_that_means_nothing_in_markdown_is_not_escaped() {
        for text in [r"MAX_TAB_COUNT & a[0] * 2 costs $5 in C:\Users\me", "~/src, 1 < 2", "#1"] {
            let html = text.replace('&', "&amp;").replace('<', "&lt;");
            assert_eq!(read(&format!("<p>{html}</p>")), text);
        }
        assert_eq!(read(r"<ul><li><b>a_b</b> <code>c\_d</code></li></ul>"), r"- **a_b** `c\_d`");
    }

    #[test]
    fn text_that_would_become_markup_stays_escaped() {
        assert_eq!(read("<p>*a* and b_c</p>"), r"*a\* and b_c");
        assert_eq!(read("<p># no heading &amp;lt;</p>"), r"\# no heading \&lt;");
    }

    #[test]
    fn the_meaning_never_changes() {
        let pieces = [
            "a",
            " ",
            "_",
            "*",
            "\\",
            "`",
            "[",
            "]",
            "(b)",
            "&amp;",
            "&lt;",
            "$",
            "~",
            "#",
            "1.",
            "|",
            "<br>",
            "<b>c</b>",
            "<code>\\*</code>",
            "</p><p>",
            "<ul><li>d_</li></ul>",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let html: String = (0..12).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let escaped = from_html(&format!("<p>{html}</p>")).unwrap();
            assert_eq!(events(&remove_needless(&escaped)), events(&escaped), "{escaped}");
        }
    }
}
