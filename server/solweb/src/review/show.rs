//! The reviewer, for a person at a terminal.

use std::io::IsTerminal;

use solweb_review::requests::conversations::Verification;
use solweb_review::requests::workflows::Workflows;
use solweb_review::{Conversation, Kind, ModelPolicy, Preview, Status, Workflow};

use crate::show::{field, local, plain};
use crate::words::{self, short};

pub fn reply(workflow: &Workflow) {
    if let Some(text) = &workflow.text {
        println!("{}", if std::io::stdout().is_terminal() { plain(text) } else { text.clone() });
    }
    workflow.alerts.iter().for_each(|alert| eprintln!("{}", plain(alert)));
    if workflow.redactions > 0 {
        eprintln!("Secrets taken out before sending: {}.", workflow.redactions);
    }
    if workflow.status == Status::Settled {
        eprintln!("Settled in cycle {}.", workflow.cycle.unwrap_or(0));
    } else if workflow.conversation.as_ref().is_some_and(|it| it.rotation_advisable) {
        eprintln!("This chat is long. Go on under a new binding soon.");
    }
}

/// With the command that goes on.
pub fn trouble(
    Workflow { workflow_id: id, operation_id, binding, error, status, kind, .. }: &Workflow,
) -> String {
    let again = match kind {
        Kind::Convergence => format!("`solweb review resume {id}`"),
        _ => format!("the same command with `--id {operation_id}`"),
    };
    let advice = match (status, error.as_ref().map_or("", |error| &error.code)) {
        (Status::Unknown, _) => {
            format!("Run `solweb review reconcile {binding}`, or `solweb review abandon {id}`.")
        }
        (_, "conversation_head_changed") => {
            format!("To accept that, run `solweb review reanchor {binding}`, then {again}.")
        }
        (_, "successor_required") => {
            format!("Run `solweb review resume {id} --successor BINDING`.")
        }
        (Status::Paused, _) => format!("To go on, run {again}."),
        (Status::Stopped, _) if *kind == Kind::Convergence => {
            format!("To go on all the same, run {again}.")
        }
        _ => String::new(),
    };
    format!("{} {advice}", error.as_ref().map_or("", |error| &error.message)).trim().into()
}

pub fn workflow(workflow: &Workflow) {
    field("Workflow", &format!("{}, {}", workflow.workflow_id, workflow.status));
    words::workflow_facts(workflow).iter().for_each(|(name, value)| field(name, value));
    if workflow.error.is_some() {
        field("Error", &trouble(workflow));
    }
}

pub fn workflows(Workflows { workflows }: &Workflows) {
    if workflows.is_empty() {
        return println!("No workflows yet. See `solweb review --help`.");
    }
    println!("{:<15}  {:<19}  {:<11}  {:<9}  BINDING", "WORKFLOW", "STARTED", "KIND", "STATUS");
    for Workflow { workflow_id, created_at, kind, status, binding, .. } in workflows {
        println!(
            "{workflow_id:<15}  {}  {:<11}  {:<9}  {binding}",
            local(&created_at.to_string()),
            kind.to_string(),
            status.to_string()
        );
    }
}

pub fn conversation(conversation: &Conversation) {
    conversations(std::slice::from_ref(conversation));
}

pub fn conversations(all: &[Conversation]) {
    println!("{:<20} {:>8} {:>8}  CHAT", "BINDING", "MESSAGES", "TOKENS");
    for Conversation { binding, messages, tokens, url, rotation_advisable, .. } in all {
        let note = if *rotation_advisable { " (long)" } else { "" };
        println!(
            "{binding:<20} {messages:>8} {tokens:>8}  {}{note}",
            plain(url.as_deref().unwrap_or("none yet"))
        );
    }
}

pub fn verification(Verification { ok, is_generating, closed, last_prompt, .. }: &Verification) {
    match closed {
        _ if *ok => println!("The chat stands as solweb left it."),
        Some(why) => println!("{why}"),
        None if *is_generating => println!("A reply is being written in the chat."),
        None => println!("Someone else has added to the chat: {}", plain(&short(last_prompt, 200))),
    }
}

pub fn preview(Preview { files, tokens, redactions }: &Preview) {
    for file in files {
        println!(
            "{:>8}  {}",
            file.tokens.map_or("upload".into(), |tokens| tokens.to_string()),
            plain(&file.path)
        );
    }
    println!("{tokens:>8}  tokens in all. Secrets to take out: {redactions}.");
}

pub fn policy(ModelPolicy { policy, effort, models, drop, meter, warnings, note }: &ModelPolicy) {
    field("Policy", policy);
    field("Effort", effort.map_or("not seen yet", |effort| effort.name()));
    models.first().iter().for_each(|model| field("Model", model));
    drop.iter().chain(warnings).for_each(|text| field("Warning", text));
    meter.iter().for_each(|it| {
        field("Spent", &format!("{}: {} in 24 hours, {} in 7 days", it.model, it.day, it.week))
    });
    println!("\n{note}");
}
