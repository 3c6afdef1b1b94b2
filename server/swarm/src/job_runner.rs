//! Runs one job until it ends or needs a different kind of worker. A `JobRunner` may be dropped at
//! any `await`, and the job then resumes from its last saved state.

mod asking;
mod orchestrator;
mod publishing;
mod session;
mod sidecar;
mod task;
mod tool_calls;

use std::sync::Arc;

use solweb_board::tasks::Task;
use solweb_workspace::Workspace;
use solweb_workspace::tools::ToolContext;

use crate::job::{Job, JobId, JobSummary};
use crate::scheduler::Assignment;
use crate::{EntryKind, Result, Run, Swarm};

pub struct JobRunner {
    pub swarm: Swarm,
    pub run: Run,
    pub workspace: Arc<Workspace>,
    pub id: JobId,
    pub job: Job,
    /// The assigned worker, or `None` when the host does the work itself.
    pub assignment: Option<Assignment>,
    key: String,
    /// Pending transcript entries. They are saved with the job, so that the two stay consistent.
    entries: Vec<(EntryKind, String)>,
}

impl JobRunner {
    /// Loads a job. It starts afresh if the stored one belongs to another workspace, or to an
    /// earlier task with the same id.
    pub fn open(swarm: &Swarm, run: &Run, id: JobId, task: Option<&Task>) -> Result<Self> {
        let (key, root) = (id.key(run.id), &run.terms.workspace);
        let job = match swarm.repository.job(&key)? {
            Some(job) if job.standing.is_of(root, task) => job,
            _ => {
                swarm.repository.forget_transcript(&key)?;
                Job { standing: JobSummary::new(root, task), ..Job::default() }
            }
        };
        let workspace = swarm.workspaces.get(root)?;
        Ok(Self {
            swarm: swarm.clone(),
            run: run.clone(),
            workspace,
            id,
            job,
            assignment: None,
            key,
            entries: Vec::new(),
        })
    }

    pub async fn serve(mut self, task: Option<Task>) -> Result<()> {
        match (self.id.clone(), task) {
            (JobId::Task(_), Some(task)) => self.work(&task).await,
            (_, Some(task)) => self.help(&task).await,
            (_, None) => self.lead().await,
        }
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.entries.push((EntryKind::Note, text.into()));
    }

    pub fn save(&mut self) -> Result<()> {
        self.store(false).map(drop)
    }

    fn store(&mut self, charges: bool) -> Result<bool> {
        let worker = self.assignment.as_ref().map_or("", |assignment| &assignment.name);
        let entries = std::mem::take(&mut self.entries);
        let is_saved =
            self.swarm.repository.save((&self.key, &self.job), (worker, &entries), charges)?;
        self.swarm.live.send_modify(|_| {});
        Ok(is_saved)
    }

    fn place(&self, is_untracked: bool) -> ToolContext {
        ToolContext {
            workspace: self.workspace.clone(),
            lane: self.job.lane.clone(),
            permit: self.run.terms.permit.clone(),
            is_untracked,
            note: self.key.clone(),
        }
    }

    /// Runs `work` on a blocking thread, passing it the workspace and the job's lane id.
    async fn on_lane<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace, &str) -> solweb_workspace::Result<T> + Send + 'static,
    ) -> solweb_workspace::Result<T> {
        let (workspace, lane) = (self.workspace.clone(), self.job.lane.clone().unwrap_or_default());
        blocking(move || work(&workspace, &lane)).await
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime cancelled the task because the host is shutting down.
        Err(_) => std::future::pending().await,
    }
}

fn digest(text: &str) -> String {
    solweb_core::text::digest(text)[..16].into()
}
