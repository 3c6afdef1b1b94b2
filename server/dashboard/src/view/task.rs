//! Renders one task, with what can be done to it.

use maud::{Markup, html};
use serde_json::json;
use solweb_api::operations::{Host, swarm};
use solweb_api::words;
use solweb_board::events::{self, Event};
use solweb_board::tasks::editing::{Cancel, Retry};
use solweb_board::tasks::steering::Say;
use solweb_board::tasks::{Block, Status, Task, reading};
use solweb_core::text::digest;
use solweb_core::{Operation, Result, TaskId};

use super::forms::{Action, text_field};
use super::{dialog_header, facts, inbox, time, transcript};
use crate::actions::{changes, task_state};
use crate::location::item_link;

const EVENTS: u32 = 100;

pub async fn details(host: &Host, id: &TaskId, is_whole: bool) -> Result<Markup> {
    let task = host.run(reading::Get { task_id: id.clone() }).await?;
    let (history, has_earlier) = history(host, id, is_whole).await?;
    let job = transcript::of_job(host, &format!("task/{id}").into(), is_whole).await.ok();
    let published = if job.is_some() && task.status == Status::Done {
        changes(host, None, Some(id)).await.ok()
    } else {
        None
    };
    let undo = match published.filter(|it| !it.files.is_empty()) {
        Some(it) => Some((it.revision, host.swarm.dependents(vec![id.clone()]).await?)),
        None => None,
    };
    let say = Action {
        name: Say::NAME,
        label: "Say",
        target: json!({"task_id": id}),
        fields: text_field("text", "Tell its worker something", true),
        ..Action::default()
    };
    Ok(html! {
        (dialog_header("details-heading", &task.spec.title))
        (actions(&task, job.is_some(), undo))
        p.dotted.(task.status) { strong { (task.status) } " " bdi.id { (task.id) } }
        div #requests data-steady {
            @match &task.blocked {
                Some(Block { interrupt_id: Some(id), reason, options, .. }) => div.request id={ "answer-" (id) } { p.text { (reason) } (inbox::answer(id, options)) },
                Some(Block { reason, kind, .. }) => div.request id={ "resolve-" (digest(reason)) } { p.text { "(" (kind) ") " (reason) } (inbox::resolve(id, reason)) },
                None => {}
            }
        }
        @if let Some(detail) = words::status_detail(&task).filter(|_| task.blocked.is_none()) { p.text { (detail) } }
        @if job.is_some() && !task.status.has_ended() { div #say { (say) } }
        @if !task.spec.description.is_empty() { p.text { (task.spec.description) } }
        (facts(&words::facts(&task)))
        @if let Some(job) = job { div #job { (job) } }
        h3 { "History" }
        @if has_earlier { p { a #whole-history href={ (item_link("task", id)) "&whole=true" } { "Show the earlier events" } } }
        ol.history #history { @for event in &history { li { (time(&event.at, "clock")) span.text { (words::event(event)) } } } }
    })
}

/// Renders every action in its own fixed place. `undo` has the revision that can be undone, and
/// the tasks that depend on it.
fn actions(task: &Task, has_job: bool, undo: Option<(String, Vec<TaskId>)>) -> Markup {
    let action = |name, label, class, is_possible: bool| Action {
        name,
        label,
        class,
        target: json!({"task_id": task.id}),
        seen: Some(task_state(task)),
        is_disabled: !is_possible,
        ..Action::default()
    };
    let worker = task.worker.as_deref().unwrap_or("A worker");
    let interrupts = (task.status == Status::Claimed)
        .then(|| format!("{worker} is working on this task. Cancel it, and end that work?"));
    let (published, dependents) = undo.unzip();
    let remark = words::dependents(&dependents.unwrap_or_default());
    let undo = format!(
        "Take this task's change out of your files? {}",
        remark.as_deref().unwrap_or("Later edits are kept.")
    );
    html! {
        div.row.actions {
            button #edit-task type="button" data-task=(task.id) disabled[matches!(task.status, Status::Claimed | Status::Done)] { "Edit" }
            (action(Retry::NAME, "Retry", "", matches!(task.status, Status::Failed | Status::Cancelled)))
            (Action { confirm: interrupts, ..action(Cancel::NAME, "Cancel task", "danger", !matches!(task.status, Status::Done | Status::Cancelled)) })
            @if has_job {
                (Action { confirm: Some(undo), seen: published.clone(), ..action(swarm::Undo::NAME, "Undo its change", "danger", published.is_some()) })
            }
        }
    }
}

/// Returns the task's latest events, or all of them, and whether there are earlier ones.
async fn history(host: &Host, id: &TaskId, is_whole: bool) -> Result<(Vec<Event>, bool)> {
    let of_task = || events::List { task_id: Some(id.clone()), ..Default::default() };
    if !is_whole {
        let latest =
            host.run(events::List { latest: true, limit: Some(EVENTS), ..of_task() }).await?.events;
        let first = host.run(events::List { limit: Some(1), ..of_task() }).await?.events;
        let has_earlier = first.first().map(|it| it.cursor) != latest.first().map(|it| it.cursor);
        return Ok((latest, has_earlier));
    }
    let (mut all, mut after) = (Vec::new(), None);
    loop {
        let page = host.run(events::List { after, limit: Some(1_000), ..of_task() }).await?;
        all.extend(page.events);
        if !page.more {
            return Ok((all, false));
        }
        after = Some(page.cursor);
    }
}
