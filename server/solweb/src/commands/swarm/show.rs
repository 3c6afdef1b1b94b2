//! Formats the swarm's plan, status and transcripts for a person at a terminal.

use std::io::IsTerminal;

use solweb_api::words::{self, job_name};
use solweb_core::text::{plain, short, some_of};
use solweb_swarm::{
    CheckOutcome, Entry, EntryKind, Obstacle, Plan, RunConfig, Score, Status, Transcript,
    TriedCheck,
};
use solweb_workspace::{Changes, Sandbox};

use crate::output::field;

/// How many of a failing check's last lines the plan shows.
const CHECK_LINES: usize = 6;

pub fn plan(plan: &Plan) -> String {
    let Plan { config, open_tasks, parallel, task_messages, sidecar_messages, .. } = plan;
    let mut rows = vec![("Workspace", config.workspace.display().to_string())];
    rows.extend(config.goal.as_ref().map(|goal| ("Goal", short(goal, 200))));
    rows.extend(plan.resumes.map(|id| {
        if plan.is_running {
            ("Run", format!("Run {id} is under way already, on these terms."))
        } else {
            ("Run", format!("It goes on with run {id}."))
        }
    }));
    let others = match plan.other_tasks {
        0 => String::new(),
        count => format!(" Other projects have {count}."),
    };
    rows.push(("Tasks", format!("{open_tasks} open on the board.{others}")));
    rows.extend(plan.first_tasks.iter().map(|task| ("", short(task, 100))));
    if !plan.unowned_tasks.is_empty() {
        let names = some_of(plan.unowned_tasks.iter().map(|task| short(task, 60)));
        rows.push(("", format!("These have no project, and would become this one's: {names}.")));
    }
    let first: Vec<_> =
        plan.workers.iter().map(|(role, count)| format!("{count} {role}")).collect();
    let first = if first.is_empty() { "none".into() } else { first.join(", ") };
    rows.push(("Workers", format!("At first: {first}. {}", worker_summary(config))));
    if *parallel < config.max_workers {
        rows.push(("", format!("{parallel} replies are written at a time, as `parallel` allows.")));
    }
    for (place, role) in plan.roles.iter().enumerate() {
        let rights = match (role.can("write"), role.can("run") && config.permit.allows_any()) {
            (true, true) => "writes files, runs commands",
            (true, false) => "writes files",
            (false, true) => "runs commands",
            (false, false) => "only reads files",
        };
        rows.push((
            if place == 0 { "Roles" } else { "" },
            format!("{:<13} {:<8} {rights}", role.name, role.effort.name()),
        ));
    }
    rows.push(("Commands", config.permit.to_string()));
    rows.push((
        "",
        match (config.permit.allows_any(), plan.sandbox, config.permit.network) {
            (false, ..) => "Allow one, such as a task's check, with --allow COMMAND.",
            (_, Sandbox::None, _) => {
                "This system has NO SANDBOX: a command can do all that you can."
            }
            (.., true) => "They run in a sandbox, write only in their lane, and have the network.",
            (.., false) => "They run in a sandbox, write only in their lane, and have no network.",
        }
        .into(),
    ));
    let enclosing = plan.enclosing_project.as_ref().filter(|_| config.permit.allows_any());
    rows.extend(enclosing.map(|it| ("", format!("They can read the rest of {}.", it.display()))));
    if !plan.checks.is_empty() && plan.sandbox != Sandbox::Bubblewrap {
        rows.push(("", "Without bubblewrap, a check runs in the project itself, with the change applied for that time.".into()));
    }
    rows.extend(plan.checks.iter().flat_map(check));
    rows.extend(
        config
            .branch
            .as_ref()
            .map(|it| ("Branch", format!("Each task is also committed on {it}."))),
    );
    rows.extend(config.approve.then(|| {
        ("Approval", "You are asked before planned tasks start, and before each publish.".into())
    }));
    rows.push((
        "Messages",
        format!("At most {} in all, and {task_messages} for one task.", config.max_messages),
    ));
    rows.push(("Sidecars", match sidecar_messages {
        0 => "Off.".into(),
        most => format!("A task that is stuck may get helpers, for up to {most} of those messages. Off with --no-sidecars."),
    }));
    for (name, tasks) in [("Held up", &plan.obstacles), ("Left alone", &plan.left_alone)] {
        rows.extend(
            tasks.iter().map(|it| (name, format!("{}: {}", it.task_id, short(&it.why, 200)))),
        );
    }

    rows.iter().map(|(name, text)| plain(&format!("{name:<10} {text}\n"))).collect()
}

fn check(
    TriedCheck { command, outcome, output, remarks }: &TriedCheck,
) -> Vec<(&'static str, String)> {
    let verdict = match outcome {
        CheckOutcome::Passes => "passes now.",
        CheckOutcome::Fails => "ALREADY FAILS. A task with this check must make it pass.",
        CheckOutcome::CannotRun => "CANNOT RUN. Is its program on this terminal's PATH?",
        CheckOutcome::TooSlow => "did not end in time to be tried.",
        CheckOutcome::NotTried => "was not tried, since there are many.",
    };
    let lines: Vec<_> = output.lines().skip(1).filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(CHECK_LINES)..].iter();
    let last = last.map(|line| ("", format!("  {}", short(line, 160))));
    let remarks = remarks.iter().map(|remark| ("", remark.clone()));
    [("Check", format!("`{command}` {verdict}"))].into_iter().chain(last).chain(remarks).collect()
}

