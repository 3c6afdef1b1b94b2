//! Describes tasks, events and status as text, for both the terminal and the dashboard.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;
use solweb_board::events::{Event, EventKind};
use solweb_board::tasks::{Status, Task};
use solweb_core::text::some_of;
use solweb_core::{Code, TaskId};
use solweb_review::{Kind, Workflow};
use solweb_swarm::{Run, RunState};
use solweb_wire::Cause;

use crate::operations::checks::{HostStatus, WaitingBrowser};
use crate::operations::turns::Turn;

/// Returns the most useful detail to show next to a task's status.
pub fn status_detail(task: &Task) -> Option<String> {
    let worker = task.worker.as_ref().map(|worker| format!("By {worker}."));
    match task.status {
        Status::Waiting => Some(task.waiting.as_ref()?.message.clone()),
        Status::Claimed | Status::Done => worker,
        Status::Blocked => task.blocked.as_ref().map(|it| format!("({}) {}", it.kind, it.reason)),
        Status::Ready => task.error.as_ref().map(|error| format!("Last time: {error}")),
        Status::Failed | Status::Cancelled => task.error.clone(),
    }
}

/// Returns the task's non-empty fields as (label, value) pairs.
pub fn facts(task: &Task) -> Vec<(&'static str, String)> {
    let spec = &task.spec;
    let json = |value: &Value| if value.is_null() { String::new() } else { text(value, true) };
    let answers =
        task.answers.iter().map(|it| format!("{} → {}", it.question, text(&it.answer, false)));
    let mut facts = vec![
        ("Project", spec.project.as_ref().map(|it| it.display().to_string()).unwrap_or_default()),
        ("Criteria", spec.acceptance_criteria.join("\n")),
        ("Verify", spec.verify.clone().unwrap_or_default()),
        ("Review", if spec.review { "required" } else { "" }.into()),
        ("Priority", if spec.priority == 0 { String::new() } else { spec.priority.to_string() }),
        ("Role", spec.role.clone().unwrap_or_default()),
        ("Needs", spec.capabilities.join(", ")),
        ("Depends on", spec.depends_on.join(", ")),
        ("Reads", spec.reads.join(", ")),
        ("Writes", spec.writes.join(", ")),
        ("Attempts", format!("{} of {}", task.attempts, spec.max_attempts)),
        ("Lease until", task.lease_expires_at.map(|at| at.to_string()).unwrap_or_default()),
        ("Superstep", task.superstep_id.clone().unwrap_or_default()),
        ("Fan-out", task.fanout_id.clone().unwrap_or_default()),
        ("Answers", answers.collect::<Vec<_>>().join("\n")),
        ("Payload", json(&spec.payload)),
        ("Result", json(&task.result)),
    ];
    facts.retain(|(_, value)| !value.is_empty());
    facts
}

pub fn event(Event { kind, data, .. }: &Event) -> String {
    let field =
        |name| data.get(name).filter(|it| !it.is_null() && *it != "").map(|it| text(it, false));
    let (what, detail) = match kind {
        EventKind::InterruptCreated => ("asked".into(), field("reason")),
        EventKind::InterruptResumed => ("answered".into(), field("answer")),
        EventKind::Finding if field("text").is_some() => ("finding".into(), field("text")),
        EventKind::TaskTold => ("told".into(), field("text")),
        EventKind::TaskReleased => ("handed back".into(), field("reason")),
        kind => match kind.to_string().strip_prefix("task.") {
            Some(verb) => (verb.replace('_', " "), field("reason").or(field("answer"))),
            None => return format!("{kind}: {}", text(data, false)),
        },
    };
    let worker = field("worker").map(|worker| format!(" ({worker})")).unwrap_or_default();
    format!("{what}{worker}{}", detail.map(|detail| format!(": {detail}")).unwrap_or_default())
}

/// Returns the workflow's non-empty fields as (label, value) pairs, except for its status, error
/// and reply.
pub fn workflow_facts(workflow: &Workflow) -> Vec<(&'static str, String)> {
    let chat = workflow.conversation.as_ref();
    let facts = [
        ("Kind", Some(workflow.kind.to_string())),
        ("Binding", Some(workflow.binding.clone())),
        ("Chat", chat.and_then(|it| it.url.clone())),
        ("Size", chat.map(|it| format!("{} sent, {} tokens", it.messages, it.tokens))),
        ("Doing", workflow.phase.clone()),
        ("Cycles", workflow.cycle.map(|cycle| cycle.to_string())),
        ("Model", workflow.model.clone()),
        ("Effort", workflow.effort.map(|effort| effort.to_string())),
        ("Redacted", (workflow.redactions > 0).then(|| workflow.redactions.to_string())),
    ];
    let alerts = workflow.alerts.iter().map(|alert| ("Alert", alert.clone()));
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(alerts).collect()
}

