//! Parses a reply and checks it against the contract.

use std::sync::LazyLock;

use jsonc_parser::ParseOptions;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use regex::Regex;
use serde_json::Value;

use crate::{Block, Call, Choice, FINAL, Message, Offer, Violation, arguments, format, refusals};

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

pub struct Context<'a> {
    pub offer: &'a Offer,
    pub system: &'a str,
    pub history: &'a [Block<'a>],
    /// Whether the site reports that ChatGPT ran its own code for this reply.
    pub used_sandbox: bool,
    /// Whether this reply answers a correction.
    pub corrected: bool,
}

struct CallBlock {
    /// The byte offset of the block's opening fence.
    start: usize,
    entries: Result<Vec<Value>, Violation>,
}

pub fn parse(reply: &str, context: &Context) -> Result<Message, Violation> {
    let mut message = read(reply, context)?;
    if let Some(schema) = context.offer.format.as_ref().filter(|_| message.calls.is_empty()) {
        message.content = format::checked(&message.content, schema)?;
    }
    Ok(message)
}

fn read(reply: &str, context: &Context) -> Result<Message, Violation> {
    let offer = context.offer;
    if offer.tools.is_empty() {
        return Ok(Message { content: reply.to_owned(), calls: Vec::new() });
    }
    let mut blocks = call_blocks(reply, offer);
    let Some(CallBlock { start, entries }) = blocks.pop() else {
        let is_bare_call =
            serde_json::from_str(reply).is_ok_and(|bare| is_call_shaped(&bare, offer));
        if is_bare_call && !context.corrected {
            return Err(Violation::Unfenced);
        }
        return answer(reply.to_owned(), false, context);
    };
    if !blocks.is_empty() {
        return Err(Violation::SeveralBlocks);
    }
    let entries = entries?;
    let results = context.history.iter().filter_map(|block| match block {
        Block::Result { content, .. } => Some(*content),
        _ => None,
    });
    if refusals::is_echo(&entries, &results.collect::<Vec<_>>()) {
        return Err(Violation::Echo);
    }

    let prose = reply[..start].trim();
    if entries.iter().any(|entry| is_final(entry, offer)) {
        let [entry] = &entries[..] else { return Err(Violation::BadFinal) };
        if let Some(value) = entry.get("text").filter(|_| offer.format.is_some()) {
            return answer(
                value.as_str().map_or_else(|| value.to_string(), Into::into),
                true,
                context,
            );
        }
        let text = entry["text"].as_str().or(entry["arguments"]["text"].as_str());
        let text = text.ok_or(Violation::BadFinal)?;
        let content = match (prose, text.trim()) {
            ("", "") => return Err(Violation::BadFinal),
            (_, "") => prose.to_owned(),
            _ if text.contains(prose) => text.to_owned(),
            _ => format!("{prose}\n\n{text}"),
        };
        return answer(content, true, context);
    }
    let calls = entries.iter().map(|entry| call(entry, offer)).collect::<Result<Vec<_>, _>>()?;
    match &offer.choice {
        Choice::None => Err(Violation::CallForbidden),
        Choice::Named(name) if calls.iter().any(|call| call.name != *name) => {
            Err(Violation::CallRequired(name.clone()))
        }
        _ if offer.one_at_a_time && calls.len() > 1 => Err(Violation::SeveralCalls),
        _ => Ok(Message { content: prose.to_owned(), calls }),
    }
}

fn answer(content: String, in_block: bool, context: &Context) -> Result<Message, Violation> {
    let said = context.history.iter().map(|block| match *block {
        Block::System(text) | Block::User(text) | Block::Assistant(text) => text,
        Block::Call { arguments, .. } => arguments,
        Block::Result { content, .. } => content,
    });
    let said: Vec<_> = said.chain([context.system]).collect();
    // These text checks can misfire, so believe a model that repeats its answer in the contract's
    // format after a correction.
    let insists = context.corrected && in_block;
    match &context.offer.choice {
        Choice::Required => Err(Violation::CallRequired("a tool".into())),
        Choice::Named(name) => Err(Violation::CallRequired(name.clone())),
        Choice::Auto if context.used_sandbox => Err(Violation::Sandbox),
        Choice::Auto if !insists && refusals::names_sandbox(&content, &said) => {
            Err(Violation::Sandbox)
        }
        Choice::Auto if !insists && refusals::denies_tools(&content) => Err(Violation::Denial),
        Choice::Auto | Choice::None => Ok(Message { content, calls: Vec::new() }),
    }
}

fn call(entry: &Value, offer: &Offer) -> Result<Call, Violation> {
    let name = entry["tool"].as_str().ok_or(Violation::NotACall)?;
    let tool = offer.tool(name).ok_or_else(|| Violation::UnknownTool {
        name: name.chars().take(100).collect(),
        known: offer.tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>().join(", "),
    })?;
    let arguments = arguments::checked(tool, entry)?;
    Ok(Call { name: tool.name.clone(), arguments })
}

/// Returns whether `entry` is the final answer. A client may have its own tool named `final`, but a
/// call to that has arguments.
fn is_final(entry: &Value, offer: &Offer) -> bool {
    entry["tool"] == FINAL && (offer.tool(FINAL).is_none() || entry.get("arguments").is_none())
}

/// Returns the JSON blocks that are meant as calls.
fn call_blocks(reply: &str, offer: &Offer) -> Vec<CallBlock> {
    let block = |(start, source): (usize, String)| {
        Some(CallBlock { start, entries: entries(&source, offer)? })
    };
    json_blocks(reply).into_iter().filter_map(block).collect()
}

/// Returns the offset and source of each fenced JSON block. Blocks inside a block quote are
/// skipped, because they are only quoted.
pub fn json_blocks(reply: &str) -> Vec<(usize, String)> {
    let mut blocks = Vec::new();
    let mut quotes = 0;
    let mut open: Option<(usize, String)> = None;
    for (event, range) in Parser::new(reply).into_offset_iter() {
        match event {
            Event::Start(Tag::BlockQuote(_)) => quotes += 1,
            Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) if quotes == 0 => {
                let language = info.split_whitespace().next().unwrap_or("json").to_lowercase();
                open = language.starts_with("json").then(|| (range.start, String::new()));
            }
            Event::Text(text) => open.iter_mut().for_each(|(_, source)| *source += &text),
            Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

pub fn read_json(source: &str) -> Result<Value, String> {
    let repaired = |_| jsonc_parser::parse_to_serde_value::<Value>(source, &CERTAIN_REPAIRS);
    serde_json::from_str(source).or_else(repaired).map_err(|error| error.to_string())
}

/// Parses a block's calls. Returns `None` if the block is ordinary JSON that is part of the answer.
fn entries(source: &str, offer: &Offer) -> Option<Result<Vec<Value>, Violation>> {
    match read_json(source) {
        Ok(value) if !is_call_shaped(&value, offer) => None,
        Ok(Value::Array(entries)) => Some(Ok(entries)),
        Ok(entry) => Some(Ok(vec![entry])),
        Err(error) => CALL_START.is_match(source).then(|| Err(Violation::BrokenJson(error))),
    }
}

fn is_call_shaped(value: &Value, offer: &Offer) -> bool {
    let is_call = |entry: &Value| {
        entry["tool"].as_str().is_some_and(|name| {
            entry.get("arguments").is_some() || name == FINAL || offer.tool(name).is_some()
        })
    };
    value.as_array().map_or_else(|| is_call(value), |entries| entries.iter().any(is_call))
}
