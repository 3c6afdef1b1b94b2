//! Executes the scheduler's commands, from the start of a run to its end.

mod leases;
mod snapshot;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use solweb_board::tasks::Task;
use solweb_core::{Code, Error, Result, TaskId, wall_clock};
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tracing::Instrument;

pub use self::leases::WORKER_PREFIX;
pub use self::snapshot::BoardSnapshot;
use crate::job::JobId;
use crate::job_runner::JobRunner;
use crate::report::Worker;
use crate::scheduler::{Assignment, Command, Scheduler};
use crate::swarm::RunLocks;
use crate::{Run, RunState, Swarm};

/// The longest sleep between passes of the loop, in milliseconds. Each pass renews due leases.
const MAX_SLEEP: u64 = 10 * 60_000;

pub struct Runner {
    swarm: Swarm,
    run: i64,
    locks: Arc<RunLocks>,
    scheduler: Scheduler,
    job_runners: JoinSet<Result<()>>,
    handles: BTreeMap<JobId, AbortHandle>,
}

impl Runner {
    pub async fn run(swarm: Swarm, run: i64, locks: Arc<RunLocks>) {
        let scheduler = Scheduler::new(swarm.settings.grace);
        let mut runner = Self {
            swarm,
            run,
            locks,
            scheduler,
            job_runners: JoinSet::new(),
            handles: BTreeMap::new(),
        };
        let outcome = AssertUnwindSafe(runner.work()).catch_unwind().await;
        let verdict = match outcome {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(error)) => Some((RunState::Stuck, Some(error.to_string()))),
            Err(_) => Some((RunState::Stuck, Some(Error::internal().to_string()))),
        };
        if let Err(error) = runner.shut_down(verdict).await {
            tracing::error!(%error, "the swarm could not be wound up");
        }
        runner.swarm.live.send_modify(|live| drop(live.remove(&run)));
    }

    /// Runs the scheduling loop. Returns the run's final state and conclusion, or `None` if it was
    /// stopped.
    async fn work(&mut self) -> Result<Option<(RunState, Option<String>)>> {
        let mut changes = self.swarm.board.changes();
        loop {
            let run = self.swarm.repository.run(self.run)?;
            if run.state != RunState::Running {
                return Ok(None);
            }
            changes.mark_unchanged();
            let mut snapshot = BoardSnapshot::take(&self.swarm, &run).await?;
            if self.maintain_leases(&run, &snapshot).await? {
                continue;
            }
            // A running task that is ready again has lost its lease, so its job runner must stop.
            let is_lost = |id: &TaskId| {
                self.scheduler.is_running(&JobId::Task(id.clone()))
                    && snapshot.tasks[id].lease().is_none()
            };
            snapshot.scheduler_input.demands.retain(|demand| !is_lost(&demand.task));

            let now = wall_clock();
            let commands = self.scheduler.decide(&snapshot.scheduler_input, now);
            let is_settled = commands.iter().all(|it| matches!(it, Command::Retire(_)));
            for step in commands {
                match step {
                    Command::Start(id, assignment) => {
                        let task = id.task().map(|id| snapshot.tasks[id].clone());
                        self.start(&run, id, assignment, task).await?;
                    }
                    Command::Recall(id) => {
                        self.handles.get(&id).into_iter().for_each(AbortHandle::abort)
                    }
                    Command::Retire(worker) => self.swarm.vacate(run.id, &worker),
                }
            }
            self.show(&run);
            if is_settled
                && self.scheduler.is_idle()
                && let Some(verdict) =
                    snapshot.verdict(&self.swarm, &run, self.scheduler.will_wake())?
            {
                return match verdict {
                    (RunState::Done, conclusion) => self.conclude(&run, conclusion).await,
                    verdict => Ok(Some(verdict)),
                };
            }
            let sleep = self.scheduler.next_deadline(now).map_or(MAX_SLEEP, |at| at - now);
            let locks = self.locks.clone();
            tokio::select! {
                Some(ended) = self.job_runners.join_next_with_id() => self.end(&run, ended)?,
                Ok(()) = changes.changed() => {}
                () = locks.nudge.notified() => {}
                () = tokio::time::sleep(Duration::from_millis(sleep.min(MAX_SLEEP))) => {}
            }
            while let Some(ended) = self.job_runners.try_join_next_with_id() {
                self.end(&run, ended)?;
            }
        }
    }

    /// Ends a run whose tasks are all done. It is done only if their checks still pass.
    async fn conclude(
        &self,
        run: &Run,
        conclusion: Option<String>,
    ) -> Result<Option<(RunState, Option<String>)>> {
        let stopped = async {
            while self.swarm.repository.run(run.id)?.state == RunState::Running {
                self.locks.nudge.notified().await;
            }
            Ok(None)
        };
        let failures = tokio::select! {
            failures = self.swarm.recheck(run, &self.locks) => failures?,
            stopped = stopped => return stopped,
        };
        if failures.is_empty() {
            return Ok(Some((RunState::Done, conclusion)));
        }
        let advice = "Fix it, add a task that does, or see `solweb swarm undo`. \
                      `solweb task prune` forgets a check that should not hold any more.";
        Ok(Some((RunState::Stuck, Some(format!("{}\n{advice}", failures.join("\n\n"))))))
    }

    async fn start(
        &mut self,
        run: &Run,
        id: JobId,
        assignment: Option<Assignment>,
        mut task: Option<Task>,
    ) -> Result<()> {
        let unclaimed =
            task.as_ref().filter(|it| matches!(id, JobId::Task(_)) && it.lease().is_none());
        // Another project's run may want a task that has no project, and only one may open its job.
        let is_ours = match unclaimed {
            Some(task) => self.adopt(run, task).await?,
            None => true,
        };
        if !is_ours {
            self.scheduler.ended(&id, wall_clock());
            return Ok(());
        }
        let mut job_runner =
            JobRunner::open(&self.swarm, run, &self.locks, id.clone(), task.as_ref())?;
        job_runner.assign(assignment);
        if let Some(ready) = unclaimed {
            task = self.claim(&mut job_runner, ready).await?;
            // Someone else took the task or its resources. That changed the board, so the loop will
            // run again.
            if task.is_none() {
                self.scheduler.ended(&id, wall_clock());
                return Ok(());
            }
        }
        let span = tracing::info_span!("job", key = %id.key(run.id));
        self.handles.insert(id, self.job_runners.spawn(job_runner.serve(task).instrument(span)));
        Ok(())
    }

    fn end(
        &mut self,
        run: &Run,
        ended: std::result::Result<(Id, Result<()>), JoinError>,
    ) -> Result<()> {
        let handle = ended.as_ref().map_or_else(JoinError::id, |(handle, _)| *handle);
        for (id, _) in self.handles.extract_if(.., |_, it| it.id() == handle) {
            self.scheduler.ended(&id, wall_clock());
            if ended.is_err() {
                // A sidecar that is recalled has come too late, so its reply is of no use.
                self.swarm.withdraw(&id.key(run.id), matches!(id, JobId::Sidecar { .. }))?;
            }
        }
        match ended {
            Ok((_, Err(error))) if error.code == Code::StaleLease => Ok(()),
            Ok((_, outcome)) => outcome,
            Err(error) if error.is_panic() => Err(Error::internal()),
            Err(_) => Ok(()),
        }
    }

    fn show(&self, run: &Run) {
        let workers = self.scheduler.pool.members.iter().map(|member| Worker {
            name: member.assignment.name.clone(),
            role: member.assignment.role.clone(),
            job: member.job.as_ref().map(|id| id.key(run.id)),
        });
        let workers: Vec<_> = workers.collect();
        self.swarm
            .live
            .send_if_modified(|live| live.insert(run.id, workers.clone()) != Some(workers));
    }

    async fn shut_down(&mut self, verdict: Option<(RunState, Option<String>)>) -> Result<()> {
        let (run, swarm) = (self.swarm.repository.run(self.run)?, self.swarm.clone());
        let locks = self.locks.clone();
        let _publishing = locks.publishing.write().await;
        self.job_runners.abort_all();
        while let Some(ended) = self.job_runners.join_next_with_id().await {
            // The run is ending, so a job's error changes nothing.
            let _ = self.end(&run, ended);
        }
        self.scheduler
            .pool
            .members
            .iter()
            .for_each(|member| swarm.vacate(run.id, &member.assignment.name));
        if let Ok(workspace) = swarm.workspaces.get(&run.config.workspace) {
            workspace.stop_project_checks();
        }
        let handed_back = self.hand_back(&run).await;
        let (state, conclusion) = verdict.unzip();
        let mut lines = Vec::from_iter(conclusion.flatten());
        lines.append(&mut locks.recheck_remarks.lock());
        swarm.repository.update_run(run.id, |run| {
            run.state = state.unwrap_or(run.state);
            run.conclusion = (!lines.is_empty()).then(|| lines.join("\n"));
            run.ended_at = Some(Timestamp::now());
        })?;
        handed_back
    }
}