pub fn changes(Changes { diff, files, .. }: &Changes) {
    if files.is_empty() {
        println!("No file has been changed.");
    } else if std::io::stdout().is_terminal() {
        print!("{}", plain(&diff.replace("\r\n", "\n")));
    } else {
        // A patch must keep its line ends.
        print!("{diff}");
    }
}

pub fn worker_summary(config: &RunConfig) -> String {
    let targets = config.instances.iter().map(|(role, count)| format!(", {count} of them {role}"));
    format!("At most {} workers{}.", config.max_workers, targets.collect::<String>())
}

pub fn status(status: &Status) {
    let Some(run) = &status.run else {
        return println!("No swarm has been started. See `solweb swarm run --help`.");
    };
    field(
        "Run",
        &format!("{}, {}, in {}", run.id, words::run_state(run), run.config.workspace.display()),
    );
    run.config.goal.iter().for_each(|goal| field("Goal", &short(goal, 200)));
    field("Progress", &progress(status));
    if status.later_tasks > 0 {
        field("Since", &format!("{} open, for the next `solweb swarm run`", status.later_tasks));
    }
    status.pauses.iter().for_each(|pause| field("Paused", pause));
    spending(status).iter().for_each(|text| field("Messages", text));
    for worker in &status.workers {
        field(
            "Worker",
            &format!("{:<15} {}", worker.name, worker.job.as_deref().unwrap_or("idle")),
        );
    }
    status.obstacles.iter().for_each(|it| field("Held up", &obstacle(it, false)));
    for other in &status.other_runs {
        field(
            "Also",
            &format!("Run {} is under way in {}", other.id, other.config.workspace.display()),
        );
    }
    run.conclusion.iter().for_each(|text| println!("\n{}", plain(text)));
}

/// Says how many messages each job has spent, if any has.
fn spending(status: &Status) -> Option<String> {
    let jobs = status.jobs.iter().rev().filter(|line| line.messages > 0);
    let counts: Vec<_> = jobs.map(|it| format!("{} {}", job_name(&it.job), it.messages)).collect();
    (!counts.is_empty()).then(|| counts.join(", "))
}

pub fn ending(status: &Status) {
    let Some(run) = &status.run else { return };
    run.conclusion.iter().for_each(|text| println!("\n{}", plain(text)));
    println!("\nThe run is {}: {}", words::run_state(run), progress(status));
    spending(status).iter().for_each(|text| println!("Messages: {}", plain(text)));
    run.config
        .branch
        .iter()
        .for_each(|it| println!("Its changes are in your files, and are commits on {it}."));
    status.obstacles.iter().for_each(|it| println!("{}", plain(&obstacle(it, false))));
}

pub fn progress(Status { run, counts, workers, .. }: &Status) -> String {
    let tasks = counts
        .iter()
        .filter(|(_, count)| **count > 0)
        .map(|(status, count)| format!("{count} {status}"));
    let busy = workers.iter().filter(|worker| worker.job.is_some()).count();
    let parts: Vec<_> = tasks
        .chain((busy > 0).then(|| format!("{busy} at work")))
        .chain(run.iter().map(words::messages))
        .collect();
    parts.join(", ")
}

pub fn obstacle(
    Obstacle { task_id, title, why, interrupt_id, options }: &Obstacle,
    is_typed_here: bool,
) -> String {
    let task = format!("Task {task_id} ({})", short(title, 60));
    if interrupt_id.is_none() {
        return format!("{task}: {why}");
    }
    let options =
        if options.is_empty() { String::new() } else { format!(" [{}]", options.join(" / ")) };
    if is_typed_here {
        format!("{task} asks: {why}{options}\nType your answer, and press Enter.")
    } else {
        format!(
            "{task} asks: {why}{options}\nAnswer with `solweb task resolve {task_id} ANSWER`, or in `solweb open`."
        )
    }
}

pub fn activity(Entry { job, worker, text, .. }: &Entry) -> String {
    let who = if worker.is_empty() { "host" } else { worker };
    format!("{who:<14} {:<14} {}", job_name(job), short(text, 160))
}

pub fn transcript(Transcript { entries, diff, .. }: &Transcript) {
    for Entry { kind, worker, text, .. } in entries {
        match kind {
            EntryKind::Prompt => println!("\n--- To {worker} ---\n{}", plain(text)),
            EntryKind::Reply => println!("\n--- From {worker} ---\n{}\n", plain(text)),
            EntryKind::Call | EntryKind::Note => println!("* {}", plain(text)),
        }
    }
    if !diff.is_empty() {
        print!("\n{}", plain(&diff.replace("\r\n", "\n")));
    }
}

pub fn scores(episodes: &[Score], total: f64) {
    println!(
        "{:<18} {:>7} {:>7} {:>8} {:>9} {:>6}",
        "EPISODE", "TIME", "IDEAL", "WORKERS", "MESSAGES", "SCORE"
    );
    for Score { episode, seconds, ideal_seconds, most_workers, messages, broken, score } in episodes
    {
        println!(
            "{episode:<18} {seconds:>5} s {ideal_seconds:>5} s {most_workers:>8} {messages:>9} {score:>6.0}"
        );
        broken.iter().for_each(|invariant| println!("  Broken: {invariant}"));
    }
    println!("\nScore: {total:.0} of 100");
}
