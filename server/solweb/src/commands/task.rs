//! `solweb task` runs the board's operations from the terminal.

mod fields;
mod show;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};
use solweb_api::client::{Client, LONG_TIMEOUT};
use solweb_api::operations::MAX_INPUT_BYTES;
use solweb_board::tasks::leases::{self, Outcome};
use solweb_board::tasks::transfer::{Export, Import};
use solweb_board::tasks::{BlockKind, Status, editing, queue, reading};
use solweb_board::{events, interrupts};
use solweb_core::{LeaseId, TaskId};
use solweb_system::home::Home;
use solweb_workspace::roots;

use self::fields::{NewTask, TaskEdit};
use crate::output::Print;
use crate::project::Project;

pub const EXAMPLES: &str = "\
Examples:
  solweb task add \"Write the parser\" --writes src/parser
  solweb task add \"Test the parser\" --after t1 --role tester
  solweb task edit t2 --verify \"npm test\"
  solweb task list --status waiting
  solweb task export > tasks.json

`solweb call` reaches graphs, supersteps, checkpoints and the rest.";

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Put a task on the board, for the project that you are in
    Add(Box<NewTask>),
    /// Change a task that is neither claimed nor done. A list that you give replaces the old one
    Edit(Box<TaskEdit>),
    /// List the project's tasks, oldest first
    List(Filter),
    /// Print a task with its history
    Show { task: TaskId },
    /// Show what could run now, and why the rest must wait
    Plan,
    /// Take this repository's next ready task, or this one, and print its lease
    Claim {
        task: Option<TaskId>,
        /// Your name
        #[arg(long)]
        worker: String,
        /// Your role. Tasks that prefer it come first
        #[arg(long)]
        role: Option<String>,
        /// A capability that you have
        #[arg(long, value_name = "CAPABILITY", value_delimiter = ',')]
        can: Vec<String>,
        /// How long the lease lasts [default: 300]
        #[arg(long)]
        lease_seconds: Option<f64>,
        /// Take a task of any project
        #[arg(long)]
        all: bool,
    },
    /// Extend a lease
    Heartbeat { task: TaskId, lease: LeaseId },
    /// End a lease, and say how the task went
    Release {
        task: TaskId,
        lease: LeaseId,
        /// done, failed, blocked, or ready to hand it back
        #[arg(long, default_value = "done")]
        status: Outcome,
        /// The task's result
        #[arg(long, value_name = "JSON", value_parser = json_value)]
        result: Option<Value>,
        /// Why it failed or is blocked
        #[arg(long)]
        reason: Option<String>,
        /// The kind of block: verification, human or recoverable
        #[arg(long)]
        kind: Option<BlockKind>,
    },
    /// Cancel a task
    Cancel {
        task: TaskId,
        /// Why, for the task's history
        #[arg(long)]
        reason: Option<String>,
    },
    /// Make a failed or cancelled task ready again
    Retry { task: TaskId },
    /// Make a blocked task ready again, with a note or the answer to its question
    Resolve { task: TaskId, answer: Option<String> },
    /// List the questions that wait for your answer
    Inbox,
    /// Create the tasks of a JSON file, all or none
    Import {
        /// A list of tasks, or what export prints; - for stdin
        file: PathBuf,
    },
    /// Print every task as JSON
    Export,
    /// Permanently remove the ended tasks of every project, except those that others need
    Prune {
        /// Only those that ended at least this long ago
        #[arg(long, value_name = "DAYS", default_value_t = 0)]
        older_than: u16,
    },
}

const STATUSES: [&str; 7] =
    ["waiting", "ready", "claimed", "blocked", "done", "failed", "cancelled"];

#[derive(clap::Args, Default)]
struct Filter {
    /// Only those with this status
    #[arg(long, value_parser = PossibleValuesParser::new(STATUSES).try_map(|it| it.parse::<Status>()))]
    status: Option<Status>,
    /// Only those with this text in their id, title or description
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Stop after this many
    #[arg(long, short = 'n')]
    limit: Option<u32>,
    #[command(flatten)]
    project: Project,
    /// Those of every project
    #[arg(long, conflicts_with = "workspace")]
    all: bool,
}

