//! Finds the calls in a reply: in the contract's form, and in the other forms that models use.

use std::ops::Range;
use std::sync::LazyLock;

use jsonc_parser::ParseOptions;
use regex::Regex;
use serde_json::{Value, json};

use crate::fences::Fence;
use crate::{FINAL, Offer, Violation};

/// These options accept only mistakes that have a single reading. A missing comma or an unknown
/// escape could be a quote or a backslash that was meant as text.
const CERTAIN_REPAIRS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: true,
    allow_trailing_commas: true,
    allow_missing_commas: false,
    allow_single_quoted_strings: true,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Matches the start of a call, to recognise broken JSON that was meant as one.
static CALL_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*\[?\s*\{\s*["'“]?(?:tool|arguments)["'”]?\s*:"#)
        .expect("the pattern is valid")
});

/// Matches what may come before a call that is not in the contract's form: any fence, even in the
/// middle of a line, a tag, a `TOOL CALL` header with the tool's name (group 1), or a line's start.
/// Group 2 is the JSON's first character.
static LOOSE_START: LazyLock<Regex> = LazyLock::new(|| {
    let lead = r"(?:```+|~~~+)[\w-]*\s*|<tool_call>\s*|^[ \t]*";
    let header = r"(?:(?:```+|~~~+)[\w-]*\s*|^)TOOL CALL (\S+)[^\n{]*\s*";
    Regex::new(&format!(r"(?m)(?:{header}|{lead})([\[{{])")).expect("the pattern is valid")
});
static LOOSE_END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\s*(?:```+|~~~+|</tool_call>)").expect("the pattern is valid"));
/// Bounds the work on a reply that is full of JSON. The last values are the ones that matter.
const MAX_LOOSE_CANDIDATES: usize = 200;

pub struct CallBlock {
    pub range: Range<usize>,
    /// The JSON as the model wrote it.
    pub source: String,
    pub entries: Result<Vec<Value>, Violation>,
}

/// Reads a fenced block in the contract's form. Returns `None` for any other, such as ordinary JSON
/// that is part of the answer.
pub fn contract_form(fence: &Fence, offer: &Offer) -> Option<CallBlock> {
    // The closing fence may be glued to the JSON.
    let source = fence.may_be_json().then(|| fence.text.trim_end().trim_end_matches('`'))?;
    let entries = match read_json(source) {
        Ok(value) if !is_call_shaped(&value, offer) => return None,
        Ok(Value::Array(entries)) => Ok(entries),
        Ok(entry) => Ok(vec![entry]),
        Err(error) if CALL_START.is_match(source) => Err(Violation::BrokenJson(error)),
        Err(_) => return None,
    };
    Some(CallBlock { range: fence.range.clone(), source: source.into(), entries })
}

/// Returns the calls that are in any other form: unfenced, in another kind of fence, or as another
/// API writes them.
pub fn other_forms(reply: &str, fences: &[Fence], offer: &Offer) -> Vec<CallBlock> {
    let starts: Vec<_> = LOOSE_START.captures_iter(reply).collect();
    let mut blocks: Vec<CallBlock> = Vec::new();
    for found in &starts[starts.len().saturating_sub(MAX_LOOSE_CANDIDATES)..] {
        let start = found.get_match().start();
        let json = found.get(2).map_or(start, |it| it.start());
        let is_inside_code = fences.iter().any(|it| it.range.start < start && json < it.range.end);
        if is_inside_code || blocks.last().is_some_and(|last| json < last.range.end) {
            continue;
        }
        let named = found.get(1).map(|name| name.as_str());
        let mut values = serde_json::Deserializer::from_str(&reply[json..]).into_iter::<Value>();
        let (entries, json_end) = match values.next() {
            Some(Ok(value)) => {
                let value = named.map_or_else(
                    || value.clone(),
                    |name| json!({"tool": name, "arguments": value}),
                );
                let Some(entries) = translate(&value, offer) else { continue };
                (Ok(entries), json + values.byte_offset())
            }
            Some(Err(error)) if named.is_some() || names_a_tool(&reply[json..], offer) => {
                (Err(Violation::BrokenJson(error.to_string())), reply.len())
            }
            _ => continue,
        };
        let end = json_end + LOOSE_END.find(&reply[json_end..]).map_or(0, |it| it.end());
        blocks.push(CallBlock { range: start..end, source: reply[json..json_end].into(), entries });
    }
    blocks
}

/// Returns call-shaped JSON that ends the reply wherever it begins: in the middle of a line, or in a
/// fence that an earlier one has swallowed.
pub fn at_the_end(reply: &str, offer: &Offer) -> Option<CallBlock> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        let form = r#"(?:`+(?:json)?\s*)?((?:\[\s*)?\{\s*"(?:tool|tool_uses|tool_calls)"\s*:)"#;
        Regex::new(form).expect("the pattern is valid")
    });
    let body = reply.trim_end_matches(|it: char| it == '`' || it.is_whitespace());
    // Two closing fences mean that the call is only shown, inside another block.
    (reply[body.len()..].split_whitespace().count() < 2).then_some(())?;
    let starts: Vec<_> = START.captures_iter(body).collect();
    starts[starts.len().saturating_sub(MAX_LOOSE_CANDIDATES)..].iter().find_map(|found| {
        let start = found.get_match().start();
        let source = &body[found.get(1)?.start()..];
        let is_quoted = body[..start].rsplit('\n').next()?.trim_start().starts_with('>');
        let value: Value = serde_json::from_str(source).ok().filter(|_| !is_quoted)?;
        let is_call = is_call_shaped(&value, offer) || value.get("tool_uses").is_some();
        let entries = Ok(value.as_array().cloned().unwrap_or_else(|| vec![value]));
        is_call.then(|| CallBlock { range: start..reply.len(), source: source.into(), entries })
    })
}

