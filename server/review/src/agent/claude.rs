//! Runs Claude Code in print mode. Its only shell is solweb's sandbox, so it cannot commit, push or
//! deploy.

use serde_json::{Value, json};
use solweb_workspace::Sandbox;

use super::{Agent, Event};

pub fn arguments(agent: &Agent, shell: Option<&Value>) -> Vec<String> {
    let (tools, mode) = match agent.may_write {
        true => ("Read,Glob,Grep,Edit,Write", "acceptEdits"),
        false => ("Read,Glob,Grep", "dontAsk"),
    };
    // Load only the user's settings, because the workspace's could run hooks and MCP servers.
    let fixed = [
        "--print",
        "--verbose",
        "--output-format=stream-json",
        "--setting-sources=user",
        "--strict-mcp-config",
    ];
    let mut arguments = Vec::from(fixed.map(String::from));
    arguments.extend([format!("--tools={tools}"), format!("--permission-mode={mode}")]);
    // Changes made by a command are published, so the shell requires write access.
    if let Some(shell) = shell.filter(|_| agent.may_write && Sandbox::found() != Sandbox::None) {
        arguments.push(format!("--mcp-config={}", json!({"mcpServers": {"solweb": shell}})));
        arguments.push("--allowedTools=mcp__solweb__bash".into());
    }
    arguments.extend(agent.session.as_ref().map(|id| format!("--resume={id}")));
    arguments
}

pub fn handle_message(message: &Value) -> Option<Event> {
    match message["type"].as_str()? {
        "system" if message["subtype"] == "init" => {
            Some(Event::Session(message["session_id"].as_str()?.into()))
        }
        "user" => {
            let worked =
                |block: &Value| block["type"] == "tool_result" && block["is_error"] != true;
            message["message"]["content"].as_array()?.iter().any(worked).then_some(Event::Looked)
        }
        "result" => {
            let text = message["result"]
                .as_str()
                .map_or_else(|| message["errors"].to_string(), Into::into);
            Some(Event::Ended(if message["is_error"] == true { Err(text) } else { Ok(text) }))
        }
        _ => None,
    }
}