pub fn run(home: &Home, Options { verb, json }: Options) -> Result<()> {
    let client = Client { timeout: LONG_TIMEOUT, ..Client::running(home)? };
    match verb.unwrap_or(Verb::List(Filter::default())) {
        Verb::Add(task) => client.print(&task.create()?, json, show::line).map(drop),
        Verb::Edit(edit) => client.print(&edit.update()?, json, show::line).map(drop),
        Verb::List(filter) => list(&client, filter, json),
        Verb::Show { task: task_id } => {
            let task_id = Some(client.print(&reading::Get { task_id }, json, show::task)?.id);
            if !json {
                show::history(&client.run(&events::List {
                    task_id,
                    latest: true,
                    ..Default::default()
                })?);
            }
            Ok(())
        }
        Verb::Plan => client.print(&queue::Plan::default(), json, show::plan).map(drop),
        Verb::Claim { task: task_id, worker, role, can: capabilities, lease_seconds, all } => {
            let project = roots::current_project().filter(|_| !all);
            let claim = leases::Claim {
                worker,
                task_id,
                lease_seconds,
                role,
                capabilities,
                projects: project.map(roots::with_worktrees).unwrap_or_default(),
                wait_seconds: 0.0,
            };
            client.print(&claim, json, show::claimed).map(drop)
        }
        Verb::Heartbeat { task: task_id, lease } => client
            .print(&leases::Heartbeat { task_id, lease, lease_seconds: None }, json, show::extended)
            .map(drop),
        Verb::Release { task: task_id, lease, status, result, reason, kind } => {
            let result = result.unwrap_or_default();
            let release =
                leases::Release { task_id, lease, status, result, reason, retryable: None, kind };
            client.print(&release, json, show::line).map(drop)
        }
        Verb::Cancel { task: task_id, reason } => {
            client.print(&editing::Cancel { task_id, reason }, json, show::line).map(drop)
        }
        Verb::Retry { task: task_id } => {
            client.print(&editing::Retry { task_id }, json, show::line).map(drop)
        }
        Verb::Resolve { task, answer } => resolve(&client, task, answer, json),
        Verb::Inbox => client.print(&interrupts::List::default(), json, show::inbox).map(drop),
        Verb::Import { file } => {
            let import = read_tasks(&file)
                .with_context(|| format!("could not import {}", file.display()))?;
            client
                .print(&import, json, |it| println!("Imported {}.", show::count(it.task_ids.len())))
                .map(drop)
        }
        Verb::Export => export(&client),
        Verb::Prune { older_than } => {
            let prune =
                editing::Prune { older_than_seconds: u32::from(older_than).saturating_mul(86_400) };
            client
                .print(&prune, json, |it| println!("Removed {}.", show::count(it.removed)))
                .map(drop)
        }
    }
}

fn list(client: &Client, filter: Filter, as_json: bool) -> Result<()> {
    let project = filter.project.find()?.filter(|_| !filter.all);
    let Filter { status, search, limit, .. } = filter;
    let mut all = reading::Tasks { tasks: Vec::new(), next: None };
    loop {
        let left = limit.unwrap_or(u32::MAX).saturating_sub(all.tasks.len() as u32);
        if left == 0 {
            break;
        }
        let page = client.run(&reading::List {
            status,
            project: project.clone(),
            search: search.clone(),
            after: all.next,
            limit: Some(left),
            ..Default::default()
        })?;
        all.tasks.extend(page.tasks);
        all.next = page.next;
        if all.next.is_none() {
            break;
        }
    }
    let own = client.run(&reading::Count { project, ended_since: None })?.total;
    let others = client.run(&reading::Count::default())?.total.saturating_sub(own);
    if as_json {
        println!("{}", json!({"tasks": all.tasks, "next": all.next, "in_other_projects": others}));
        return Ok(());
    }
    show::tasks(&all, status, search.is_some());
    if others > 0 {
        println!("\nOther projects have {}. `--all` lists them too.", show::count(others as usize));
    }
    Ok(())
}

fn resolve(client: &Client, task_id: TaskId, answer: Option<String>, as_json: bool) -> Result<()> {
    let block = client.run(&reading::Get { task_id: task_id.clone() })?.blocked;
    match block.and_then(|block| Some((block.interrupt_id?, block.reason))) {
        Some((interrupt_id, question)) => {
            let answer =
                answer.with_context(|| format!("{task_id} needs an answer to: {question}"))?.into();
            client.print(&interrupts::Resume { interrupt_id, answer }, as_json, show::line)
        }
        None => client.print(
            &editing::Resolve { task_id, note: answer.unwrap_or_default() },
            as_json,
            show::line,
        ),
    }
    .map(drop)
}

fn export(client: &Client) -> Result<()> {
    let (mut tasks, mut after) = (Vec::new(), None);
    loop {
        let page = client.run(&Export { after, limit: Some(u32::MAX), max_bytes: None })?;
        tasks.extend(page.tasks);
        after = page.next;
        if after.is_none() {
            println!("{}", serde_json::to_string_pretty(&Import { tasks })?);
            return Ok(());
        }
    }
}

fn read_tasks(path: &Path) -> Result<Import> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    // Indentation and UTF-16 make a file larger than what is sent.
    let (mut bytes, most) = (Vec::new(), 4 * MAX_INPUT_BYTES);
    source.take(most as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() <= most, "it has over {most} bytes; split it");
    let text = solweb_core::text::decode(&bytes)?;
    let mut reader = serde_json::Deserializer::from_str(&text);
    let import = if text.trim_start().starts_with('[') {
        Import { tasks: serde_path_to_error::deserialize(&mut reader)? }
    } else {
        serde_path_to_error::deserialize(&mut reader)?
    };
    reader.end()?;
    let size = serde_json::to_vec(&import)?.len();
    anyhow::ensure!(
        size <= MAX_INPUT_BYTES,
        "its tasks have over {MAX_INPUT_BYTES} bytes; split it"
    );
    Ok(import)
}

fn json_value(text: &str) -> Result<Value, String> {
    serde_json::from_str(text)
        .map_err(|error| format!("not JSON ({error}); text needs quotes, as in '\"done\"'"))
}
