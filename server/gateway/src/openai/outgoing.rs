//! Writes replies and errors as Chat Completions.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::Error;
use crate::gateway::{Finished, Update};
use crate::ledger::ExchangeId;
use crate::usage::Usage;

pub struct Writer {
    envelope: Value,
    named_role: bool,
}

impl Writer {
    pub fn new(exchange: ExchangeId, model: String) -> Self {
        let created = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let id = format!("chatcmpl-{exchange}");
        Self { envelope: json!({"id": id, "created": created, "model": model}), named_role: false }
    }

    pub fn whole(&self, finished: &Finished) -> Value {
        let mut message = message(finished, false);
        message["role"] = "assistant".into();
        self.wrap("chat.completion", json!({"message": message}), Some(finished))
    }

    /// The server-sent events for an update.
    pub fn events(&mut self, update: &Update) -> String {
        let (mut delta, finished) = match update {
            Update::Heartbeat => return ": ping\n\n".into(),
            Update::Done(Err(failure)) => {
                return format!("data: {}\n\ndata: [DONE]\n\n", error(failure));
            }
            Update::Text(text) => (json!({"content": text}), None),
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
        if let Some(Usage { input, output }) = finished.map(|finished| finished.usage) {
            body["usage"] = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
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
    json!({"error": {"message": error.message, "type": kind, "param": null, "code": error.code.name()}})
}

fn message(Finished { completion, given, .. }: &Finished, is_delta: bool) -> Value {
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
