//! Actions for a worker: claim a task, keep its lease alive, and release it.

use jiff::Timestamp;
use serde_json::{Value, json};
use solweb_core::{Code, LeaseId, Result, TaskId};

use super::{Block, BlockKind, Reason, Status, Task, queue};
use crate::events::EventKind;
use crate::transaction::time;
use crate::{Action, Transaction, events, limits, supersteps, tasks};

const DEFAULT_LEASE_MS: i64 = 300_000;
const LEASE_SECONDS: std::ops::RangeInclusive<f64> = 0.1..=86_400.0;

/// Take the next ready task, or a given one, under a lease. Keep the lease alive with
/// swarm_task_heartbeat, and end it with swarm_task_release.
#[apply(input)]
pub struct Claim {
    /// Your worker name.
    pub worker: String,
    pub task_id: Option<TaskId>,
    /// How long the lease lasts without a heartbeat. Defaults to 300.
    pub lease_seconds: Option<f64>,
    /// Among tasks of equal priority, those that prefer this role come first.
    pub role: Option<String>,
    /// Your capabilities. You get no task that requires others.
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// Take the next task only from these projects, or of none. Over MCP it is your repository's.
    #[serde(default)]
    pub projects: Vec<std::path::PathBuf>,
    /// How long to wait if nothing is ready, up to 600.
    #[serde(default)]
    pub wait_seconds: f64,
}

#[apply(output)]
pub struct Claimed {
    /// Null when nothing is ready.
    pub task: Option<Task>,
    /// Null when nothing is ready.
    pub lease: Option<LeaseId>,
    /// Why the requested task could not be claimed.
    pub reason: Option<Reason>,
}

/// Extend a lease. If this fails with stale_lease, stop working on the task.
#[apply(input)]
pub struct Heartbeat {
    pub task_id: TaskId,
    pub lease: LeaseId,
    /// The new duration, from now. Defaults to the claim's.
    pub lease_seconds: Option<f64>,
}

#[apply(output)]
pub struct Extended {
    pub task_id: TaskId,
    pub lease: LeaseId,
    pub lease_expires_at: Timestamp,
}

/// Settle the race between cancelling a task and publishing its files. While the flag is set, a
/// cancel is refused.
#[apply(input)]
pub struct SetPublishing {
    pub task_id: TaskId,
    pub lease: LeaseId,
    /// Set this to false if publishing failed.
    pub is_publishing: bool,
}

/// End a lease and report the task's outcome.
#[apply(input)]
pub struct Release {
    pub task_id: TaskId,
    pub lease: LeaseId,
    /// `ready` returns the task to the queue. Neither `ready` nor `blocked` uses an attempt.
    pub status: Outcome,
    /// The result, as any JSON.
    #[serde(default)]
    pub result: Value,
    /// Why the task failed or is blocked.
    pub reason: Option<String>,
    /// With `failed`, false ends the task even if it has attempts left.
    pub retryable: Option<bool>,
    /// The kind of block, with `blocked`. Defaults to `recoverable`.
    pub kind: Option<BlockKind>,
}

#[apply(string_enum)]
#[derive(Default)]
pub enum Outcome {
    #[default]
    Done,
    Failed,
    Blocked,
    Ready,
}

operation!(Claim, "swarm_task_claim", Changes, Claimed);

impl Action for Claim {
    fn apply(self, transaction: &Transaction) -> Result<Claimed> {
        limits::name("The worker", &self.worker)?;
        limits::count("capabilities", self.capabilities.len(), 1000)?;
        limits::count("projects", self.projects.len(), 1000)?;
        let span = span(self.lease_seconds)?.unwrap_or(DEFAULT_LEASE_MS);
        let nothing = |reason| Ok(Claimed { task: None, lease: None, reason });
        let id = match self.task_id {
            Some(id) => match queue::obstacle(tasks::load(transaction, &id)?, &self.capabilities) {
                None => id,
                reason => return nothing(reason),
            },
            None => {
                match queue::next_task(
                    transaction,
                    self.role.as_deref(),
                    &self.capabilities,
                    &self.projects,
                )? {
                    Some(id) => id,
                    None => return nothing(None),
                }
            }
        };
        let mut task = tasks::load_stored(transaction, &id)?;
        task.attempts += 1;
        let data = json!({"worker": self.worker, "attempt": task.attempts});
        let lease = Some(LeaseId::from(format!(
            "lease-{}",
            events::log(transaction, EventKind::TaskClaimed, Some(&id), &data)?
        )));
        task.status = Status::Claimed;
        task.worker = Some(self.worker);
        task.inner.lease = lease.clone();
        task.inner.lease_span = Some(span);
        task.lease_expires_at = Some(time(transaction.now() + span));
        tasks::save(transaction, &task)?;
        Ok(Claimed { task: Some(tasks::load(transaction, &id)?), lease, reason: None })
    }

