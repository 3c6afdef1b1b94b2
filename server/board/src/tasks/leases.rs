//! Actions for a worker: claim a task, keep its lease alive, and release it.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Block, BlockKind, Reason, Status, Task, queue};
use crate::transaction::time;
use crate::{Action, Effect, Error, Result, Transaction, limits};

const DEFAULT_LEASE_MS: i64 = 300_000;
const LEASE_SECONDS: std::ops::RangeInclusive<f64> = 0.1..=86_400.0;

/// Take the next ready task, or a given one, under a lease. Keep the lease alive with
/// swarm_task_heartbeat, and end it with swarm_task_release.
#[apply(input)]
pub struct Claim {
    /// Your worker name.
    pub worker: String,
    pub task_id: Option<String>,
    /// How long the lease lasts without a heartbeat. Defaults to 300.
    pub lease_seconds: Option<f64>,
    /// Among tasks of equal priority, those that prefer this role come first.
    pub role: Option<String>,
    /// Your capabilities. You get no task that requires others.
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// How long to wait if nothing is ready, up to 600.
    #[serde(default)]
    pub wait_seconds: f64,
}

#[apply(output)]
pub struct Claimed {
    /// Null when nothing is ready.
    pub task: Option<Task>,
    /// Null when nothing is ready.
    pub lease: Option<String>,
    /// Why the requested task could not be claimed.
    pub reason: Option<Reason>,
}

/// Extend a lease. If this fails with stale_lease, stop working on the task.
#[apply(input)]
pub struct Heartbeat {
    pub task_id: String,
    pub lease: String,
    /// The new duration, from now. Defaults to the claim's.
    pub lease_seconds: Option<f64>,
}

#[apply(output)]
pub struct Extended {
    pub task_id: String,
    pub lease: String,
    pub lease_expires_at: Timestamp,
}

/// Settle the race between cancelling a task and publishing its files. While the flag is set, a
/// cancel is refused.
#[apply(input)]
pub struct SetPublishing {
    pub task_id: String,
    pub lease: String,
    /// Set this to false if publishing failed.
    pub is_publishing: bool,
}

/// End a lease and report the task's outcome.
#[apply(input)]
pub struct Release {
    pub task_id: String,
    pub lease: String,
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

#[apply(word)]
#[derive(Default)]
pub enum Outcome {
    #[default]
    Done,
    Failed,
    Blocked,
    Ready,
}

impl Action for Claim {
    const NAME: &str = "swarm_task_claim";
    const EFFECT: Effect = Effect::Changes;
    type Output = Claimed;

    fn apply(self, transaction: &Transaction) -> Result<Claimed> {
        limits::name("The worker", &self.worker)?;
        limits::count("capabilities", self.capabilities.len(), 1000)?;
        let span = span(self.lease_seconds)?.unwrap_or(DEFAULT_LEASE_MS);
        let nothing = |reason| Ok(Claimed { task: None, lease: None, reason });
        let id = match self.task_id {
            Some(id) => match queue::obstacle(transaction.task(&id)?, &self.capabilities) {
                None => id,
                reason => return nothing(reason),
            },
            None => match transaction.next_task(self.role.as_deref(), &self.capabilities)? {
                Some(id) => id,
                None => return nothing(None),
            },
        };
        let mut task = transaction.stored_task(&id)?;
        task.attempts += 1;
        let data = json!({"worker": self.worker, "attempt": task.attempts});
        let lease = Some(format!("lease-{}", transaction.log("task.claimed", Some(&id), &data)?));
        (task.status, task.worker) = (Status::Claimed, Some(self.worker));
        (task.inner.lease, task.inner.lease_span) = (lease.clone(), Some(span));
        task.lease_expires_at = Some(time(transaction.now + span));
        transaction.save(&task)?;
        Ok(Claimed { task: Some(transaction.task(&id)?), lease, reason: None })
    }

    fn wait_seconds(&self) -> f64 {
        self.wait_seconds
    }

    fn is_nothing(output: &Claimed) -> bool {
        output.task.is_none()
    }
}

impl Action for Heartbeat {
    const NAME: &str = "swarm_task_heartbeat";
    const EFFECT: Effect = Effect::Changes;
    type Output = Extended;

    fn apply(self, transaction: &Transaction) -> Result<Extended> {
        let Self { task_id, lease, lease_seconds } = self;
        let span =
            span(lease_seconds)?.or(transaction.leased_task(&task_id, &lease)?.inner.lease_span);
        let until = transaction.now + span.unwrap_or(DEFAULT_LEASE_MS);
        transaction
            .run("UPDATE board_tasks SET lease_expires_at = ? WHERE id = ?", (until, &task_id))?;
        Ok(Extended { task_id, lease, lease_expires_at: time(until) })
    }
}

impl Action for SetPublishing {
    const NAME: &str = "set_publishing";
    const EFFECT: Effect = Effect::Changes;
    type Output = ();

    fn apply(self, transaction: &Transaction) -> Result<()> {
        transaction.leased_task(&self.task_id, &self.lease)?;
        let ended = "DELETE FROM board_counters WHERE name GLOB 'publishing *' AND (name = ? OR substr(name, 12)
                     NOT IN (SELECT lease FROM board_tasks WHERE status = 'claimed'))";
        transaction.run(ended, [publishing_mark(&self.lease)])?;
        if self.is_publishing {
            transaction.count_up(&publishing_mark(&self.lease))?;
        }
        Ok(())
    }
}

