//! Parses a reply and checks it against the contract.

use serde_json::{Value, json};

use crate::call_forms::{self, CallBlock};
use crate::fences::{Fence, fences};
use crate::{
    Block, Call, Choice, FINAL, Message, Offer, Violation, arguments, backslashes, format, merge,
    raw_text, refusals,
};

const MAX_REMARK_BYTES: usize = 400;

pub struct Context<'a> {
    pub offer: &'a Offer,
    pub system: &'a str,
    pub history: &'a [Block<'a>],
    /// Whether the site reports that ChatGPT ran its own code for this reply.
    pub used_sandbox: bool,
    /// The kind of each violation that has been corrected since the prompt.
    pub corrected: &'a [String],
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
    let mut reply = reply.trim_start();
    let mut fences = fences(reply);
    let closing = take_closing_block(&mut reply, &mut fences, offer);
    let Some(CallBlock { range, source, entries }) = find_call_block(reply, &fences, context)?
    else {
        return answer(reply.to_owned(), false, context);
    };
    let mut entries = entries?;
    let results = context.history.iter().filter(|block| matches!(block, Block::Result { .. }));
    // The closing block is the same in every answer, so finding it in a result proves nothing.
    let requests: Vec<_> = entries.iter().filter(|entry| !is_bare_final(entry)).collect();
    if refusals::is_echo(&requests, &results.map(Block::text).collect::<Vec<_>>()) {
        return Err(Violation::Echo);
    }
    if let Some(text) = backslashes::find_unescaped(&source) {
        return Err(Violation::UnescapedBackslash(solweb_core::text::short(text, 80)));
    }
    let prose = reply[..range.start].trim();
    let mut after = reply[range.end..].trim();
    let blocks = &fences[fences.partition_point(|fence| fence.range.start < range.end)..];
    let may_close = offer.answers_with_calls && entries.len() > 1;
    let closing = entries.pop_if(|entry| may_close && is_final(entry, offer)).or(closing);
    let has_final = entries.iter().any(|entry| is_final(entry, offer));
    let takes_blocks = if has_final {
        offer.format.is_none() && entries.iter().any(raw_text::has_reference)
    } else {
        // A tool may really take an object such as `{"block": 1}`.
        let lacks_block =
            |entry: &Value| raw_text::has_reference(entry) && call(entry, offer).is_err();
        !blocks.is_empty() || entries.iter().any(lacks_block)
    };
    if takes_blocks {
        raw_text::resolve(&mut entries, reply, range.end, blocks)?;
        after = reply[blocks.last().map_or(range.end, |last| last.range.end)..].trim();
    }
    if has_final {
        let [entry] = &entries[..] else { return Err(Violation::BadFinal) };
        return answer(final_text(prose, entry, after, offer)?, true, context);
    }
    let mut calls = entries.iter().map(|it| call(it, offer)).collect::<Result<Vec<_>, _>>()?;
    if let Some(entry) = closing {
        // The calls say what was done, so an answer with no words is not worth a correction.
        let text = final_text(prose, &entry, after, offer).unwrap_or_else(|_| prose.into());
        calls.push(Call { name: FINAL.into(), arguments: json!({"text": text}) });
    }
    match &offer.choice {
        Choice::None | Choice::Summary => Err(Violation::CallForbidden),
        Choice::Named(name) if calls.iter().any(|call| call.name != *name) => {
            Err(Violation::CallRequired(name.clone()))
        }
        Choice::Among { names, .. } if calls.iter().any(|call| !names.contains(&call.name)) => {
            Err(Violation::ToolNotAllowed(names.join(", ")))
        }
        _ if offer.one_at_a_time && calls.len() > 1 => Err(Violation::SeveralCalls),
        _ => Ok(Message { content: prose.to_owned(), calls }),
    }
}

/// Cuts a final block off the end of a reply that also has calls, where that is allowed, and returns
/// its entry.
fn take_closing_block(reply: &mut &str, fences: &mut Vec<Fence>, offer: &Offer) -> Option<Value> {
    let entries_of = |fence: &Fence| call_forms::contract_form(fence, offer)?.entries.ok();
    let (last, earlier) = fences.split_last().filter(|_| offer.answers_with_calls)?;
    let [entry] = <[Value; 1]>::try_from(entries_of(last)?).ok()?;
    let has_calls = earlier.iter().find_map(entries_of)?.iter().all(|it| !is_final(it, offer));
    if !has_calls || !is_final(&entry, offer) || !reply[last.range.end..].trim().is_empty() {
        return None;
    }
    *reply = &reply[..last.range.start];
    fences.pop();
    Some(entry)
}

