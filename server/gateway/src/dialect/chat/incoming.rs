//! Reads a Chat Completions request. Fields that are not named here are ignored.

use serde::Deserialize;
use serde_json::Value;
use solweb_toolcall::{Offer, Tool};

use crate::attachment::{self, Part};
use crate::dialect::Incoming;
use crate::dialect::reading::{
    self, PLACEHOLDER_TOOL, SEARCH_YOURSELF, invalid, text_at, unsupported,
};
use crate::request::{self, Call, Item, Request};
use crate::{Code, Error};

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Body {
    pub model: String,
    pub stream: Option<bool>,
    messages: Vec<Message>,
    tools: Option<Vec<Value>>,
    parallel_tool_calls: Option<bool>,
    n: Option<u64>,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Deserialize)]
#[serde(expecting = "a message object")]
struct Message {
    role: Role,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<Value>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

impl Body {
    pub fn request(&self, incoming: &Incoming) -> Result<Request, Error> {
        let rest = &self.rest;
        if self.n.is_some_and(|n| n != 1) {
            return Err(Code::Unsupported.because("`n` must be 1: each answer costs a message."));
        }
        reading::refuse_any(
            &["logprobs", "top_logprobs", "audio", "functions"].map(|name| (name, &rest[name])),
        )?;
        let format = &rest["response_format"];
        let mut offer = Offer {
            one_at_a_time: self.parallel_tool_calls == Some(false),
            format: reading::schema("response_format", format, &format["json_schema"]["schema"])?,
            ..Offer::default()
        };
        let tools = self.tools.as_deref().unwrap_or_default();
        // This is how ccr translates Claude Code's request for a web search.
        let is_bare =
            |tool: &Value| tool["parameters"].is_null() && reading::description(tool).is_empty();
        let is_search = matches!(tools, [only] if only["function"]["name"] == "web_search" && is_bare(&only["function"]));
        if !is_search {
            reading::each("tools", tools, |entry| {
                tool(entry).map(|tool| offer.tools.extend(tool))
            })?;
            let choice = &rest["tool_choice"];
            let name = text_at(choice, "function.name").or(text_at(choice, "custom.name")).ok();
            reading::choose(&mut offer, reading::openai_choice(choice, name.map(Into::into))?)?;
        }

        let mut request =
            Request::new(incoming.models.effort(&self.model)?, incoming.headers, offer);
        request.stop = reading::stops("stop", &rest["stop"])?;
        reading::each("messages", &self.messages, |message| push(&mut request, message))?;
        reading::require_text(&request, "messages")?;
        if is_search {
            request.push_system(SEARCH_YOURSELF);
        }
        Ok(request)
    }
}

fn push(request: &mut Request, message: &Message) -> Result<(), Error> {
    let parts = reading::parts(&message.content, part)?;
    match message.role {
        Role::System | Role::Developer => request.push(request::Role::System, parts),
        Role::User => request.push(request::Role::User, parts),
        Role::Assistant => {
            request.push(request::Role::Assistant, parts)?;
            let calls = message.tool_calls.iter().flatten();
            reading::each("tool_calls", calls, |entry| {
                call(entry).map(|call| request.items.push(Item::Call(call)))
            })
        }
        Role::Tool => {
            let id = message
                .tool_call_id
                .clone()
                .ok_or_else(|| invalid("`tool_call_id` is missing."))?;
            let unpacked = parts.into_iter().flat_map(|part| match &part {
                Part::Text(text) => {
                    attachment::from_serialised_blocks(text).unwrap_or_else(|| vec![part])
                }
                Part::File(_) => vec![part],
            });
            request.push_result(id, unpacked);
            Ok(())
        }
    }
}

fn call(entry: &Value) -> Result<Call, Error> {
    let id = text_at(entry, "id")?;
    if entry["type"] == "custom" {
        return Ok(Call::freeform(
            id,
            text_at(entry, "custom.name")?.into(),
            text_at(entry, "custom.input")?,
        ));
    }
    let arguments = text_at(entry, "function.arguments").unwrap_or_default().into();
    Ok(Call { id: id.into(), name: text_at(entry, "function.name")?.into(), arguments })
}

fn part(part: &Value) -> Result<Part, Error> {
    match part["type"].as_str().unwrap_or("text") {
        "text" => Ok(Part::Text(text_at(part, "text")?.into())),
        "image_url" => {
            let url = text_at(part, "image_url").or_else(|_| text_at(part, "image_url.url"))?;
            attachment::from_url(url, None).map(Part::File)
        }
        "file" => {
            let name = text_at(part, "file.filename").ok();
            attachment::from_file_data(text_at(part, "file.file_data")?, name).map(Part::File)
        }
        kind => Err(unsupported(format!("A part of the type {kind:?}"))),
    }
}

fn tool(entry: &Value) -> Result<Option<Tool>, Error> {
    match entry["type"].as_str().unwrap_or("function") {
        "function" => {
            let (function, name) = (&entry["function"], text_at(entry, "function.name")?);
            let schema = function.get("parameters").filter(|it| !it.is_null()).cloned();
            Ok((name != PLACEHOLDER_TOOL)
                .then(|| Tool::function(name.into(), reading::description(function), schema)))
        }
        "custom" => {
            let (custom, name) = (&entry["custom"], text_at(entry, "custom.name")?);
            Ok(Some(reading::freeform_tool(name.into(), custom, &custom["format"]["grammar"])))
        }
        kind => Err(unsupported(format!("A tool of the type {kind:?}"))),
    }
}
