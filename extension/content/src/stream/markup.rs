//! Takes the site's inline markup out of an answer and turns its citations into links. Code is
//! left as it is. It works as text arrives, and holds back whatever may turn out to be markup.

use serde_json::Value;
use solweb_wire::profile::{Generation, Stream};

const MARKER_START: char = '\u{e200}';
const MARKER_END: char = '\u{e201}';
const MARKER_SEPARATOR: char = '\u{e202}';
/// What is still unclosed after this many bytes is plain text.
const LONGEST_MARKUP: usize = 8 * 1024;

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub stream: &'a Stream,
    pub generation: &'a Generation,
    pub references: &'a [Value],
}

#[derive(Default)]
pub struct Cleaner {
    read: usize,
    output: String,
    finished: bool,
    removed_markup: bool,
    mid_line: bool,
    /// The mark and the length of the open fence.
    fence: Option<(char, usize)>,
    /// The length of the backticks that opened inline code.
    span: Option<usize>,
    literal: bool,
    writing: bool,
}

/// Either a decision, or that it takes more text to make one.
type Step<T> = Result<T, Undecided>;
struct Undecided;

/// The text that is still to be read.
#[derive(Clone, Copy)]
struct Rest<'a> {
    text: &'a str,
    finished: bool,
}

impl Cleaner {
    /// `text` is the whole message so far.
    pub fn advance(&mut self, rules: Rules, text: &str, finished: bool) {
        self.finished = finished;
        while let Some(text) = text.get(self.read..).filter(|text| !text.is_empty()) {
            let Ok(length) = self.step(rules, Rest { text, finished }) else { return };
            self.read += length;
        }
    }

    /// The cleaned text, as far as it is certain.
    pub fn settled(&self) -> &str {
        if self.finished && !self.removed_markup { &self.output } else { self.output.trim_end() }
    }

    /// Gives the number of bytes that it dealt with.
    fn step(&mut self, rules: Rules, rest: Rest) -> Step<usize> {
        if !self.mid_line
            && let Some(length) = self.line_start(rules, rest)?
        {
            return Ok(length);
        }
        let letter = rest.text.chars().next().ok_or(Undecided)?;
        let in_code = self.fence.is_some() || self.span.is_some();
        let replaced = match letter {
            MARKER_START => marker(rules, rest)?,
            '<' if !in_code => self.tag(rules, rest)?,
            '{' if !in_code && !self.literal => directive(rules, rest)?,
            ':' if !in_code && !self.literal => reference_directive(rules, rest)?,
            '`' if self.fence.is_none() => return self.backticks(rest),
            _ => None,
        };
        if let Some((length, replacement)) = replaced {
            self.removed_markup = true;
            self.mid_line |= !replacement.is_empty();
            let follows_a_word = self.output.ends_with(|last: char| !last.is_whitespace());
            self.output.extend((follows_a_word && replacement.starts_with("([")).then_some(' '));
            self.output += &replacement;
            return Ok(length);
        }
        self.mid_line = letter != '\n';
        if letter == '\n' {
            self.span = None;
        }
        if !(self.removed_markup && self.output.is_empty() && letter.is_whitespace()) {
            self.output.push(letter);
        }
        Ok(letter.len_utf8())
    }

    /// Fences and writing blocks, which count only at the start of a line.
    fn line_start(&mut self, rules: Rules, rest: Rest) -> Step<Option<usize>> {
        let nesting = if self.fence.is_some() { " \t>" } else { " \t>-*+.)0123456789" };
        let lead = rest.text.bytes().take(64).take_while(|byte| nesting.as_bytes().contains(byte));
        let lead = lead.count();
        let content = Rest { text: &rest.text[lead..], ..rest };
        if self.fence.is_none() && content.starts_with(":::")? {
            let line = content.line()?;
            let opens = line.starts_with(&rules.stream.writing_block);
            if opens || (self.writing && line.trim() == ":::") {
                self.writing = opens;
                self.removed_markup = true;
                return Ok(Some(lead + line.len()));
            }
        }
        if !content.starts_with("```")? && !content.starts_with("~~~")? {
            return Ok(None);
        }
        let line = content.line()?;
        let mark = if line.starts_with('`') { '`' } else { '~' };
        let after = line.trim_start_matches(mark);
        let length = line.len() - after.len();
        self.fence = match self.fence {
            None if mark == '`' && after.contains('`') => return Ok(None),
            None => Some((mark, length)),
            Some((open, least)) => {
                let bare = after.trim().is_empty() || after.trim_start().starts_with("</");
                Some((open, least)).filter(|_| !(open == mark && length >= least && bare))
            }
        };
        self.mid_line = true;
        self.output += &rest.text[..lead + length];
        Ok(Some(lead + length))
    }

    fn backticks(&mut self, rest: Rest) -> Step<usize> {
        let length = rest.text.len() - rest.text.trim_start_matches('`').len();
        if length == rest.text.len() && !rest.finished {
            return Err(Undecided);
        }
        self.span = match self.span {
            None if self.output.ends_with('\\') => None,
            None => Some(length),
            Some(open) => Some(open).filter(|open| *open != length),
        };
        self.mid_line = true;
        self.output += &rest.text[..length];
        Ok(length)
    }