    fn wait_seconds(&self) -> f64 {
        self.wait_seconds
    }

    fn is_nothing(output: &Claimed) -> bool {
        output.task.is_none()
    }
}

operation!(Heartbeat, "swarm_task_heartbeat", Changes, Extended);

impl Action for Heartbeat {
    fn apply(self, transaction: &Transaction) -> Result<Extended> {
        let Self { task_id, lease, lease_seconds } = self;
        let span =
            span(lease_seconds)?.or(leased_task(transaction, &task_id, &lease)?.inner.lease_span);
        let until = transaction.now() + span.unwrap_or(DEFAULT_LEASE_MS);
        transaction
            .run("UPDATE board_tasks SET lease_expires_at = ? WHERE id = ?", (until, &task_id))?;
        Ok(Extended { task_id, lease, lease_expires_at: time(until) })
    }
}

operation!(SetPublishing, "set_publishing", Changes, ());

impl Action for SetPublishing {
    fn apply(self, transaction: &Transaction) -> Result<()> {
        leased_task(transaction, &self.task_id, &self.lease)?;
        let ended = "DELETE FROM board_counters WHERE name GLOB 'publishing *' AND (name = ? OR substr(name, 12)
                     NOT IN (SELECT lease FROM board_tasks WHERE status = 'claimed'))";
        transaction.run(ended, [publishing_mark(&self.lease)])?;
        if self.is_publishing {
            transaction.count_up(&publishing_mark(&self.lease))?;
        }
        Ok(())
    }
}

operation!(Release, "swarm_task_release", Changes, Task);

impl Action for Release {
    fn apply(self, transaction: &Transaction) -> Result<Task> {
        let Self { task_id, lease, status, result, reason, retryable, kind } = self;
        limits::value("The result", &result, limits::MIB)?;
        limits::note("The reason", &reason)?;
        require!(
            (kind.is_none() || status == Outcome::Blocked)
                && (retryable.is_none() || status != Outcome::Blocked),
            InvalidRequest,
            "`kind` goes only with the status \"blocked\", and `retryable` with \"failed\"."
        );
        let mut task = releasable_task(transaction, &task_id, &lease)?;
        if status == Outcome::Done || !result.is_null() {
            task.result = result;
        }
        match status {
            Outcome::Done => finish(transaction, task)?,
            Outcome::Ready => hand_back(transaction, task, reason.as_deref())?,
            Outcome::Failed => {
                let reason = reason.unwrap_or_else(|| "The worker gave no reason.".into());
                fail_attempt(transaction, task, reason, retryable.unwrap_or(true))?;
            }
            Outcome::Blocked => {
                let kind = kind.unwrap_or(BlockKind::Recoverable);
                let reason = reason.unwrap_or_default();
                let block = Block { kind, reason, interrupt_id: None, options: Vec::new() };
                block_task(transaction, task, block, EventKind::TaskBlocked)?;
            }
        }
        tasks::load(transaction, &task_id)
    }
}

pub(crate) fn leased_task(transaction: &Transaction, id: &TaskId, lease: &LeaseId) -> Result<Task> {
    let task = tasks::load_stored(transaction, id)?;
    require!(
        task.inner.lease.as_deref() == Some(lease),
        StaleLease,
        "That lease does not hold task {id}, which is {}. Stop working on it, and claim again.",
        if task.status == Status::Claimed {
            "under another".into()
        } else {
            task.status.to_string()
        }
    );
    Ok(task)
}

