//! Reads a Chat Completions request. Fields that are not named here are ignored.

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use solweb_toolcall::{Choice, Offer, Tool};

use crate::attachment::{self, Part};
use crate::request::{Call, Item, Request};
use crate::{Code, Error};

/// Claude Code lists this to keep a feature switched on. It is not a tool.
const PLACEHOLDER_TOOL: &str = "DeferredToolPlaceholder";

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Body {
    model: String,
    messages: Vec<Message>,
    tools: Option<Vec<ToolEntry>>,
    #[serde(default)]
    tool_choice: Value,
    parallel_tool_calls: Option<bool>,
    stream: Option<bool>,
    n: Option<u64>,
    #[serde(default)]
    response_format: Value,
}

#[derive(Deserialize)]
#[serde(expecting = "a message object")]
struct Message {
    role: Role,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<CallEntry>>,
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

#[derive(Deserialize)]
#[serde(expecting = "a tool object")]
struct ToolEntry {
    function: Option<Function>,
}

#[derive(Deserialize)]
#[serde(expecting = "a function object")]
struct Function {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool call object")]
struct CallEntry {
    id: String,
    function: CalledFunction,
}

#[derive(Deserialize)]
#[serde(expecting = "a function object")]
struct CalledFunction {
    name: String,
    #[serde(default)]
    arguments: String,
}

/// The request, and whether its reply is to be streamed.
pub fn parse(body: &[u8], headers: &HeaderMap) -> Result<(Request, bool), Error> {
    let body: Body = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(
        body,
    ))
    .map_err(|error| invalid(format!("The body is not a Chat Completions request: {error}.")))?;
    if body.n.is_some_and(|n| n != 1) {
        return Err(Code::Unsupported.because("`n` must be 1: each answer costs a message."));
    }
    if body.response_format["type"].as_str().is_some_and(|kind| kind != "text") {
        let message = "`response_format` is not supported. Use a tool with `tool_choice` instead.";
        return Err(Code::Unsupported.because(message));
    }
    let tools = tools(body.tools.unwrap_or_default())?;
    let choice = choice(&body.tool_choice, &tools)?;
    let offer = Offer { tools, choice, one_at_a_time: body.parallel_tool_calls == Some(false) };
    let mut request = Request::new(&body.model, headers, offer)?;
    for (index, message) in body.messages.into_iter().enumerate() {
        push(&mut request, message)
            .map_err(|error| error.code.because(format!("messages[{index}]: {error}")))?;
    }
    if request.items.is_empty() && request.system.is_empty() {
        return Err(invalid("`messages` holds no text."));
    }
    Ok((request, body.stream == Some(true)))
}

fn push(request: &mut Request, message: Message) -> Result<(), Error> {
    let parts = parts(message.content)?;
    let takes_files = matches!(message.role, Role::User | Role::Tool);
    if !takes_files && parts.iter().any(|part| matches!(part, Part::File(_))) {
        return Err(Code::Unsupported.because("Only a user's or a tool's message can have a file."));
    }
    if let Role::Tool = message.role {
        let id = message.tool_call_id.ok_or_else(|| invalid("`tool_call_id` is missing."))?;
        let unpacked = parts.into_iter().flat_map(|part| match &part {
            Part::Text(text) => {
                attachment::from_serialised_blocks(text).unwrap_or_else(|| vec![part])
            }
            Part::File(_) => vec![part],
        });
        let content = unpacked.map(|part| request.take_part(part)).collect::<Vec<_>>().join("\n");
        request.items.push(Item::Result { id, content });
        return Ok(());
    }
    for part in parts {
        let text = request.take_part(part);
        match message.role {
            Role::System | Role::Developer => request.push_system(&text),
            Role::Assistant => request.push_assistant(text),
            Role::User | Role::Tool => request.push_user(text),
        }
    }
    let calls = message.tool_calls.filter(|_| matches!(message.role, Role::Assistant));
    for CallEntry { id, function: CalledFunction { name, arguments } } in calls.unwrap_or_default()
    {
        request.items.push(Item::Call(Call { id, name, arguments }));
    }
    Ok(())
}

fn parts(content: Value) -> Result<Vec<Part>, Error> {
    match content {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => Ok(vec![Part::Text(text)]),
        Value::Array(parts) => parts.iter().map(part).collect(),
        _ => Err(invalid("`content` must be a string or a list of parts.")),
    }
}

fn part(part: &Value) -> Result<Part, Error> {
    let text_at = |path: &str| {
        let found = part.pointer(&format!("/{}", path.replace('.', "/"))).and_then(Value::as_str);
        found.ok_or_else(|| invalid(format!("A part of `content` has no `{path}`.")))
    };
    match part["type"].as_str().unwrap_or("text") {
        "text" => Ok(Part::Text(text_at("text")?.into())),
        "image_url" => {
            let url = text_at("image_url").or_else(|_| text_at("image_url.url"))?;
            attachment::from_url(url, None).map(Part::File)
        }
        "file" => match (text_at("file.file_data")?, text_at("file.filename").ok()) {
            (url, name) if url.contains(':') => attachment::from_url(url, name).map(Part::File),
            (data, name) => attachment::from_base64(data, name, None).map(Part::File),
        },
        kind => Err(Code::Unsupported
            .because(format!("A part can be text, image_url or file, not {kind:?}."))),
    }
}

fn tools(entries: Vec<ToolEntry>) -> Result<Vec<Tool>, Error> {
    let mut tools = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let Some(Function { name, description, parameters }) = entry.function else {
            let message = format!("tools[{index}]: only tools with a `function` are supported.");
            return Err(Code::Unsupported.because(message));
        };
        if name != PLACEHOLDER_TOOL {
            let schema = parameters.unwrap_or_else(|| json!({"type": "object"}));
            tools.push(Tool { name, description: description.unwrap_or_default(), schema });
        }
    }
    Ok(tools)
}

fn choice(choice: &Value, tools: &[Tool]) -> Result<Choice, Error> {
    match (choice.as_str(), choice["function"]["name"].as_str()) {
        _ if choice.is_null() => Ok(Choice::Auto),
        (Some("auto"), _) => Ok(Choice::Auto),
        (Some("none"), _) => Ok(Choice::None),
        (Some("required"), _) if !tools.is_empty() => Ok(Choice::Required),
        (_, Some(name)) if tools.iter().any(|tool| tool.name == name) => {
            Ok(Choice::Named(name.into()))
        }
        (Some("required"), _) | (_, Some(_)) => {
            Err(invalid("`tool_choice` asks for a tool that is not in `tools`."))
        }
        _ => Err(invalid("`tool_choice` must be \"auto\", \"none\", \"required\" or a function.")),
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Code::InvalidRequest.because(message)
}