/// Says how many messages a run has spent, and of what budget.
pub fn messages(run: &Run) -> String {
    let (spent, most) = (run.messages - run.earlier_messages, run.config.max_messages);
    match run.earlier_messages {
        0 => format!("{spent} of {most} messages"),
        _ => format!("{} messages in all, {spent} of {most} since it was resumed", run.messages),
    }
}

/// Warns of the tasks that an undo leaves without what they depended on, if there are any.
pub fn dependents(ids: &[TaskId]) -> Option<String> {
    let names = some_of(ids.iter().map(|id| &**id));
    (!ids.is_empty()).then(|| {
        format!("The changes of the tasks that depend on it stay, and may no longer work: {names}.")
    })
}

/// Returns the id of the task that a job carries out. A sidecar or an orchestrator has none.
pub fn job_task(job: &str) -> Option<&str> {
    job.strip_prefix("task/")
}

/// Names a job by its task, or else by its key.
pub fn job_name(job: &str) -> &str {
    job_task(job).unwrap_or(job)
}

/// Names a turn's state. One that was cancelled has not failed.
pub fn turn_state(turn: &Turn) -> String {
    match turn.error.as_ref().map(|error| error.code) {
        Some(Code::Turn(Cause::Cancelled)) => "cancelled".into(),
        Some(Code::Turn(Cause::Abandoned)) => "abandoned".into(),
        _ => turn.state.to_string(),
    }
}

/// Names a workflow's status. A review that has been read has not thereby passed.
pub fn workflow_status(workflow: &Workflow) -> String {
    match (workflow.status, workflow.blockers) {
        (solweb_review::Status::Completed, 0) if workflow.kind == Kind::Candidate => {
            "not settled".into()
        }
        (solweb_review::Status::Completed, 1) => "1 blocker".into(),
        (solweb_review::Status::Completed, count @ 2..) => format!("{count} blockers"),
        (status, _) => status.to_string(),
    }
}

pub fn run_state(run: &Run) -> &'static str {
    match run.state {
        RunState::Running => "running",
        RunState::Done => "done",
        RunState::Stuck => "stuck",
        RunState::Spent => "out of messages",
        RunState::Stopped => "stopped",
    }
}

fn text(value: &Value, is_indented: bool) -> String {
    match value {
        Value::String(text) => text.clone(),
        value if is_indented => format!("{value:#}"),
        value => value.to_string(),
    }
}

/// Returns the problems that block or degrade work, as (label, message) pairs.
pub fn warnings(status: &HostStatus) -> Vec<(&'static str, String)> {
    let mut warnings = Vec::new();
    if status.paused_by_owner {
        warnings.push(("Paused", "Pause is on in the extension's popup.".into()));
    }
    warnings.extend(status.pauses.iter().map(|pause| ("Paused", pause.trouble.message.clone())));
    for WaitingBrowser { id, name } in &status.waiting_browsers {
        let advice =
            format!("To move there, with every history, run `solweb accept-browser {id}`.");
        warnings
            .push(("Waiting", format!("{name} (profile {id}) has the extension too. {advice}")));
    }
    for (effort, model) in &status.lesser_models {
        warnings.push(("Model", format!("The effort {effort} is being answered by {model}.")));
    }
    if !status.fallbacks.is_empty() {
        let parts: Vec<_> =
            status.fallbacks.keys().filter_map(|key| key.rsplit('.').next()).collect();
        let advice = "Run `solweb doctor --mend` to keep what was found.";
        warnings.push((
            "Page",
            format!(
                "chatgpt.com has changed. These run on a fallback: {}. {advice}",
                parts.join(", ")
            ),
        ));
    }
    if let Some(error) = &status.profile_error {
        warnings.push((
            "Page",
            format!("The last change to page.toml is not in use: {}", error.trim_end()),
        ));
    }
    for id in &status.unknown_turns {
        warnings.push((
            "Unknown",
            format!("Turn {id} may have been sent. See `solweb turns show {id}`."),
        ));
    }
    warnings
}

pub fn local(time: &str) -> String {
    let local = |time: Timestamp| time.to_zoned(TimeZone::system()).strftime("%F %T").to_string();
    time.parse().map_or_else(|_| time.into(), local)
}

/// Puts each of the UTC times in a message into the local zone.
pub fn with_local_times(message: &str) -> String {
    let convert = |word: &str| {
        let time = word.trim_end_matches(['.', ',', ';']);
        let is_time = time.ends_with('Z') && time.parse::<Timestamp>().is_ok();
        if is_time { local(time) + &word[time.len()..] } else { word.into() }
    };
    message.split(' ').map(convert).collect::<Vec<_>>().join(" ")
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

pub fn span(seconds: f64) -> String {
    if seconds < 120.0 { format!("{seconds:.1} s") } else { format!("{:.0} min", seconds / 60.0) }
}
