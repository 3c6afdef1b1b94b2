//! The few things that a signed-in page may do. An action on something that can change names the state
//! that the owner saw, and is refused in any other.

use std::path::PathBuf;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use solweb_api::operations::{Host, checks, swarm, table, turns};
use solweb_board::interrupts::Resume;
use solweb_board::tasks::editing::{Cancel, Create, Resolve, Retry, Update};
use solweb_board::tasks::steering::Say;
use solweb_board::tasks::{Task, reading};
use solweb_core::text::digest;
use solweb_core::{Code, Error, Operation, Result, TaskId, WorkflowId, require};
use solweb_review::Workflow;
use solweb_review::requests::convergence::ResumeConvergence;
use solweb_review::requests::conversations::{ReanchorConversation, ReconcileConversation};
use solweb_review::requests::workflows::{AbandonWorkflow, CancelWorkflow, WorkflowStatus};
use solweb_swarm::{Run, RunConfig};

use crate::Dashboard;

pub const RESUME_RUN: &str = "resume_run";
pub const RESUME_REVIEW: &str = "resume_review";
/// The browser's clock and the host's may differ, as they do across WSL.
const MAX_SKEW: SignedDuration = SignedDuration::from_secs(60);

#[derive(Deserialize)]
pub struct Conditions {
    /// The state that was shown, from one of this module's functions.
    seen: Option<String>,
    /// When this form was first submitted, if no answer came then.
    first_tried: Option<Timestamp>,
}

/// The fields of an input that say what it acts on.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    task_id: Option<TaskId>,
    workflow_id: Option<WorkflowId>,
    workspace: Option<PathBuf>,
    title: String,
    project: Option<PathBuf>,
    max_messages: Option<u32>,
    /// The last prompt of someone else's that the owner accepts.
    observed_head: Option<String>,
    successor: Option<String>,
    max_cycles: Option<u32>,
}

pub fn task_state(task: &Task) -> String {
    block_state(&task.status.to_string(), task.blocked.as_ref().map_or("", |block| &block.reason))
}

pub fn block_state(status: &str, reason: &str) -> String {
    format!("{status} {}", &digest(reason)[..12])
}

pub fn spec_state(task: &Task) -> String {
    digest(json!(task.spec).to_string())
}

pub fn run_state(run: &Run) -> String {
    format!("{} {}", run.id, solweb_api::words::run_state(run))
}

pub fn workflow_state(workflow: &Workflow) -> String {
    let code = workflow.error.as_ref().map_or("", |error| error.code.name());
    // A workflow can stop again for the same reason, but a running one may be cancelled in any cycle.
    let cycle = workflow.cycle.filter(|_| workflow.error.is_some());
    format!("{} {code} {}", workflow.status, cycle.unwrap_or(0))
}

pub async fn run(
    State(dashboard): State<Dashboard>,
    Path((_, name)): Path<(String, String)>,
    Query(conditions): Query<Conditions>,
    input: Bytes,
) -> Response {
    match carry_out(&dashboard, &name, conditions, input).await {
        Ok(output) => Json(output).into_response(),
        Err(error) => {
            let (field, message) = in_plain_words(&name, &error);
            (error.code.status(), Json(json!({"error": {"code": error.code.name(), "message": message, "field": field}}))).into_response()
        }
    }
}

async fn carry_out(
    dashboard: &Dashboard,
    name: &str,
    conditions: Conditions,
    input: Bytes,
) -> Result<Value> {
    let host = &dashboard.host;
    // The operation itself says what is wrong with its input.
    let target: Target = serde_json::from_slice(&input).unwrap_or_default();
    let state = state_of(host, name, &target).await?;
    require!(
        state.is_none() || state == conditions.seen,
        Conflict,
        "This has changed since it was shown, so nothing was done. Look again."
    );
    require!(
        target.project.as_ref().is_none_or(|it| it.is_absolute() && it.is_dir()),
        InvalidRequest,
        "Give the whole path of a project's folder that exists."
    );
    match name {
        checks::CheckPage::NAME => {
            drop(dashboard.page_check.send_replace(Some(host.run(checks::CheckPage {}).await)))
        }
        RESUME_RUN => {
            let config = last_run(host, &target).await?.config;
            let max_messages = target.max_messages.unwrap_or(config.max_messages);
            host.swarm.start(RunConfig { max_messages, ..config }).await?;
        }
        RESUME_REVIEW => resume_review(host, target).await?,
        Create::NAME
            if let Some(task) = made_since(host, &target.title, conditions.first_tried).await? =>
        {
            return Ok(json!(task));
        }
        _ => return (table::find(name)?.run)(host.clone(), input).await,
    }
    Ok(json!({}))
}

