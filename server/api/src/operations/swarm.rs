//! Operations that plan, start, scale, watch and stop the swarm, and show and undo its changes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_core::{Code, Effect, Error, JobKey, Operation, TaskId};
use solweb_swarm::{self as swarm, Run, RunConfig};
use solweb_workspace::{Changes, Permit};

use super::{Host, checks};
use crate::config::Config;
use crate::words::warnings;

const MAX_WAIT_SECONDS: f64 = 600.0;
const DEFAULT_ENTRIES: u32 = 50;
const MAX_ENTRIES: u32 = 500;
const DEFAULT_DIFF_BYTES: u32 = 16 << 20;

/// Defines an input that describes a run. Omitted fields take their values from `config.toml`.
macro_rules! run_args {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The project's folder, as an absolute path.
            pub workspace: PathBuf,
            /// With a goal, an orchestrator fills the board. Without one, workers take its existing
            /// tasks.
            pub goal: Option<String>,
            /// The roles that take tasks. Default: all.
            #[serde(default)]
            pub roles: Vec<String>,
            /// The total number of workers for each role.
            #[serde(default)]
            pub instances: BTreeMap<String, usize>,
            pub max_workers: Option<usize>,
            pub max_messages: Option<u32>,
            /// Whether a lone long task may get helpers.
            pub sidecars: Option<bool>,
            /// If false, the run ends instead of waiting for a person to unblock it.
            pub waits: Option<bool>,
            /// Also record each task as a commit on this git branch.
            pub branch: Option<String>,
            /// Ask the owner before each of the orchestrator's tasks starts, and before each publish.
            pub approve: Option<bool>,
            /// If false, a plan does not run the checks to see whether they pass now.
            pub tries_checks: Option<bool>,
            /// What commands may do, beyond what config.toml allows. Not accepted over MCP.
            pub permit: Option<Permit>,
        }

        impl $name {
            fn config(self, host: &Host) -> Result<RunConfig, Error> {
                let config = Config::for_project(&host.home, &self.workspace)?;
                Ok(RunConfig {
                    workspace: self.workspace,
                    goal: self.goal,
                    roles: if self.roles.is_empty() { host.config.roles()?.names() } else { self.roles },
                    instances: self.instances,
                    max_workers: self.max_workers.unwrap_or(config.swarm.max_workers.get()),
                    max_messages: self.max_messages.unwrap_or(config.swarm.max_messages.get()),
                    task_messages: config.swarm.task_messages.get(),
                    branch: self.branch.filter(|name| !name.is_empty()),
                    approve: self.approve.unwrap_or(false),
                    sidecars: self.sidecars.unwrap_or(config.swarm.sidecars),
                    waits: self.waits.unwrap_or(true),
                    permit: config.permit().and(self.permit.unwrap_or_default()),
                })
            }
        }
    };
}

run_args! {
    /// Show what swarm_start would do: its workers and roles, what they may run, and the most it
    /// may spend. Opens no tab, and tries each check.
    Plan
}

run_args! {
    /// Start ChatGPT tabs working on the board, in the background. This spends the owner's
    /// messages, so show them swarm_plan first. Repeating a workspace and goal resumes an
    /// unfinished run.
    Start
}

/// Change how many workers the running swarm has. No worker is taken off its task.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// The run's project. Needed only if several runs are under way.
    pub workspace: Option<PathBuf>,
    /// The total number of workers for each role. Null lets the scheduler decide.
    #[serde(default)]
    pub instances: BTreeMap<String, Option<usize>>,
    pub max_workers: Option<usize>,
}

/// Show the latest run: its workers, what they have done, and what blocks it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Show this project's latest run.
    pub workspace: Option<PathBuf>,
    /// The previous call's `cursor`. Omit it for the latest activity.
    pub after: Option<i64>,
    /// With `after`, how long to wait for a change, up to 600.
    #[serde(default)]
    pub wait_seconds: f64,
}

/// Stop the swarm. Its tasks go back to the board with their work kept, and swarm_start resumes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    /// Stop only this project's run, and not all.
    pub workspace: Option<PathBuf>,
}

/// Show what a task has changed, published or not, or all that the latest run has published.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// The project. Defaults to that of the task, or of the latest run.
    pub workspace: Option<PathBuf>,
    pub task_id: Option<TaskId>,
    /// The diff's size limit.
    pub max_bytes: Option<u32>,
}

