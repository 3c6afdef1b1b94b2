//! Reports for the owner: a run's status and its transcripts.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_board::tasks::{self, Task};
use solweb_core::text::clip;
use solweb_core::{Code, JobKey, Result, TaskId};
use solweb_system::threads::blocking;
use solweb_workspace::text::OUTPUT_BYTES;

use crate::job::Stage;
use crate::repository::Selection;
use crate::runner::BoardSnapshot;
use crate::{Entry, Run, RunState, Swarm};

pub const LISTED: usize = 30;
const ACTIVITY: u32 = 50;
const MAX_ACTIVITY_LENGTH: usize = 400;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SwarmStatus")]
pub struct Status {
    /// The latest run, or null if there has been none.
    pub run: Option<Run>,
    /// The runs that are under way in other projects.
    pub other_runs: Vec<Run>,
    /// What holds up every worker, such as a usage cap.
    pub pauses: Vec<String>,
    pub workers: Vec<Worker>,
    /// This run's most recently active jobs.
    pub jobs: Vec<JobLine>,
    /// The number of the run's own tasks with each status.
    pub counts: BTreeMap<tasks::Status, u32>,
    /// The number of tasks that have been added or retried since the run was done.
    pub later_tasks: u32,
    /// The tasks that the run cannot advance by itself.
    pub obstacles: Vec<Obstacle>,
    /// The tool calls and notes of all jobs, shortened.
    pub activity: Vec<Entry>,
    /// Pass this as `after` to continue reading.
    pub cursor: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Worker {
    pub name: String,
    pub role: String,
    /// The worker's current job, or null while it is idle.
    pub job: Option<JobKey>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobLine {
    /// The job's key: `task/<id>`, `sidecar/<role>/<id>` or `orchestrator/<run>`.
    pub job: JobKey,
    /// One of work, check, conflict, review or rest.
    pub stage: String,
    /// All that the job has spent, its reviews included.
    pub messages: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Obstacle {
    pub task_id: TaskId,
    pub title: String,
    /// Why the task is stuck, or an interrupt's question.
    pub why: String,
    pub interrupt_id: Option<String>,
    /// Suggested answers.
    pub options: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Transcript {
    pub job: JobKey,
    /// The changes in the job's lane, or those that were published.
    pub diff: String,
    pub entries: Vec<Entry>,
}

impl Obstacle {
    pub(crate) fn new(task: &Task, why: String) -> Self {
        let (task_id, title) = (task.id.clone(), task.spec.title.clone());
        Self { task_id, title, why: clip(&why, 1000), interrupt_id: None, options: Vec::new() }
    }
}

impl Swarm {
    /// Returns the status of the workspace's last run, with the activity after the cursor `after`,
    /// or the most recent activity if there is no cursor.
    pub async fn status(&self, workspace: Option<&Path>, after: Option<i64>) -> Result<Status> {
        let run = self.last_run(workspace)?;
        let mut other_runs = self.runs_under_way()?;
        other_runs.retain(|other| run.as_ref().is_none_or(|run| run.id != other.id));
        let Some(run) = run else { return Ok(Status { other_runs, ..Status::default() }) };
        let BoardSnapshot { mut counts, mut obstacles, .. } =
            BoardSnapshot::take(self, &run).await?;
        let mut later_tasks = 0;
        if run.state == RunState::Done {
            let open = counts.iter_mut().filter(|(status, _)| !status.has_ended());
            later_tasks = open.map(|(_, count)| std::mem::take(count)).sum();
            obstacles.clear();
        }
        obstacles.truncate(LISTED);
        let mut activity = self.repository.entries(Selection {
            job: None,
            run: Some(run.id),
            after,
            is_brief: true,
            limit: ACTIVITY,
        })?;
        activity.iter_mut().for_each(|entry| entry.text = clip(&entry.text, MAX_ACTIVITY_LENGTH));
        let jobs =
            self.repository.latest_jobs(&run, LISTED as u32)?.into_iter().map(|(job, state)| {
                let stage = match state.stage {
                    Stage::Work => "work",
                    Stage::Check => "check",
                    Stage::Conflict => "conflict",
                    Stage::Review(_) => "review",
                    Stage::Rest => "rest",
                };
                JobLine { job, stage: stage.into(), messages: state.spent + state.spent_earlier }
            });
        Ok(Status {
            workers: self.live.borrow().get(&run.id).cloned().unwrap_or_default(),
            other_runs,
            pauses: Vec::new(),
            jobs: jobs.collect(),
            cursor: activity.last().map(|entry| entry.id).or(after).unwrap_or(0),
            run: Some(run),
            counts,
            later_tasks,
            obstacles,
            activity,
        })
    }

    /// Returns a job's diff and its entries after the id `after`, or its most recent entries if
    /// there is no id.
    pub async fn transcript(
        &self,
        job: JobKey,
        after: Option<i64>,
        limit: u32,
    ) -> Result<Transcript> {
        let unknown = || {
            Code::NotFound
                .because(format!("There is no job {job:?}. The swarm's status lists the latest."))
        };
        let kept = self.repository.job(&job)?.ok_or_else(unknown)?;
        let entries = self.repository.entries(Selection {
            job: Some(&job),
            run: None,
            after,
            is_brief: false,
            limit,
        })?;
        let workspaces = self.workspaces.clone();
        let diff = blocking(move || {
            let changes = |lane| workspaces.get(&kept.state.workspace)?.changes(lane, OUTPUT_BYTES);
            kept.lane
                .as_ref()
                .and_then(|lane| changes(lane).ok())
                .map_or(kept.diff.clone(), |it| it.diff)
        });
        Ok(Transcript { diff: diff.await, job, entries })
    }
}