/// Returns the present state of what an action is for, or `None` if its input already names one.
/// Fails for anything that the dashboard may not do.
async fn state_of(host: &Host, name: &str, target: &Target) -> Result<Option<String>> {
    let task = || host.run(reading::Get { task_id: target.task_id.clone().unwrap_or_default() });
    Ok(Some(match name {
        Cancel::NAME | Retry::NAME | Resolve::NAME => task_state(&task().await?),
        Update::NAME => spec_state(&task().await?),
        swarm::Stop::NAME | RESUME_RUN => run_state(&last_run(host, target).await?),
        swarm::Undo::NAME => {
            changes(host, target.workspace.as_deref(), target.task_id.as_ref()).await?.revision
        }
        CancelWorkflow::NAME | AbandonWorkflow::NAME | RESUME_REVIEW => {
            workflow_state(&workflow(host, target).await?)
        }
        Create::NAME
        | Resume::NAME
        | Say::NAME
        | turns::Cancel::NAME
        | turns::Reconcile::NAME
        | turns::Abandon::NAME
        | ReconcileConversation::NAME
        | checks::CheckPage::NAME => return Ok(None),
        _ => return Err(Code::NotFound.because("The dashboard cannot do that.")),
    }))
}

/// Returns the files and the revision of what an undo would take back, with next to none of its diff.
pub async fn changes(
    host: &Host,
    workspace: Option<&std::path::Path>,
    task: Option<&TaskId>,
) -> Result<<swarm::Diff as Operation>::Output> {
    host.swarm.diff(workspace, task, 1).await
}

async fn last_run(host: &Host, target: &Target) -> Result<Run> {
    let run = host.swarm.status(target.workspace.as_deref(), None).await?.run;
    run.ok_or_else(|| Code::NotFound.because("That project has no run."))
}

async fn workflow(host: &Host, target: &Target) -> Result<Workflow> {
    host.run(WorkflowStatus { workflow_id: target.workflow_id.clone(), operation_id: None }).await
}

async fn resume_review(host: &Host, target: Target) -> Result<()> {
    let Workflow { workflow_id, binding, kind, .. } = workflow(host, &target).await?;
    let Target { observed_head, successor, max_cycles, .. } = target;
    if observed_head.is_some() {
        host.run(ReanchorConversation { binding, observed_head }).await?;
    }
    if matches!(kind, solweb_review::Kind::Exchange | solweb_review::Kind::Adoption) {
        return host.review.resume_paused(&workflow_id);
    }
    let resume = ResumeConvergence {
        workflow_id,
        successor,
        max_cycles,
        wait_seconds: Some(0.0),
        ..Default::default()
    };
    host.run(resume).await.map(drop)
}

/// Returns the task that an earlier submission of the same form has made, if its answer was lost.
async fn made_since(
    host: &Host,
    title: &str,
    first_tried: Option<Timestamp>,
) -> Result<Option<Task>> {
    let Some(since) = first_tried.and_then(|at| at.checked_sub(MAX_SKEW).ok()) else {
        return Ok(None);
    };
    let list =
        reading::List { search: Some(title.into()), newest_first: true, ..Default::default() };
    let mut tasks = host.run(list).await?.tasks.into_iter();
    Ok(tasks.find(|task| task.spec.title == title && task.created_at >= since))
}

/// Returns the form's field that an error is about, and its message without the API's names.
fn in_plain_words(action: &str, error: &Error) -> (Option<&'static str>, String) {
    let message = error.message.as_str();
    let has = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let field = match action {
        Create::NAME | Update::NAME if has(&["depend", "cycle"]) => Some("depends_on"),
        Create::NAME | Update::NAME => {
            ["title", "priority", "capabilities", "role", "reads", "writes", "project"]
                .into_iter()
                .find(|field| has(&[field]))
        }
        RESUME_RUN => has(&["messages"]).then_some("max_messages"),
        _ => None,
    };
    let message = match message.split_once("depends_on names ") {
        Some((_, rest)) => {
            format!("There is no task {} any more.", rest.split(", but").next().unwrap_or_default())
        }
        None if field == Some("priority") => "Give a whole number, such as 0 or 5.".into(),
        None if action == Resume::NAME && error.code == Code::NotFound => {
            "This question has been answered or withdrawn.".into()
        }
        None => message.split_once(" is wrong: ").map_or(message, |(_, why)| why).into(),
    };
    (field, message)
}