/// Take back what a task, or the latest run, has published. Later edits are kept. If one overlaps,
/// nothing is undone.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// The project. Defaults to that of the task, or of the latest run.
    pub workspace: Option<PathBuf>,
    pub task_id: Option<TaskId>,
    /// Only show what it would change.
    #[serde(default)]
    pub dry_run: bool,
    /// The diff's size limit.
    pub max_bytes: Option<u32>,
}

/// Read a job's prompts, replies and diff.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transcript {
    /// Such as `task/t1`. swarm_status lists the latest.
    pub job: JobKey,
    /// The id of the last entry seen. Omit it for the latest entries.
    pub after: Option<i64>,
    /// Default 50, at most 500.
    pub limit: Option<u32>,
}

impl Operation for Plan {
    const NAME: &str = "swarm_plan";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = swarm::Plan;

    async fn run(self, host: &Host) -> Result<swarm::Plan, Error> {
        let tries_checks = self.tries_checks.unwrap_or(true);
        host.swarm.plan(self.config(host)?, tries_checks).await
    }
}

impl Operation for Start {
    const NAME: &str = "swarm_start";
    const EFFECT: Effect = Effect::Destroys;
    type Context = Host;
    type Output = Run;

    async fn run(self, host: &Host) -> Result<Run, Error> {
        host.swarm.start(self.config(host)?).await
    }
}

impl Operation for Scale {
    const NAME: &str = "swarm_scale";
    const EFFECT: Effect = Effect::Changes;
    type Context = Host;
    type Output = Run;

    async fn run(self, host: &Host) -> Result<Run, Error> {
        host.swarm.scale(self.workspace.as_deref(), self.instances, self.max_workers).await
    }
}

impl Operation for Status {
    const NAME: &str = "swarm_status";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = swarm::Status;

    async fn run(self, host: &Host) -> Result<swarm::Status, Error> {
        if !(0.0..=MAX_WAIT_SECONDS).contains(&self.wait_seconds) {
            let why = format!("wait_seconds must be between 0 and {MAX_WAIT_SECONDS}.");
            return Err(Code::InvalidRequest.because(why));
        }
        let (mut of_swarm, mut of_board) = (host.swarm.changes(), host.board.changes());
        let status = self.now(host).await?;
        let is_under_way = status.run.as_ref().is_some_and(Run::is_under_way);
        if !is_under_way || self.after != Some(status.cursor) {
            return Ok(status);
        }
        tokio::select! {
            _ = of_swarm.changed() => {}
            _ = of_board.changed() => {}
            () = tokio::time::sleep(Duration::from_secs_f64(self.wait_seconds)) => return Ok(status),
        }
        self.now(host).await
    }
}

impl Status {
    async fn now(&self, host: &Host) -> Result<swarm::Status, Error> {
        let status = host.swarm.status(self.workspace.as_deref(), self.after).await?;
        let warnings = warnings(&host.run(checks::Status {}).await?).into_iter();
        let pauses = warnings.filter(|(label, _)| *label == "Paused").map(|(_, text)| text);
        Ok(swarm::Status { pauses: pauses.collect(), ..status })
    }
}

impl Operation for Diff {
    const NAME: &str = "swarm_diff";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = Changes;

    async fn run(self, host: &Host) -> Result<Changes, Error> {
        let most = self.max_bytes.unwrap_or(DEFAULT_DIFF_BYTES) as usize;
        host.swarm.diff(self.workspace.as_deref(), self.task_id.as_ref(), most).await
    }
}

impl Operation for Undo {
    const NAME: &str = "swarm_undo";
    const EFFECT: Effect = Effect::Destroys;
    type Context = Host;
    type Output = swarm::Undone;

    async fn run(self, host: &Host) -> Result<swarm::Undone, Error> {
        let most = self.max_bytes.unwrap_or(DEFAULT_DIFF_BYTES) as usize;
        host.swarm.undo(self.workspace.as_deref(), self.task_id.as_ref(), self.dry_run, most).await
    }
}

impl Operation for Stop {
    const NAME: &str = "swarm_stop";
    const EFFECT: Effect = Effect::Changes;
    type Context = Host;
    type Output = swarm::Status;

    async fn run(self, host: &Host) -> Result<swarm::Status, Error> {
        host.swarm.stop(self.workspace.as_deref()).await?;
        Status { workspace: self.workspace, ..Status::default() }.run(host).await
    }
}

impl Operation for Transcript {
    const NAME: &str = "swarm_transcript";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = swarm::Transcript;

    async fn run(self, host: &Host) -> Result<swarm::Transcript, Error> {
        let limit = self.limit.unwrap_or(DEFAULT_ENTRIES).min(MAX_ENTRIES);
        host.swarm.transcript(self.job, self.after, limit).await
    }
}
