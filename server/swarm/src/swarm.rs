//! The crate's public interface: starts, scales and stops runs, and tracks workers' tabs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use solweb_board::Board;
use solweb_chat::Chat;
use solweb_core::{Code, JobKey, LaneId, Result};
use solweb_store::Store;
use solweb_wire::{ConversationId, Millis};
use solweb_workspace::Workspaces;
use tokio::sync::{Notify, RwLock, watch};
use tokio::task::JoinHandle;

use crate::job::JobId;
use crate::repository::Repository;
use crate::runner::Runner;
use crate::{Run, RunConfig, RunState, Settings, Worker};

/// How long a vacated tab is kept for the worker's next conversation, which follows immediately.
const SPARE_TAB: Millis = 5_000;

#[derive(Clone)]
pub struct Swarm(Arc<Shared>);

pub struct Shared {
    pub(crate) chat: Chat,
    pub(crate) board: Board,
    pub(crate) workspaces: Arc<Workspaces>,
    pub(crate) repository: Repository,
    pub(crate) settings: Settings,
    /// Each run's current workers. Receivers are also notified whenever a run or a job changes.
    pub(crate) live: watch::Sender<LiveWorkers>,
    runners: tokio::sync::Mutex<BTreeMap<i64, RunnerHandle>>,
    /// The conversation in each worker's tab, by run and worker name.
    tabs: Mutex<BTreeMap<(i64, String), ConversationId>>,
}

type RunnerHandle = (JoinHandle<()>, Arc<RunLocks>);
pub type LiveWorkers = BTreeMap<i64, Vec<Worker>>;

/// What a run's jobs share while it is under way.
#[derive(Default)]
pub struct RunLocks {
    /// Wakes the runner so that it takes a new snapshot.
    pub nudge: Notify,
    /// The merge queue. A job holds this from the merge until its files have landed.
    pub queue: tokio::sync::Mutex<()>,
    /// Jobs hold this for reading while they publish, so that the run cannot end between writing
    /// the files and updating the board.
    pub publishing: RwLock<()>,
    /// The checks that failed at the last recheck, with the number of changes at that time.
    pub rechecked: tokio::sync::Mutex<Option<(usize, Vec<String>)>>,
    /// What the rechecks have changed in the project. The run's conclusion tells the owner.
    pub recheck_remarks: Mutex<Vec<String>>,
}

impl std::ops::Deref for Swarm {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Swarm {
    /// Opens the swarm, and resumes any run that an earlier host process left unfinished.
    pub async fn open(
        chat: Chat,
        board: Board,
        workspaces: Arc<Workspaces>,
        store: Store,
        settings: Settings,
    ) -> Result<Self> {
        let swarm = Self(Arc::new(Shared {
            chat,
            board,
            workspaces,
            repository: Repository(store),
            settings,
            live: watch::Sender::default(),
            runners: tokio::sync::Mutex::default(),
            tabs: Mutex::default(),
        }));
        for run in swarm.runs_under_way()? {
            swarm.runners.lock().await.insert(run.id, swarm.spawn_runner(run.id));
        }
        Ok(swarm)
    }

    /// Starts a run. An unfinished run of the same work resumes with a new budget or, if it is
    /// still in progress, is returned unchanged.
    pub async fn start(&self, config: RunConfig) -> Result<Run> {
        let mut runners = self.runners.lock().await;
        let run = self.run_for(config)?;
        if let Some((runner, _)) = runners.get_mut(&run.id) {
            if !runner.is_finished() && self.repository.run(run.id)?.is_under_way() {
                return Ok(run);
            }
            // The runner catches its own panics.
            let _ = runner.await;
        }
        runners.retain(|_, (runner, _)| !runner.is_finished());
        let run = self.repository.put_run(run)?;
        runners.insert(run.id, self.spawn_runner(run.id));
        self.live.send_modify(|_| {});
        Ok(run)
    }

    /// Changes a running swarm's worker targets and limit. A target of `None` returns that role to
    /// automatic scaling.
    pub async fn scale(
        &self,
        workspace: Option<&Path>,
        instances: BTreeMap<String, Option<usize>>,
        max_workers: Option<usize>,
    ) -> Result<Run> {
        let (id, mut config) = match &self.runs_under_way_in(workspace)?[..] {
            [run] => (run.id, run.config.clone()),
            [] => return Err(Code::Conflict.because("No swarm is running.")),
            _ => {
                return Err(
                    Code::Conflict.because("Several swarms are running. Name the workspace.")
                );
            }
        };
        config.max_workers = max_workers.unwrap_or(config.max_workers);
        for (role, target) in instances {
            self.settings.roles.get(&role)?;
            config.instances.remove(&role);
            config.instances.extend(target.map(|target| (role, target)));
        }
        config.check(&self.settings.roles)?;
        self.repository.update_run(id, |run| run.config = config)?;
        self.runners.lock().await.get(&id).inspect(|(_, locks)| locks.nudge.notify_one());
        self.repository.run(id)
    }

