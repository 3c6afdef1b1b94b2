//! Renders the reviewer's workflows and bindings.

use maud::{Markup, html};
use serde_json::json;
use solweb_api::operations::Host;
use solweb_api::words::{self, workflow_status};
use solweb_core::text::short;
use solweb_core::{Code, Operation, Result, WorkflowId};
use solweb_review::requests::conversations::{ListConversations, ReconcileConversation};
use solweb_review::requests::models::GetModelPolicy;
use solweb_review::requests::workflows::{AbandonWorkflow, CancelWorkflow, ListWorkflows};
use solweb_review::{Kind, ModelPolicy, Status, Workflow};
use solweb_wire::Cause;

use super::forms::{Action, text_field};
use super::reading::{markdown, message};
use super::{chat_link, dialog_header, facts, section, table, time};
use crate::actions::{RESUME_REVIEW, workflow_state};
use crate::location::{Location, item_link};

const WORKFLOWS: usize = 200;
const PAGE: usize = 30;

pub async fn page(host: &Host, location: &Location) -> Result<Markup> {
    let from = usize::try_from(location.from.unwrap_or(0)).unwrap_or(0).min(WORKFLOWS);
    let workflows =
        host.run(ListWorkflows { limit: Some((from + PAGE + 1) as u32) }).await?.workflows;
    let conversations = host.run(ListConversations {}).await?.conversations;
    let ModelPolicy { effort, drop, warnings, .. } = host.run(GetModelPolicy {}).await?;
    let next = (workflows.len() > from + PAGE).then_some((from + PAGE) as i64);
    let body = html! {
        @for warning in drop.iter().chain(&warnings) { p.notice { (warning) } }
        @if workflows.is_empty() {
            div.panel.empty {
                h3 { "No review yet" }
                p { "Ask for one in a project's folder, or let an agent ask:" }
                pre { "solweb review ask design --diff" }
                pre { "solweb connect claude --mcp" }
            }
        } @else {
            (table(&["Asked", "Status", "Kind", "Binding", "Cycles", "Started"], html! { @for it in workflows.iter().skip(from).take(PAGE) { (row(it)) } }))
            (super::pager(location, next))
            @if next.is_none() && workflows.len() >= WORKFLOWS { p.muted { "Older ones are under " a href="conversations?search=reviewer" { "Conversations" } "." } }
        }
    };
    let bindings = html! {
        @for it in &conversations { tr {
            td.wide { bdi { (it.binding) } }
            td { (it.messages) @if it.rotation_advisable { " " span.tag { "long" } } }
            td { (it.tokens) }
            td { (chat_link(it.url.as_deref(), "Open")) }
        } }
    };
    Ok(html! {
        (section("reviews", "Reviews", html! { @if let Some(effort) = effort { span.muted { "at " (effort) " effort, unless another was asked for" } } }, body))
        @if !conversations.is_empty() { (section("bindings", "Latest bindings", html! {}, table(&["Binding", "Messages", "Tokens", "Chat"], bindings))) }
    })
}

