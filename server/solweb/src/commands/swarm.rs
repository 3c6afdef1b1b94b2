//! `solweb swarm` plans, runs and inspects the swarm from the terminal.

mod follow;
mod launch;
mod show;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use solweb_api::client::{Client, LONG_TIMEOUT};
use solweb_api::operations::swarm::{Diff, Scale, Status, Stop, Transcript, Undo};
use solweb_board::tasks::steering::Say;
use solweb_core::text::some_of;
use solweb_core::{JobKey, TaskId};
use solweb_swarm::Undone;
use solweb_system::home::Home;

use self::launch::{Launch, Resumption, RunArgs};
use crate::exit::Exit;
use crate::output::Print;
use crate::project::Project;

pub const EXAMPLES: &str = "\
Examples:
  solweb swarm run --allow \"npm test\" \"add CSV export, with tests\"
  solweb swarm start --yes --instances implementer=4
  solweb swarm scale --instances implementer=2
  solweb swarm say t3 \"keep the old name as an alias\"
  solweb swarm diff t3
  solweb swarm undo t3

Exit codes of run: 0 all is done, 1 something is blocked or the budget is spent, 2 bad arguments,
3 unreachable, 124 interrupted.";

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show the plan, ask, and follow the work. Ctrl-C stops it, and the same command resumes
    #[command(after_help = EXAMPLES)]
    Run(Launch),
    /// Go on with the project's unfinished run, on the same terms
    Resume(Resumption),
    /// Show what a run would do. This opens no tab
    Plan {
        #[command(flatten)]
        args: RunArgs,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Like run, but leave the work running in the background
    Start(Launch),
    /// Change how many workers the running swarm has
    #[command(arg_required_else_help = true)]
    Scale {
        #[command(flatten)]
        project: Project,
        /// The total for a role, or ROLE=auto to leave it to the scheduler
        #[arg(long, value_name = "ROLE=N", value_delimiter = ',', value_parser = target)]
        instances: Vec<(String, Option<usize>)>,
        #[arg(long, value_name = "N")]
        max_workers: Option<usize>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the project's latest run, its workers, and what blocks it
    Status {
        #[command(flatten)]
        project: Project,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop the project's run, or every run if it has had none. The work is kept
    Stop {
        #[command(flatten)]
        project: Project,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a job's prompts, replies and diff
    Transcript {
        #[command(flatten)]
        project: Project,
        /// A task's id, `orchestrator`, or a job as status names it
        job: JobKey,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Tell a task's worker something in its next message
    Say { task: TaskId, text: String },
    /// Show what a task has changed, or the whole of the latest run
    Diff {
        task: Option<TaskId>,
        #[command(flatten)]
        project: Project,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Take back a task, or the whole of the latest run. Your later edits are kept
    Undo {
        task: Option<TaskId>,
        #[command(flatten)]
        project: Project,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Score the scheduler on scripted episodes. This needs no browser
    Benchmark {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(home: &Home, verb: Verb) -> Result<()> {
    let client = || anyhow::Ok(Client { timeout: LONG_TIMEOUT, ..Client::running(home)? });
    // A folder with no run of its own stands for the latest.
    let with_run = |project: &Project| -> Result<Option<PathBuf>> {
        let status = Status { workspace: project.find()?, ..Status::default() };
        let has_run = project.workspace.is_some() || client()?.run(&status)?.run.is_some();
        Ok(status.workspace.filter(|_| has_run))
    };
    let of_change = |project: &Project, task: &Option<TaskId>| {
        if task.is_some() { project.named() } else { project.require().map(Some) }
    };
    let status =
        |project| anyhow::Ok(Status { workspace: with_run(project)?, ..Status::default() });
    match verb {
        Verb::Run(launch) => {
            let json = launch.output.json;
            follow::to_the_end(home, launch.start(home)?, json)
        }
        Verb::Resume(resumption) => {
            let json = resumption.output.json;
            follow::to_the_end(home, resumption.start(home)?, json)
        }
        Verb::Start(launch) => {
            let json = launch.output.json;
            let (run, _) = launch.start(home)?;
            if json {
                println!("{}", json!(run))
            } else {
                println!(
                    "Run {} is under way. Watch it with `solweb swarm status` or `solweb open`.",
                    run.id
                )
            }
            Ok(())
        }
        Verb::Plan { args, json } => {
            let plan = launch::plan(home, &args.plan()?)?;
            if json {
                println!("{}", json!(plan))
            } else {
                print!("{}", show::plan(&plan))
            }
            Ok(())
        }
        Verb::Scale { project, instances, max_workers, json } => {
            let (workspace, instances) = (with_run(&project)?, instances.into_iter().collect());
            let scale = Scale { workspace, instances, max_workers };
            client()?
                .print(&scale, json, |run| println!("{}", show::worker_summary(&run.config)))
                .map(drop)
        }
        Verb::Status { ref project, json } => {
            client()?.print(&status(project)?, json, show::status).map(drop)
        }
        Verb::Stop { project, json } => {
            client()?.print(&Stop { workspace: with_run(&project)? }, json, show::status).map(drop)
        }
        Verb::Say { task: task_id, text } => {
            let task = client()?.run(&Say { task_id, text })?;
            println!(
                "The worker of {} gets that in its next message. The task is {}.",
                task.id, task.status
            );
            Ok(())
        }
        Verb::Diff { task: task_id, project, json } => {
            let diff = Diff { workspace: of_change(&project, &task_id)?, task_id, max_bytes: None };
            client()?.print(&diff, json, show::changes).map(drop)
        }
        Verb::Undo { task, project, yes } => {
            undo(&client()?, of_change(&project, &task)?, task, yes)
        }
        Verb::Transcript { job, ref project, json } => {
            let is_whole =
                ["task/", "sidecar/", "orchestrator/"].iter().any(|it| job.starts_with(it));
            let job = match client()?.run(&status(project)?)?.run {
                Some(run) if &*job == "orchestrator" => format!("{job}/{}", run.id).into(),
                _ if is_whole => job,
                _ => format!("task/{job}").into(),
            };
            client()?
                .print(
                    &Transcript { job, after: None, limit: Some(u32::MAX) },
                    json,
                    show::transcript,
                )
                .map(drop)
        }
        Verb::Benchmark { json } => {
            let episodes = solweb_swarm::benchmark();
            let score = episodes.iter().map(|it| it.score).sum::<f64>() / episodes.len() as f64;
            if json {
                println!("{}", json!({"score": score, "episodes": episodes}))
            } else {
                show::scores(&episodes, score)
            }
            ensure!(episodes.iter().all(|it| it.broken.is_empty()), "an invariant was broken");
            Ok(())
        }
    }
}

fn undo(
    client: &Client,
    workspace: Option<PathBuf>,
    task_id: Option<TaskId>,
    yes: bool,
) -> Result<()> {
    let mut undo = Undo { workspace, task_id, dry_run: !yes, max_bytes: None };
    let Undone { mut changes, dependents } = client.run(&undo)?;
    let asks = !yes && !changes.files.is_empty();
    if asks {
        show::changes(&changes);
    }
    if let Some(warning) = solweb_api::words::dependents(&dependents) {
        eprintln!("{}", solweb_core::text::plain(&warning));
    }
    if asks {
        confirm("Make these changes?", "nothing was undone")?;
        undo.dry_run = false;
        changes = client.run(&undo)?.changes;
    }
    match &changes.files[..] {
        [] => println!("There is nothing to undo."),
        files => println!("Undone, in {}.", solweb_core::text::plain(&some_of(files))),
    }
    Ok(())
}

fn confirm(question: &str, refusal: &'static str) -> Result<()> {
    eprint!("{question} [y/N] ");
    std::io::stderr().flush()?;
    let unasked = || Exit::BadArguments.because("cannot ask for confirmation; pass --yes to go on");
    let answer = std::io::stdin().lines().next().ok_or_else(unasked)??;
    ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), refusal);
    Ok(())
}

fn target(text: &str) -> Result<(String, Option<usize>)> {
    let (role, count) = text.split_once('=').context("write it like implementer=4")?;
    Ok((role.trim().into(), (count != "auto").then(|| count.trim().parse()).transpose()?))
}