/// Returns the reply's request, or `None` if it has nothing that was meant as one.
fn find_call_block(
    reply: &str,
    fences: &[Fence],
    context: &Context,
) -> Result<Option<CallBlock>, Violation> {
    let mut blocks =
        fences.iter().filter_map(|fence| call_forms::contract_form(fence, context.offer));
    let first = blocks.next();
    // A summary quotes the conversation's calls. Only a reply that is little else is a call.
    if context.offer.choice == Choice::Summary {
        let is_whole_reply = |block: &CallBlock| reply.len() - block.range.len() < MAX_REMARK_BYTES;
        return Ok(first.filter(is_whole_reply));
    }
    if let Some(first) = first {
        // A raw block may hold anything, even a call.
        let has_raw_blocks = first.entries.iter().flatten().any(raw_text::has_reference);
        return if has_raw_blocks || blocks.next().is_none() {
            Ok(Some(first))
        } else {
            Err(Violation::SeveralBlocks)
        };
    }
    let mut others = call_forms::other_forms(reply, fences, context.offer);
    let Some(last) = others.pop() else {
        let Some(last) = call_forms::at_the_end(reply, context.offer) else { return Ok(None) };
        let is_answer = last.entries.iter().flatten().all(|entry| is_final(entry, context.offer));
        return if is_answer { Ok(Some(last)) } else { Err(Violation::Unfenced) };
    };
    let is_last = reply[last.range.end..].trim().is_empty();
    let is_answer = last.entries.iter().flatten().any(|entry| is_final(entry, context.offer));
    let is_indented = reply[last.range.clone()].starts_with("    ");
    let is_certain = others.is_empty()
        && !is_indented
        && !refusals::announces_example(&reply[..last.range.start]);
    if is_last && (is_answer || is_certain) { Ok(Some(last)) } else { Err(Violation::Unfenced) }
}

/// Joins the parts that an answer may have: prose before the block, its `text`, and prose after it.
fn final_text(
    before: &str,
    entry: &Value,
    after: &str,
    offer: &Offer,
) -> Result<String, Violation> {
    let text = entry.get("text").or(entry["arguments"].get("text"));
    let whole = match text {
        Some(Value::String(text)) if offer.format.is_some() => text.clone(),
        Some(value) if offer.format.is_some() => value.to_string(),
        Some(Value::String(text)) if text.trim().is_empty() => merge(before, after),
        Some(Value::String(text)) if text.contains(before) => merge(text.trim_start(), after),
        Some(Value::String(text)) => merge(&merge(before, text), after),
        Some(Value::Null) | None if is_bare_final(entry) => merge(before, after),
        _ => return Err(Violation::BadFinal),
    };
    if whole.trim().is_empty() { Err(Violation::BadFinal) } else { Ok(whole) }
}

/// Returns whether an entry is a final block that carries no part of the answer.
fn is_bare_final(entry: &Value) -> bool {
    let is_bare = |(name, value): (&String, &Value)| {
        name == "tool" || value.is_null() || value.as_object().is_some_and(|it| it.is_empty())
    };
    entry["tool"] == FINAL && entry.as_object().is_some_and(|fields| fields.iter().all(is_bare))
}

fn answer(content: String, in_block: bool, context: &Context) -> Result<Message, Violation> {
    let said: Vec<_> = context.history.iter().map(Block::text).chain([context.system]).collect();
    // These text checks can misfire, so believe a model that repeats its answer in the contract's
    // format after a correction.
    let insists = !context.corrected.is_empty() && in_block;
    match &context.offer.choice {
        Choice::Required => Err(Violation::CallRequired("a tool".into())),
        Choice::Named(name) => Err(Violation::CallRequired(name.clone())),
        Choice::Among { names, is_required: true } => {
            Err(Violation::CallRequired(names.join(" or ")))
        }
        Choice::None | Choice::Summary => Ok(Message { content, calls: Vec::new() }),
        _ if context.used_sandbox => Err(Violation::Sandbox),
        _ if !insists && refusals::names_sandbox(&content, &said) => Err(Violation::Sandbox),
        _ if !insists && refusals::denies_tools(&content) => Err(Violation::Denial),
        Choice::Auto | Choice::Among { .. } => Ok(Message { content, calls: Vec::new() }),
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