pub fn read_json(source: &str) -> Result<Value, String> {
    let repaired = |_| jsonc_parser::parse_to_serde_value::<Value>(source, &CERTAIN_REPAIRS);
    serde_json::from_str(source).or_else(repaired).map_err(|error| error.to_string())
}

fn is_call_shaped(value: &Value, offer: &Offer) -> bool {
    let is_call = |entry: &Value| {
        entry["tool"].as_str().is_some_and(|name| {
            let is_meant = |tool: &crate::Tool| tool.name.eq_ignore_ascii_case(name);
            let is_offered = offer.tool(name).is_some() || offer.tools.iter().any(is_meant);
            entry.get("arguments").is_some() || name == FINAL || is_offered
        })
    };
    value.as_array().map_or_else(|| is_call(value), |entries| entries.iter().any(is_call))
}

/// Rewrites calls into the contract's form. Returns `None` unless they all name offered tools.
fn translate(value: &Value, offer: &Offer) -> Option<Vec<Value>> {
    let list =
        ["tool_uses", "tool_calls", "calls"].iter().find_map(|key| value.get(key)).unwrap_or(value);
    let entries = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
    let translate_one = |entry: &Value| {
        if is_call_shaped(entry, offer) {
            return Some(entry.clone());
        }
        let call = entry.get("function").filter(|it| it.is_object()).unwrap_or(entry);
        let field = |keys: &[&str]| keys.iter().find_map(|key| call.get(key));
        let name = field(&["name", "recipient_name", "tool_name"])?.as_str()?;
        let tool = offer.tool(name).or_else(|| offer.tool(name.strip_prefix("functions.")?))?;
        let arguments = field(&["arguments", "parameters", "input", "args"])?;
        // A tool's definition has a name and parameters too.
        call.get("description")
            .is_none()
            .then(|| json!({"tool": tool.name, "arguments": arguments}))
    };
    entries.iter().map(translate_one).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
}

/// Returns whether broken JSON begins like a call.
fn names_a_tool(source: &str, offer: &Offer) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let form = r#"^\[?\s*\{\s*(?:"tool_uses"\s*:|"(?:recipient_)?name"\s*:\s*"(?:functions\.)?([^"]+)"\s*,\s*"(?:arguments|parameters|input)")"#;
        Regex::new(form).expect("the pattern is valid")
    });
    let is_offered =
        |found: regex::Captures| found.get(1).is_none_or(|it| offer.tool(it.as_str()).is_some());
    CALL_START.is_match(source) || NAME.captures(source).is_some_and(is_offered)
}