pub(crate) fn is_publishing(transaction: &Transaction, task: &Task) -> Result<bool> {
    let sql = "SELECT value FROM board_counters WHERE name = ?";
    Ok(transaction.value::<i64>(sql, [task.lease().map(publishing_mark)])?.is_some())
}

pub(crate) fn releasable_task(
    transaction: &Transaction,
    id: &TaskId,
    lease: &LeaseId,
) -> Result<Task> {
    let task = leased_task(transaction, id, lease)?;
    match &task.superstep_id {
        None => Ok(task),
        Some(superstep) => Err(Code::Conflict.because(format!(
            "Task {id} belongs to superstep {superstep}. Use swarm_superstep_stage or \
             swarm_superstep_fail."
        ))),
    }
}

pub(crate) fn finish(transaction: &Transaction, task: Task) -> Result<()> {
    let data = json!({"worker": task.worker});
    tasks::advance(
        transaction,
        Task { error: None, ..task },
        Status::Done,
        EventKind::TaskDone,
        data,
    )
}

/// Releases a task back to `ready` without using up an attempt.
pub(crate) fn hand_back(transaction: &Transaction, task: Task, reason: Option<&str>) -> Result<()> {
    let data = json!({"worker": task.worker, "reason": reason});
    tasks::advance(transaction, refunded(task), Status::Ready, EventKind::TaskReleased, data)
}

pub(crate) fn block_task(
    transaction: &Transaction,
    task: Task,
    block: Block,
    event: EventKind,
) -> Result<()> {
    let data =
        json!({"kind": block.kind, "reason": block.reason, "interrupt_id": block.interrupt_id});
    tasks::advance(
        transaction,
        Task { blocked: Some(block), ..refunded(task) },
        Status::Blocked,
        event,
        data,
    )
}

pub(crate) fn fail_attempt(
    transaction: &Transaction,
    task: Task,
    reason: String,
    retryable: bool,
) -> Result<()> {
    let (status, event) = if retryable && task.attempts < task.spec.max_attempts {
        (Status::Ready, EventKind::TaskAttemptFailed)
    } else {
        (Status::Failed, EventKind::TaskFailed)
    };
    let data = json!({"worker": task.worker, "attempt": task.attempts, "reason": reason});
    tasks::advance(transaction, Task { error: Some(reason), ..task }, status, event, data)
}

/// Fails the attempt of each task whose lease had expired at time `by`. Leases are handled one
/// at a time, because failing a superstep releases its other members without using their
/// attempts.
pub(crate) fn expire_leases(transaction: &Transaction, by: i64) -> Result<()> {
    let sql = "SELECT id FROM board_tasks WHERE lease_expires_at <= ?
               ORDER BY lease_expires_at LIMIT 1";
    while let Some(id) = transaction.value::<TaskId>(sql, [by])? {
        fail_attempt(
            transaction,
            tasks::load_stored(transaction, &id)?,
            "The lease ran out.".into(),
            true,
        )?;
        supersteps::fail_superstep_of(transaction, &id, "let its lease run out")?;
    }
    Ok(())
}

pub(crate) fn next_expiry(transaction: &Transaction) -> Result<Option<i64>> {
    transaction.value(
        "SELECT min(lease_expires_at) FROM board_tasks WHERE lease_expires_at IS NOT NULL",
        [],
    )
}

/// Returns the name of the counter that marks a task as publishing. The name includes the lease, so
/// the mark stops applying when the lease ends.
fn publishing_mark(lease: &LeaseId) -> String {
    format!("publishing {lease}")
}

fn refunded(task: Task) -> Task {
    let under_way = u32::from(task.status == Status::Claimed);
    Task { attempts: task.attempts.saturating_sub(under_way), ..task }
}

fn span(seconds: Option<f64>) -> Result<Option<i64>> {
    require!(
        seconds.is_none_or(|seconds| LEASE_SECONDS.contains(&seconds)),
        InvalidRequest,
        "lease_seconds must be between {} and {}.",
        LEASE_SECONDS.start(),
        LEASE_SECONDS.end()
    );
    Ok(seconds.map(|seconds| (seconds * 1000.0) as i64))
}
