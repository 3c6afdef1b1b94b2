//! The site's citation markers, which are written with private-use characters or as a directive.

use serde_json::Value;

use crate::expression::to_text;
use crate::links;

const START: char = '\u{e200}';
const END: char = '\u{e201}';
const SEPARATOR: char = '\u{e202}';
/// These enclose the words that a citation supports.
const SPAN_MARKS: [char; 3] = ['\u{e203}', '\u{e204}', '\u{e206}'];
pub const DIRECTIVE: &str = ":chatgpt-content-reference{";

/// What the markers of one message stand for.
#[derive(Clone, Copy, Default)]
pub struct References<'a> {
    entries: &'a [Value],
    /// Icon fonts use the same characters, so code keeps its span marks unless the message cites.
    has_markers: bool,
}

pub fn is_marker_character(letter: char) -> bool {
    letter == START || SPAN_MARKS.contains(&letter)
}

impl<'a> References<'a> {
    pub fn new(message: &str, entries: &'a [Value]) -> Self {
        let mut starts = message.match_indices(START);
        Self { entries, has_markers: starts.any(|(start, _)| split(&message[start..]).is_some()) }
    }

    /// Appends `text` to `output` with every marker replaced.
    pub fn write(self, mut text: &str, is_code: bool, output: &mut String) {
        while let Some(start) = text.find(|letter| letter == ':' || is_marker_character(letter)) {
            *output += &text[..start];
            text = &text[start..];
            text = &text[self.write_first(text, is_code, output)..];
        }
        *output += text;
    }

    /// Appends the marker that starts `text`, or else its first character, and returns that length.
    ///
    /// Markers are replaced in code too, because a reply to an agent is one JSON block.
    pub fn write_first(self, text: &str, is_code: bool, output: &mut String) -> usize {
        let Some((length, mut replacement)) = self.resolve(text, is_code) else {
            let letter = text.chars().next().unwrap_or_default();
            output.push(letter);
            return letter.len_utf8();
        };
        if is_code {
            replacement.retain(|letter| !letter.is_control() && letter != '"' && letter != '\\');
        }
        output.extend(needs_space(output, &replacement).then_some(' '));
        *output += &replacement;
        length
    }

    /// Returns the links of the references that hold any of these ids, such as `turn0search1`.
    pub fn cite(self, ids: &[String]) -> String {
        let has_id = |entry: &&Value| {
            let matched = entry["matched_text"].as_str().unwrap_or_default();
            matched.split(|it: char| !it.is_alphanumeric()).any(|it| ids.iter().any(|id| id == it))
        };
        self.entries.iter().find(has_id).and_then(sources).unwrap_or_default()
    }

    fn resolve(self, text: &str, is_code: bool) -> Option<(usize, String)> {
        if text.starts_with(SPAN_MARKS) {
            return (!is_code || self.has_markers).then(|| (START.len_utf8(), String::new()));
        }
        if let Some(fields) = text.strip_prefix(DIRECTIVE).filter(|_| !is_code) {
            let end =
                fields.find(['}', '{', '\n']).filter(|end| fields[*end..].starts_with('}'))?;
            let index = fields[..end].split('"').nth(1).and_then(|index| index.parse().ok());
            let entry = index.and_then(|index: usize| self.entries.get(index));
            let replacement = entry.and_then(|entry| sources(entry).or_else(|| alt(entry)));
            return Some((DIRECTIVE.len() + end + 1, replacement.unwrap_or_default()));
        }
        let (whole, kind, data) = split(text)?;
        let entry = self.entries.iter().find(|entry| entry["matched_text"] == whole);
        let (sources, alt) = (entry.and_then(sources), entry.and_then(alt));
        let json = || serde_json::from_str::<Value>(data).ok();
        let replacement = match kind {
            "url" => Some(url_marker(data, entry)),
            "genui" => alt.or_else(|| json().map(|widget| widget_text(&widget))),
            // An entity carries its own name: ["kind", "name", …].
            _ => sources.or(alt).or_else(|| Some(json()?[1].as_str()?.to_owned())),
        };
        Some((whole.len(), replacement.unwrap_or_default()))
    }
}

/// Tells whether `next` is a citation that would touch the word before it.
pub fn needs_space(before: &str, next: &str) -> bool {
    next.starts_with("([") && before.ends_with(|last: char| !last.is_whitespace())
}

/// Returns the marker that starts `text`, its kind and its data.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    let inner = text.strip_prefix(START)?;
    let end = inner.find([START, END]).filter(|end| inner[*end..].starts_with(END))?;
    let (kind, data) = inner[..end].split_once(SEPARATOR)?;
    let is_word = !kind.is_empty() && kind.chars().all(|it| it.is_ascii_lowercase() || it == '_');
    is_word.then(|| (&text[..START.len_utf8() + end + END.len_utf8()], kind, data))
}

fn sources(entry: &Value) -> Option<String> {
    let items = entry["items"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
    let link = |source: &Value| {
        let url = source["url"].as_str().filter(|url| url.starts_with("http"))?;
        let label = ["attribution", "title"].iter().find_map(|key| source[key].as_str());
        Some(links::to_markdown(&label.unwrap_or("source").replace(['"', '\\'], ""), url))
    };
    let links: Vec<_> = items.iter().filter_map(link).collect();
    (!links.is_empty()).then(|| format!("({})", links.join(", ")))
}

fn alt(entry: &Value) -> Option<String> {
    entry["alt"].as_str().filter(|alt| !alt.is_empty()).map(str::to_owned)
}

/// The address is the marker's own, or else that of the search result which it names.
fn url_marker(data: &str, entry: Option<&Value>) -> String {
    let (label, target) = data.split_once(SEPARATOR).unwrap_or((data, data));
    if target.starts_with("http") {
        return links::to_markdown(label, target);
    }
    entry.and_then(alt).unwrap_or_else(|| label.to_owned())
}

fn widget_text(widget: &Value) -> String {
    let Some((name, fields)) = widget.as_object().and_then(|it| it.iter().next()) else {
        return to_text(widget);
    };
    match fields["content"].as_str() {
        Some(formula) if name.contains("math") => format!(r"\({formula}\)"),
        _ => to_text(fields),
    }
}