    /// Stops the workspace's run, or all runs, and returns once every task has been released. A
    /// reply that is still being generated is kept for when the run resumes.
    pub async fn stop(&self, workspace: Option<&Path>) -> Result<()> {
        let mut runners = self.runners.lock().await;
        for Run { id, .. } in self.runs_under_way_in(workspace)? {
            self.repository.update_run(id, |run| {
                if run.state == RunState::Running {
                    run.state = RunState::Stopped;
                }
            })?;
            if let Some((runner, locks)) = runners.get_mut(&id) {
                locks.nudge.notify_one();
                // The runner catches its own panics.
                let _ = runner.await;
            }
            runners.remove(&id);
        }
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.runs_under_way().is_ok_and(|runs| !runs.is_empty())
    }

    pub fn changes(&self) -> watch::Receiver<LiveWorkers> {
        self.live.subscribe()
    }

    /// Removes jobs and transcript entries older than `age`.
    pub fn prune(&self, age: std::time::Duration) -> Result<()> {
        self.repository.prune(age)
    }

    /// Returns the workspace's last run. With no workspace, it is the last of those under way, or
    /// else of all.
    pub(crate) fn last_run(&self, workspace: Option<&Path>) -> Result<Option<Run>> {
        let mut runs = self.runs_in(workspace)?;
        let index = runs.iter().position(Run::is_under_way).unwrap_or(0);
        Ok((!runs.is_empty()).then(|| runs.swap_remove(index)))
    }

    pub(crate) fn runs_under_way(&self) -> Result<Vec<Run>> {
        self.runs_under_way_in(None)
    }

    pub(crate) fn runs_under_way_in(&self, workspace: Option<&Path>) -> Result<Vec<Run>> {
        Ok(self.runs_in(workspace)?.into_iter().filter(Run::is_under_way).collect())
    }

    fn runs_in(&self, workspace: Option<&Path>) -> Result<Vec<Run>> {
        // A folder that has gone has no real path, but may still have runs.
        let root = workspace.map(|path| dunce::canonicalize(path).unwrap_or_else(|_| path.into()));
        let mut runs = self.repository.runs()?;
        runs.retain(|run| root.as_ref().is_none_or(|root| *root == run.config.workspace));
        Ok(runs)
    }

    /// Returns the run that this configuration would start, resume or join. A new run has id 0.
    pub(crate) fn run_for(&self, mut config: RunConfig) -> Result<Run> {
        config.goal =
            config.goal.map(|goal| goal.trim().to_owned()).filter(|goal| !goal.is_empty());
        config.check(&self.settings.roles)?;
        config.permit.check_sandbox()?;
        let workspace = self.workspaces.get(&config.workspace)?;
        let root = &workspace.root;
        config.workspace = root.clone();
        let overlaps = |it: &Run| {
            root.starts_with(&it.config.workspace) || it.config.workspace.starts_with(root)
        };
        if let Some(other) = self.runs_under_way()?.into_iter().find(overlaps) {
            let why = format!(
                "A swarm is running another job in {}. Wait for it, or stop it with `solweb swarm stop`.",
                other.config.workspace.display()
            );
            let is_same = other.config.is_same_work(&config);
            return if is_same { Ok(other) } else { Err(Code::Conflict.because(why)) };
        }
        workspace.check_open()?;
        config.branch.iter().try_for_each(|branch| workspace.check_branch(branch))?;
        let is_resumed = |it: &Run| it.state != RunState::Done && it.config.is_same_work(&config);
        let last = self.last_run(Some(root))?.filter(is_resumed);
        let messages = last.as_ref().map_or(0, |run| run.messages);
        Ok(Run {
            id: last.as_ref().map_or(0, |run| run.id),
            config,
            state: RunState::Running,
            conclusion: None,
            messages,
            earlier_messages: messages,
            started_at: last.map_or_else(Timestamp::now, |run| run.started_at),
            ended_at: None,
        })
    }

    /// Records the worker's current conversation. A worker has one tab, so its previous
    /// conversation gives that tab up.
    pub(crate) fn occupy(&self, run: i64, worker: &str, conversation: &ConversationId) {
        let mut tabs = self.tabs.lock();
        tabs.retain(|_, held| held != conversation);
        if let Some(last) = tabs.insert((run, worker.into()), conversation.clone()) {
            self.chat.leave(&last, SPARE_TAB);
        }
    }

    pub(crate) fn vacate(&self, run: i64, worker: &str) {
        if let Some(conversation) = self.tabs.lock().remove(&(run, worker.into())) {
            self.chat.leave(&conversation, 0);
        }
    }

    /// Names a lane by its task, if it is one of the swarm's.
    pub(crate) fn describe_lane(&self, workspace: &Path, lane: &LaneId) -> Result<String> {
        for task in self.repository.held_tasks(workspace)? {
            let job = self.repository.job(&JobId::Task(task.clone()).key(0))?;
            if job.is_some_and(|job| job.lane.as_ref() == Some(lane)) {
                return Ok(format!("task {task}"));
            }
        }
        Ok(lane.to_string())
    }

    /// Withdraws a dropped job's pending turn, so that the job sends nothing more.
    pub(crate) fn withdraw(&self, key: &JobKey, presses_stop: bool) -> Result<()> {
        let job = self.repository.job(key)?;
        if let Some(conversation) = job.as_ref().and_then(|job| job.session.conversation()) {
            self.chat.withdraw(conversation, presses_stop);
        }
        Ok(())
    }

    fn spawn_runner(&self, run: i64) -> RunnerHandle {
        let locks = Arc::<RunLocks>::default();
        (tokio::spawn(Runner::run(self.clone(), run, locks.clone())), locks)
    }
}
