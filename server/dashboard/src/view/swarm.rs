//! Renders a swarm's run: its state, what holds it up, its workers and its jobs.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde_json::json;
use solweb_api::operations::{Host, swarm};
use solweb_api::words::{self, job_name, job_task};
use solweb_board::tasks::reading::Get;
use solweb_core::text::short;
use solweb_core::{Operation, Result};
use solweb_swarm::{Entry, JobLine, Obstacle, Run, RunState, Status, Worker};

use super::forms::Action;
use super::reading::{markdown, message};
use super::transcript::link;
use super::{inbox, section, table, time};
use crate::actions::{RESUME_RUN, changes, run_state};
use crate::location::{Location, item_link};

const ACTIVITY: usize = 12;

/// The short title of each job's task, by the job's key.
type Titles<'a> = BTreeMap<&'a str, String>;

pub async fn page(host: &Host, location: &Location) -> Result<Markup> {
    let status = host
        .run(swarm::Status { workspace: location.project.clone(), ..Default::default() })
        .await?;
    let Some(run) = &status.run else {
        return Ok(section("swarm", "Swarm", html! {}, introduction()));
    };
    let published = if run.is_under_way() {
        None
    } else {
        changes(host, Some(&run.config.workspace), None)
            .await
            .ok()
            .filter(|it| !it.files.is_empty())
    };
    let titles = titles(host, &status.jobs).await;
    let colour = match run.state {
        RunState::Running => "claimed",
        RunState::Done => "done",
        RunState::Stopped => "waiting",
        RunState::Stuck | RunState::Spent => "blocked",
    };
    let others = html! {
        @for other in &status.other_runs {
            @let folder = other.config.workspace.display().to_string();
            a href=(location.with(&[("project", Some(folder.clone()))])) { "Also running in " bdi { (folder) } }
        }
    };
    let counts: Vec<_> = status
        .counts
        .iter()
        .filter(|it| *it.1 > 0)
        .map(|(status, count)| format!("{count} {status}"))
        .collect();
    let body = html! {
        div.panel {
            (actions(run, published.map(|it| (it.revision, it.files))))
            p.text.goal { (run.config.goal.as_deref().unwrap_or("The tasks on the board")) }
            p.muted {
                span.dotted.(colour) { (words::run_state(run)) }
                " · " (words::messages(run))
                @if !counts.is_empty() { " · " (counts.join(", ")) }
                " · " bdi { (run.config.workspace.display()) }
                @if run.config.goal.is_some() { " · " a #open-plan href=(link(&format!("orchestrator/{}", run.id))) { "orchestrator" } }
            }
            @if let Some(advice) = advice(run, &status) { p.notice #advice { (advice) } }
            div.questions #obstacles data-steady { @for it in &status.obstacles { (obstacle(it)) } }
            @if let Some(text) = run.conclusion.as_ref().filter(|_| run.state != RunState::Spent) { div #conclusion { (markdown(text)) } }
            ul.workers { @for worker in &status.workers { (card(worker, &status, &titles)) } }
        }
    };
    let jobs = html! {
        @for JobLine { job, stage, messages } in &status.jobs {
            tr id={ "job-" (job) } {
                td.wide { a id={ "open-job-" (job) } href=(link(job)) { (job_label(job, &titles)) } }
                td { (if stage == "rest" { "idle" } else { stage }) }
                td { (messages) }
            }
        }
    };
    let activity = html! {
        ol.panel.history.activity {
            @for Entry { id, job, at, text, .. } in status.activity.iter().rev().take(ACTIVITY) {
                li id={ "activity-" (id) } {
                    (time(at, "clock"))
                    span.text { a href=(link(job)) { bdi { (short(job_name(job), 40)) } } " " (short(text, 140)) }
                }
            }
        }
    };
    Ok(html! {
        (section("swarm", "Swarm", others, body))
        @if !status.jobs.is_empty() {
            div.pair {
                (section("jobs", "Latest jobs", html! {}, table(&["Job", "Stage", "Messages"], jobs)))
                (section("activity", "Latest steps", html! {}, activity))
            }
        }
    })
}

/// Renders every action in its own fixed place. `published` has the revision and the files that can be undone.
fn actions(run: &Run, published: Option<(String, Vec<String>)>) -> Markup {
    let action = |name, label, class, is_possible: bool| Action {
        name,
        label,
        class,
        target: json!({"workspace": run.config.workspace}),
        seen: Some(run_state(run)),
        is_disabled: !is_possible,
        ..Action::default()
    };
    let can_resume = !run.is_under_way() && run.state != RunState::Done;
    let budget = html! {
        label.check.budget { "Messages to allow" input name="max_messages" type="number" min="1" value=(run.config.max_messages) disabled[!can_resume]; }
    };
    let undo = action(swarm::Undo::NAME, "Undo its changes", "danger", published.is_some());
    let confirm = published.as_ref().map(|(_, files)| {
        format!(
            "Take what was last published out of {}? Later edits are kept.",
            solweb_core::text::some_of(files)
        )
    });
    html! {
        div.row.actions {
            (action(swarm::Stop::NAME, "Stop", "danger", run.is_under_way()))
            (Action { confirm, seen: published.map(|(revision, _)| revision), ..undo })
            (Action { fields: Some(budget), ..action(RESUME_RUN, "Resume", "primary", can_resume) })
        }
    }
}

/// Says why a run is not making progress, and what to do.
fn advice(run: &Run, status: &Status) -> Option<&'static str> {
    let has_obstacles = !status.obstacles.is_empty();
    Some(match run.state {
        RunState::Spent => {
            "It has spent all the messages that it was allowed, and work is left. Resume it to allow more."
        }
        RunState::Stopped => "It was stopped, and its unfinished work is kept. Resume it to go on.",
        RunState::Stuck if has_obstacles => {
            "It cannot go on because of the tasks below. Answer, edit, retry or cancel each, and then resume it."
        }
        RunState::Stuck => {
            "Work is left that none of its workers can take. Look at the waiting tasks on the board, and then resume it."
        }
        RunState::Running if !status.pauses.is_empty() => {
            "It waits for the pause above to end, and then goes on by itself."
        }
        RunState::Running if has_obstacles => {
            "The tasks below wait for you. The rest of the work goes on."
        }
        RunState::Done if status.later_tasks > 0 => {
            "Tasks have been added or retried since it ended. Run solweb swarm run in its folder to work on them."
        }
        RunState::Running | RunState::Done => return None,
    })
}

fn obstacle(Obstacle { task_id, title, why, interrupt_id, options }: &Obstacle) -> Markup {
    html! {
        article.panel.question id={ "obstacle-" (task_id) "-" (interrupt_id.as_deref().unwrap_or_default()) } {
            div {
                p.text.asked { (message(why)) }
                p.muted { a href=(item_link("task", task_id)) { "Open " bdi { (short(title, 80)) } } }
            }
            @if let Some(id) = interrupt_id { (inbox::answer(id, options)) }
        }
    }
}

fn card(Worker { name, job, .. }: &Worker, status: &Status, titles: &Titles) -> Markup {
    let line = status.jobs.iter().find(|line| Some(&line.job) == job.as_ref());
    let last = status.activity.iter().rev().find(|entry| Some(&entry.job) == job.as_ref());
    html! {
        li id={ "worker-" (name) } {
            a.card id={ "open-worker-" (name) } href=[job.as_deref().map(link)] {
                span.title.dotted.(if job.is_some() { "claimed" } else { "waiting" }) { (name) }
                @if let Some(title) = job.as_deref().and_then(|job| titles.get(job)) { bdi { (title) } }
                span.remark { (last.map_or(if job.is_some() { "Thinking" } else { "Idle" }.into(), |it| short(&it.text, 80))) }
                @if let Some(line) = line {
                    span.tags { bdi.id { (short(job_name(&line.job), 30)) } span.tag { "message " (line.messages) } }
                }
            }
        }
    }
}

async fn titles<'a>(host: &Host, jobs: &'a [JobLine]) -> Titles<'a> {
    let mut titles = Titles::new();
    for JobLine { job, .. } in jobs {
        // A task may have been pruned.
        if let Some(id) = job_task(job)
            && let Ok(task) = host.run(Get { task_id: id.into() }).await
        {
            titles.insert(job, short(&task.spec.title, 60));
        }
    }
    titles
}

fn job_label(job: &str, titles: &Titles) -> Markup {
    html! {
        @match titles.get(job) {
            Some(title) => { bdi { (title) } " " bdi.id { (short(job_name(job), 30)) } },
            None => bdi { (short(job_name(job), 60)) },
        }
    }
}

fn introduction() -> Markup {
    html! {
        div.panel.empty {
            h3 { "No run yet" }
            p { "A swarm has several ChatGPT tabs finish a job in one project. Start one in that project's folder:" }
            pre { "solweb swarm run \"add a --json flag\"" }
        }
    }
}