impl Action for Release {
    const NAME: &str = "swarm_task_release";
    const EFFECT: Effect = Effect::Changes;
    type Output = Task;

    fn apply(self, transaction: &Transaction) -> Result<Task> {
        let Self { task_id, lease, status, result, reason, retryable, kind } = self;
        limits::value("The result", &result, limits::MIB)?;
        limits::note("The reason", &reason)?;
        require!(
            (kind.is_none() || status == Outcome::Blocked)
                && (retryable.is_none() || status != Outcome::Blocked),
            Invalid,
            "`kind` goes only with the status \"blocked\", and `retryable` with \"failed\"."
        );
        let mut task = transaction.releasable_task(&task_id, &lease)?;
        if status == Outcome::Done || !result.is_null() {
            task.result = result;
        }
        match status {
            Outcome::Done => transaction.finish(task)?,
            Outcome::Ready => transaction.hand_back(task, reason.as_deref())?,
            Outcome::Failed => {
                let reason = reason.unwrap_or_else(|| "The worker gave no reason.".into());
                transaction.fail_attempt(task, reason, retryable.unwrap_or(true))?;
            }
            Outcome::Blocked => {
                let kind = kind.unwrap_or(BlockKind::Recoverable);
                let reason = reason.unwrap_or_default();
                let block = Block { kind, reason, interrupt_id: None, options: Vec::new() };
                transaction.block(task, block, "task.blocked")?;
            }
        }
        transaction.task(&task_id)
    }
}

impl Transaction<'_> {
    pub(crate) fn leased_task(&self, id: &str, lease: &str) -> Result<Task> {
        let task = self.stored_task(id)?;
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

    pub(crate) fn is_publishing(&self, task: &Task) -> Result<bool> {
        let sql = "SELECT value FROM board_counters WHERE name = ?";
        Ok(self.value::<i64>(sql, [task.lease().map(publishing_mark)])?.is_some())
    }

    pub(crate) fn releasable_task(&self, id: &str, lease: &str) -> Result<Task> {
        let task = self.leased_task(id, lease)?;
        match &task.superstep_id {
            None => Ok(task),
            Some(superstep) => Err(Error::Conflict(format!(
                "Task {id} belongs to superstep {superstep}. Use swarm_superstep_stage or \
                 swarm_superstep_fail."
            ))),
        }
    }

    pub(crate) fn finish(&self, task: Task) -> Result<()> {
        let data = json!({"worker": task.worker});
        self.advance(Task { error: None, ..task }, Status::Done, "task.done", data)
    }

    /// Releases a task back to `ready` without using up an attempt.
    pub(crate) fn hand_back(&self, task: Task, reason: Option<&str>) -> Result<()> {
        let data = json!({"worker": task.worker, "reason": reason});
        self.advance(refunded(task), Status::Ready, "task.released", data)
    }

    pub(crate) fn block(&self, task: Task, block: Block, event: &str) -> Result<()> {
        let data =
            json!({"kind": block.kind, "reason": block.reason, "interrupt_id": block.interrupt_id});
        self.advance(Task { blocked: Some(block), ..refunded(task) }, Status::Blocked, event, data)
    }

    pub(crate) fn fail_attempt(&self, task: Task, reason: String, retryable: bool) -> Result<()> {
        let (status, event) = match retryable && task.attempts < task.spec.max_attempts {
            true => (Status::Ready, "task.attempt_failed"),
            false => (Status::Failed, "task.failed"),
        };
        let data = json!({"worker": task.worker, "attempt": task.attempts, "reason": reason});
        self.advance(Task { error: Some(reason), ..task }, status, event, data)
    }

    /// Fails the attempt of each task whose lease had expired at time `by`. Leases are handled one
    /// at a time, because failing a superstep releases its other members without using their
    /// attempts.
    pub(crate) fn expire_leases(&self, by: i64) -> Result<()> {
        let sql = "SELECT id FROM board_tasks WHERE lease_expires_at <= ?
                   ORDER BY lease_expires_at LIMIT 1";
        while let Some(id) = self.value::<String>(sql, [by])? {
            self.fail_attempt(self.stored_task(&id)?, "The lease ran out.".into(), true)?;
            self.fail_superstep_of(&id, "let its lease run out")?;
        }
        Ok(())
    }

    pub(crate) fn next_expiry(&self) -> Result<Option<i64>> {
        self.value(
            "SELECT min(lease_expires_at) FROM board_tasks WHERE lease_expires_at IS NOT NULL",
            [],
        )
    }
}

/// Returns the name of the counter that marks a task as publishing. The name includes the lease, so
/// the mark stops applying when the lease ends.
fn publishing_mark(lease: &str) -> String {
    format!("publishing {lease}")
}

fn refunded(task: Task) -> Task {
    let under_way = u32::from(task.status == Status::Claimed);
    Task { attempts: task.attempts.saturating_sub(under_way), ..task }
}

fn span(seconds: Option<f64>) -> Result<Option<i64>> {
    require!(
        seconds.is_none_or(|seconds| LEASE_SECONDS.contains(&seconds)),
        Invalid,
        "lease_seconds must be between {} and {}.",
        LEASE_SECONDS.start(),
        LEASE_SECONDS.end()
    );
    Ok(seconds.map(|seconds| (seconds * 1000.0) as i64))
}
