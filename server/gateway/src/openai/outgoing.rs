//! Writes replies and errors as Chat Completions.

use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::gateway::{Finished, Update};
use crate::ledger::ExchangeId;
use crate::usage::Usage;
use crate::{Error, iso_time};

/// ccr drops comments, and Claude Code then takes a long think for a dead stream. After so many
/// heartbeats it is sent a dot of thinking instead, which ccr passes on.
const COMMENTS_BEFORE_THINKING: u32 = 2;

pub struct Writer {
    envelope: Value,
    named_role: bool,
    /// The heartbeats so far, while the client is one that needs more than comments.
    silent_beats: Option<u32>,
}

impl Writer {
    pub fn new(exchange: ExchangeId, model: String, from_claude_code: bool) -> Self {
        let created = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let id = format!("chatcmpl-{exchange}");
        Self {
            envelope: json!({"id": id, "created": created, "model": model}),
            named_role: false,
            silent_beats: from_claude_code.then_some(0),
        }
    }

    pub fn whole(&self, finished: &Finished) -> Value {
        let mut message = message(finished, false);
        message["role"] = "assistant".into();
        self.wrap("chat.completion", json!({"message": message}), Some(finished))
    }

    /// The server-sent events for an update.
    pub fn events(&mut self, update: &Update) -> String {
        let (mut delta, finished) = match update {
            Update::Heartbeat => {
                self.silent_beats = self.silent_beats.map(|beats| beats + 1);
                if self.silent_beats <= Some(COMMENTS_BEFORE_THINKING) {
                    return ": ping\n\n".into();
                }
                (json!({"thinking": {"content": "."}}), None)
            }
            Update::Done(Err(failure)) => {
                return format!("data: {}\n\ndata: [DONE]\n\n", error(failure));
            }
            Update::Text(text) => {
                self.silent_beats = None;
                (json!({"content": text}), None)
            }
            // Usage must be on the chunk that finishes, or ccr loses it.
            Update::Done(Ok(finished)) => (message(finished, true), Some(finished)),
        };
        if !std::mem::replace(&mut self.named_role, true) {
            delta["role"] = "assistant".into();
        }
        let chunk = self.wrap("chat.completion.chunk", json!({"delta": delta}), finished);
        format!("data: {chunk}\n\n{}", if finished.is_some() { "data: [DONE]\n\n" } else { "" })
    }

    fn wrap(&self, object: &str, mut choice: Value, finished: Option<&Finished>) -> Value {
        let reason =
            |it: &Finished| if it.completion.calls.is_empty() { "stop" } else { "tool_calls" };
        choice["index"] = 0.into();
        choice["finish_reason"] = finished.map(reason).into();
        let mut body = self.envelope.clone();
        body["object"] = object.into();
        body["choices"] = json!([choice]);
        if let Some(Finished { usage: Usage { input, output }, completion, .. }) = finished {
            body["usage"] = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
            body["system_fingerprint"] = json!(completion.model);
        }
        body
    }
}

pub fn error(error: &Error) -> Value {
    let kind = match error.code.status().as_u16() {
        401 | 403 => "authentication_error",
        429 => "rate_limit_error",
        400..500 => "invalid_request_error",
        _ => "server_error",
    };
    let mut body =
        json!({"message": error.message, "type": kind, "param": null, "code": error.code.name()});
    if error.retry_after().is_some() {
        body["resume_at"] = error.resume_at.map(iso_time).into();
    }
    json!({"error": body})
}

fn message(finished: &Finished, is_delta: bool) -> Value {
    let mut message = words_and_calls(finished, is_delta);
    // The owner may have removed a picture since. Its link is still in the text.
    let pictures = finished.completion.pictures.iter().filter_map(|path| std::fs::read(path).ok());
    let images: Vec<_> = pictures
        .map(|png| format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png)))
        .map(|url| json!({"type": "image_url", "image_url": {"url": url}}))
        .collect();
    if !images.is_empty() {
        message["images"] = images.into();
    }
    message
}

fn words_and_calls(Finished { completion, given, .. }: &Finished, is_delta: bool) -> Value {
    let content = &completion.content[*given..];
    if completion.calls.is_empty() {
        return json!({"content": content});
    }
    let calls = completion.calls.iter().enumerate().map(|(index, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut call = json!({"id": call.id, "type": "function", "function": function});
        if is_delta {
            call["index"] = index.into();
        }
        call
    });
    json!({"content": (!content.is_empty()).then_some(content), "tool_calls": calls.collect::<Value>()})
}
