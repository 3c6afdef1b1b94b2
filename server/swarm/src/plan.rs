//! What a run would do, for the owner to read before it starts.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_board::tasks::Task;
use solweb_board::tasks::reading::{Count, List};
use solweb_core::Result;
use solweb_system::threads::blocking;
use solweb_workspace::Sandbox;

use crate::prompts::SIDECAR_MESSAGES;
use crate::report::LISTED;
use crate::roles::{ORCHESTRATOR, REVIEWER, SIDECARS};
use crate::runner::BoardSnapshot;
use crate::scheduler::Scheduler;
use crate::{Obstacle, Role, Run, RunConfig, Swarm, TriedCheck};

const FIRST_TASKS: usize = 6;
/// How many of the newest tasks are searched for checks, and for tasks of no project.
const SEARCHED_TASKS: u32 = 1000;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SwarmPlan")]
pub struct Plan {
    #[serde(rename = "terms")]
    pub config: RunConfig,
    /// The id of the unfinished run of the same work that this would resume.
    pub resumes: Option<i64>,
    /// Whether that run is already in progress, with the configuration shown.
    pub is_running: bool,
    pub roles: Vec<Role>,
    /// The initial number of workers for each role.
    pub workers: BTreeMap<String, usize>,
    pub open_tasks: u32,
    /// The ids and titles of the first tasks that the run would claim.
    pub first_tasks: Vec<String>,
    /// The ids and titles of open tasks with no project, which the run would make this project's.
    pub unowned_tasks: Vec<String>,
    /// The number of open tasks of other projects.
    pub other_tasks: u32,
    /// How each check does on the project as it is now.
    pub checks: Vec<TriedCheck>,
    /// The larger project that commands may read, if the workspace is part of one.
    pub enclosing_project: Option<PathBuf>,
    pub obstacles: Vec<Obstacle>,
    /// Open tasks that are outside the run's scope.
    pub left_alone: Vec<Obstacle>,
    /// How many of the workers' turns may be in flight at once.
    pub parallel: usize,
    /// The maximum messages that one task may spend.
    pub task_messages: u32,
    /// The maximum messages that one task's sidecars may spend together.
    pub sidecar_messages: u32,
    pub sandbox: Sandbox,
}

impl Swarm {
    /// Returns what a run with this configuration would do. It starts nothing, but may try the checks.
    pub async fn plan(&self, config: RunConfig, tries_checks: bool) -> Result<Plan> {
        let run = self.run_for(config)?;
        let mut snapshot = BoardSnapshot::take(self, &run).await?;
        let mut scheduler = Scheduler::new(self.settings.grace);
        scheduler.decide(&snapshot.scheduler_input, 0);
        let Run { id, config, .. } = run;
        let is_running = !self.runs_under_way_in(Some(&config.workspace))?.is_empty();
        let project = Some(config.workspace.clone());
        let newest =
            List { project, newest_first: true, limit: Some(SEARCHED_TASKS), ..List::default() };
        let mut tasks = self.board.run(newest).await?.tasks;
        tasks.retain(|task| {
            !task.status.has_ended() && snapshot.left_alone.iter().all(|it| it.task_id != task.id)
        });
        tasks.reverse();
        let commands = tasks.iter().filter_map(|task| task.spec.verify.clone());
        let commands = commands.filter(|it| config.check_verify(Some(it)).is_ok()).collect();
        let checks = match tries_checks && !is_running {
            true => self.try_checks(&config, commands).await?,
            false => Vec::new(),
        };
        let all = self.board.run(Count::default()).await?.counts;
        let all_open: u32 =
            all.iter().filter(|(status, _)| !status.has_ended()).map(|it| it.1).sum();
        let mut names: Vec<_> = config
            .goal
            .iter()
            .map(|_| ORCHESTRATOR)
            .chain(config.roles.iter().map(|it| &**it))
            .collect();
        names.extend((!names.contains(&REVIEWER)).then_some(REVIEWER));
        let sidecars =
            SIDECARS.iter().filter(|role| config.sidecars && names.contains(role)).count();
        snapshot.obstacles.truncate(LISTED);
        let title = |task: &Task| format!("{}: {}", task.id, task.spec.title);
        Ok(Plan {
            unowned_tasks: tasks.iter().filter(|it| it.spec.project.is_none()).map(title).collect(),
            other_tasks: all_open
                .saturating_sub(snapshot.open() + snapshot.left_alone.len() as u32),
            checks,
            enclosing_project: self
                .workspaces
                .get(&config.workspace)?
                .enclosing_project()
                .map(Into::into),
            first_tasks: snapshot
                .scheduler_input
                .demands
                .iter()
                .take(FIRST_TASKS)
                .map(|it| title(&snapshot.tasks[&it.task]))
                .collect(),
            left_alone: snapshot.left_alone.iter().take(LISTED).cloned().collect(),
            resumes: (id != 0).then_some(id),
            is_running,
            roles: names
                .iter()
                .map(|name| self.settings.roles.get(name).cloned())
                .collect::<Result<_>>()?,
            workers: scheduler.pool.counts(),
            open_tasks: snapshot.open(),
            obstacles: snapshot.obstacles,
            parallel: self.settings.parallel,
            task_messages: config.task_messages,
            sidecar_messages: sidecars as u32 * SIDECAR_MESSAGES,
            sandbox: blocking(Sandbox::found).await,
            config,
        })
    }
}