    fn tag(&mut self, rules: Rules, rest: Rest) -> Step<Option<(usize, String)>> {
        if rules.generation.widget_tags.is_empty() {
            return Ok(None);
        }
        let literal = &rules.stream.literal_tag;
        let toggle = if self.literal { format!("</{literal}>") } else { format!("<{literal}>") };
        if rest.starts_with(&toggle)? {
            self.literal = !self.literal;
            return Ok(Some((toggle.len(), String::new())));
        }
        for name in rules.generation.widget_tags.iter().filter(|_| !self.literal) {
            for form in [
                format!("<{name}>"),
                format!("<{name} "),
                format!("<{name}/"),
                format!("</{name}>"),
            ] {
                if rest.starts_with(&form)? {
                    return Ok(rest.through('>')?.map(|tag| (tag.len(), String::new())));
                }
            }
        }
        Ok(None)
    }
}

impl<'a> Rest<'a> {
    fn starts_with(self, prefix: &str) -> Step<bool> {
        if !self.finished && self.text.len() < prefix.len() && prefix.starts_with(self.text) {
            return Err(Undecided);
        }
        Ok(self.text.starts_with(prefix))
    }

    fn line(self) -> Step<&'a str> {
        match self.text.find('\n') {
            Some(end) => Ok(&self.text[..=end]),
            None if self.finished => Ok(self.text),
            None => Err(Undecided),
        }
    }

    /// Up to and including the first `end` that is outside any braces.
    fn through(self, end: char) -> Step<Option<&'a str>> {
        let mut depth = 0_usize;
        for (at, letter) in self.text.char_indices() {
            match letter {
                _ if at > LONGEST_MARKUP => return Ok(None),
                '{' => depth += 1,
                '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if letter == end && (depth == 0 || end == MARKER_END) {
                return Ok(Some(&self.text[..at + end.len_utf8()]));
            }
        }
        if self.finished { Ok(None) } else { Err(Undecided) }
    }
}

fn directive(rules: Rules, rest: Rest) -> Step<Option<(usize, String)>> {
    for start in &rules.generation.widget_directives {
        if rest.starts_with(start)? {
            return Ok(rest.through('}')?.map(|whole| (whole.len(), String::new())));
        }
    }
    Ok(None)
}

fn reference_directive(rules: Rules, rest: Rest) -> Step<Option<(usize, String)>> {
    if !rest.starts_with(&rules.stream.reference_directive)? {
        return Ok(None);
    }
    let Some(whole) = rest.through('}')? else { return Ok(None) };
    let index = whole.split('"').nth(1).and_then(|index| index.parse::<usize>().ok());
    let reference = index.and_then(|index| rules.references.get(index));
    Ok(Some((whole.len(), resolve(reference, rest)?.unwrap_or_default())))
}

/// These are replaced in code too, since a reply to an agent is one JSON block.
fn marker(rules: Rules, rest: Rest) -> Step<Option<(usize, String)>> {
    let Some(whole) = rest.through(MARKER_END)? else { return Ok(None) };
    let inner = whole.trim_start_matches(MARKER_START).trim_end_matches(MARKER_END);
    // Icon fonts use the same characters.
    let is_kind = |kind: &str| kind.chars().all(|it| it.is_ascii_lowercase() || it == '_');
    let Some((_, data)) = inner.split_once(MARKER_SEPARATOR).filter(|(kind, _)| is_kind(kind))
    else {
        return Ok(None);
    };
    let reference = rules.references.iter().find(|reference| reference["matched_text"] == whole);
    // An entity carries its own name: ["kind", "name", …].
    let name = || Some(plain(serde_json::from_str::<Value>(data).ok()?[1].as_str()?));
    Ok(Some((whole.len(), resolve(reference, rest)?.or_else(name).unwrap_or_default())))
}

/// A reference is filled in some time after its marker, so none is used before the end.
fn resolve(reference: Option<&Value>, rest: Rest) -> Step<Option<String>> {
    if !rest.finished {
        return Err(Undecided);
    }
    let Some(reference) = reference else { return Ok(None) };
    let items =
        reference["items"].as_array().map_or(std::slice::from_ref(reference), Vec::as_slice);
    let links: Vec<_> = items.iter().filter_map(link).collect();
    if links.is_empty() {
        return Ok(reference["alt"].as_str().map(plain));
    }
    Ok(Some(format!("({})", links.join(", "))))
}

fn link(source: &Value) -> Option<String> {
    let url = source["url"].as_str().filter(|url| url.starts_with("http"))?;
    let url = plain(&url.replace(' ', "%20").replace('(', "%28").replace(')', "%29"));
    let label = ["attribution", "title"].iter().find_map(|key| source[key].as_str());
    Some(format!("[{}]({url})", plain(label.unwrap_or("source")).replace(['[', ']'], "")))
}

/// Leaves out what would end a JSON string.
fn plain(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || letter == '"' || letter == '\\', "")
}