pub fn details(host: &Host, id: &WorkflowId) -> Result<Markup> {
    let (workflow, question) = host.review.read_whole(id)?;
    let (advice, resume) = way_on(&workflow).unzip();
    let action = |name, label, class, is_possible: bool| Action {
        name,
        label,
        class,
        target: json!({"workflow_id": id}),
        seen: Some(workflow_state(&workflow)),
        is_disabled: !is_possible,
        ..Action::default()
    };
    let abandon = Action {
        target: json!({"workflow_id": id, "acknowledge": true}),
        confirm: Some(
            "The prompt may be in the chat, and its reply will never be read. Abandon it?".into(),
        ),
        ..action(AbandonWorkflow::NAME, "Abandon", "danger", workflow.status == Status::Unknown)
    };
    Ok(html! {
        (dialog_header("details-heading", workflow.title.as_deref().unwrap_or(id)))
        div.row.actions {
            (action(CancelWorkflow::NAME, "Cancel workflow", "danger", matches!(workflow.status, Status::Running | Status::Paused)))
            (abandon)
        }
        p { strong { (status(&workflow)) } " " span.id { (id) } }
        div #requests data-steady="until-sent" {
            @if let Some(error) = &workflow.error {
                div.notice.request id={ "trouble-" (workflow_state(&workflow)) } {
                    p.text { (message(&error.message)) " " code { (error.code) } }
                    @if let Some(words) = error.evidence.as_ref().and_then(|it| it["last_prompt"].as_str()) { pre.text { (words) } }
                    @if let Some(advice) = advice { p { (message(advice)) } }
                    @if let Some(Some(resume)) = resume { (resume) }
                }
            }
        }
        (facts(&words::workflow_facts(&workflow)))
        @if let Some(text) = &workflow.text { h3 { "ChatGPT's last reply" } div #reply { (markdown(text)) } }
        @if let Some(text) = &workflow.candidate { h3 { "The last candidate" } (markdown(text)) }
        @if let Some(text) = &question { h3 { "What was asked" } pre.text #prompt tabindex="0" { (text) } }
    })
}

/// Says how a workflow that has halted can go on, and returns the control for that if there is one.
fn way_on(workflow: &Workflow) -> Option<(&'static str, Option<Action<'static>>)> {
    let error = workflow.error.as_ref()?;
    let mut resume = Action {
        name: RESUME_REVIEW,
        label: "Go on",
        class: "primary",
        target: json!({"workflow_id": workflow.workflow_id}),
        seen: Some(workflow_state(workflow)),
        ..Action::default()
    };
    let has_cycles = matches!(workflow.kind, Kind::Candidate | Kind::Convergence);
    let advice = match (workflow.status, error.code) {
        (Status::Unknown, _) => {
            let (name, target) =
                (ReconcileConversation::NAME, json!({"binding": workflow.binding}));
            resume = Action {
                name,
                label: "Look for its reply",
                target,
                fields: text_field("url", "The chat's address, if you have found it", false),
                ..resume
            };
            "The prompt may have been sent. Looking for its reply sends nothing."
        }
        (Status::Paused, Code::Turn(Cause::HeadChanged)) => {
            resume.target["observed_head"] =
                error.evidence.as_ref().map(|it| it["observed_head"].clone()).unwrap_or_default();
            resume.label = "Accept that, and go on";
            "Nothing was sent. You can accept what was added to the chat, and send the prompt after it."
        }
        (Status::Paused, Code::SuccessorRequired | Code::Turn(Cause::ChatClosed)) if has_cycles => {
            resume.fields =
                text_field("successor", "A name for the next chat, with no spaces", true);
            "This chat takes no more. The review can go on in another, with a summary."
        }
        (Status::Paused, Code::Turn(Cause::ChatClosed)) => {
            return Some(("This chat takes no more. Ask again under a new binding.", None));
        }
        (Status::Paused, Code::Turn(cause)) if cause.needs_owner() => {
            "It goes on by itself once you have done that."
        }
        (Status::Paused, Code::ModelDropped) => {
            "Go on once the model is back, or accept the lesser one first with `solweb review policy --ensure --accept-drop`."
        }
        (Status::Paused, _) => "Deal with that, and then go on. Nothing is sent twice.",
        (Status::Stopped, Code::CycleLimitReached) if workflow.kind == Kind::Convergence => {
            let next = workflow.cycle.unwrap_or(0) + 1;
            resume.fields = Some(
                html! { label.check { "Up to cycle" input name="max_cycles" type="number" min=(next) value=(next) required; } },
            );
            "Each further cycle costs a message."
        }
        (Status::Stopped, _) if workflow.kind == Kind::Convergence => {
            "You can have it go on all the same. Each cycle costs a message."
        }
        _ => return None,
    };
    Some((advice, Some(resume)))
}

fn row(workflow: &Workflow) -> Markup {
    let Workflow { workflow_id: id, title, kind, binding, cycle, created_at, phase, error, .. } =
        workflow;
    html! {
        tr id=(id) {
            td.wide {
                a.text id={ "open-workflow-" (id) } href=(item_link("workflow", id)) { (title.as_deref().unwrap_or(id)) }
                @if let Some(detail) = error.as_ref().map(|it| &it.message).or(phase.as_ref()) { p.remark { (message(&short(detail, 200))) } }
            }
            td { (status(workflow)) }
            td { (kind) }
            td { bdi { (short(binding, 30)) } }
            td { @if let Some(cycle) = cycle { (cycle) } }
            td { (time(created_at, "clock")) }
        }
    }
}

fn status(workflow: &Workflow) -> Markup {
    let name = workflow_status(workflow);
    let colour = match workflow.status {
        Status::Running => "claimed",
        Status::Completed if name != workflow.status.to_string() => "blocked",
        Status::Completed | Status::Settled => "done",
        Status::Paused | Status::Stopped | Status::Unknown => "blocked",
        Status::Failed => "failed",
        Status::Cancelled | Status::Abandoned => "cancelled",
    };
    html! { span.dotted.(colour) { (name) } }
}
