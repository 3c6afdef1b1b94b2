//! A cache of expensive steps inside tasks. A step is held under its task's lease.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use solweb_core::{Code, Error, LeaseId, Result, TaskId};
use solweb_store::Json;

use crate::events::EventKind;
use crate::limits::{self, MIB};
use crate::tasks::Task;
use crate::tasks::leases::{self, Extended};
use crate::{Action, Transaction, events, resources, tasks};

const KEPT: i64 = 10_000;

/// Compute a step's fingerprint. It covers the step's name and inputs, the task's payload, and the
/// versions of what the task reads.
#[apply(input)]
pub struct Fingerprint {
    pub task_id: TaskId,
    /// The step's name, such as `build`.
    pub step: String,
    /// The step's inputs, as any JSON.
    #[serde(default)]
    pub inputs: Value,
}

#[apply(output)]
pub struct Fingerprinted {
    pub fingerprint: String,
    /// The version of each resource that the task reads.
    pub versions: BTreeMap<String, i64>,
}

/// Call this before an expensive step. It says whether to execute the step, resume from saved
/// progress, wait for the task that is running it, or reuse its result.
#[apply(input)]
pub struct Acquire {
    pub task_id: TaskId,
    pub lease: LeaseId,
    /// The step's name, such as `build`.
    pub step: String,
    /// The step's inputs, as any JSON.
    #[serde(default)]
    pub inputs: Value,
    /// How long to wait while another task runs the step, up to 600.
    #[serde(default)]
    pub wait_seconds: f64,
}

#[apply(output)]
pub struct Acquired {
    pub action: Advice,
    pub fingerprint: String,
    /// The saved progress, for `resume`.
    pub progress: Value,
    /// The cached result, for `reuse`.
    pub result: Value,
    /// The task that is running the step, or ran it.
    pub holder: TaskId,
}

#[apply(string_enum)]
pub enum Advice {
    Execute,
    Resume,
    Wait,
    Reuse,
}

/// Save the progress of a step that you hold, and extend the task's lease.
#[apply(input)]
pub struct Heartbeat {
    pub task_id: TaskId,
    pub lease: LeaseId,
    pub fingerprint: String,
    /// Any JSON that another worker could resume from.
    pub progress: Option<Value>,
}

/// Store the result of a step that you hold, for reuse.
#[apply(input)]
pub struct Complete {
    pub task_id: TaskId,
    pub lease: LeaseId,
    pub fingerprint: String,
    #[serde(default)]
    pub result: Value,
}

#[apply(output)]
pub struct Completed {
    pub fingerprint: String,
}

operation!(Fingerprint, "swarm_task_step_fingerprint", Reads, Fingerprinted);

impl Action for Fingerprint {
    fn apply(self, transaction: &Transaction) -> Result<Fingerprinted> {
        compute_fingerprint(
            transaction,
            tasks::load_stored(transaction, &self.task_id)?,
            &self.step,
            self.inputs,
        )
    }
}

operation!(Acquire, "swarm_task_step_acquire", Changes, Acquired);

impl Action for Acquire {
    fn apply(self, transaction: &Transaction) -> Result<Acquired> {
        let Self { task_id, lease, step, inputs, .. } = self;
        let fingerprint = compute_fingerprint(
            transaction,
            leases::leased_task(transaction, &task_id, &lease)?,
            &step,
            inputs,
        )?
        .fingerprint;
        let sql =
            "SELECT task, progress, step.result, step.lease != ?2 AND holder.lease IS step.lease
                   FROM board_steps AS step LEFT JOIN board_tasks AS holder ON holder.id = task
                   WHERE fingerprint = ?1";
        let known: Option<(_, Option<Json<_>>, Option<Json<_>>, bool)> =
            transaction.row(sql, (&fingerprint, &lease))?;
        let (action, holder, progress, result) = match known {
            Some((holder, _, Some(Json(result)), _)) => {
                (Advice::Reuse, holder, Value::Null, result)
            }
            Some((holder, _, _, true)) => (Advice::Wait, holder, Value::Null, Value::Null),
            Some((_, Some(Json(progress)), ..)) => (Advice::Resume, task_id, progress, Value::Null),
            _ => (Advice::Execute, task_id, Value::Null, Value::Null),
        };
        if matches!(action, Advice::Execute | Advice::Resume) {
            let sql = "INSERT INTO board_steps (fingerprint, task, lease) VALUES (?1, ?2, ?3)
                       ON CONFLICT DO UPDATE SET task = ?2, lease = ?3";
            transaction.run(sql, (&fingerprint, &holder, &lease))?;
            events::log(
                transaction,
                EventKind::StepAcquired,
                Some(&holder),
                &json!({"step": step, "action": action}),
            )?;
            let sql = "DELETE FROM board_steps WHERE seq <= (SELECT max(seq) FROM board_steps) - ?
                       AND (result IS NOT NULL OR lease IS NOT (SELECT lease FROM board_tasks WHERE id = task))";
            transaction.run(sql, [KEPT])?;
        }
        Ok(Acquired { action, fingerprint, progress, result, holder })
    }

    fn wait_seconds(&self) -> f64 {
        self.wait_seconds
    }

    fn is_nothing(output: &Acquired) -> bool {
        output.action == Advice::Wait
    }
}

operation!(Heartbeat, "swarm_task_step_heartbeat", Changes, Extended);

impl Action for Heartbeat {
    fn apply(self, transaction: &Transaction) -> Result<Extended> {
        let Self { task_id, lease, fingerprint, progress } = self;
        progress.iter().try_for_each(|progress| limits::value("The progress", progress, MIB))?;
        let extended =
            leases::Heartbeat { task_id, lease, lease_seconds: None }.apply(transaction)?;
        let sql = "UPDATE board_steps SET progress = coalesce(?, progress)
                   WHERE fingerprint = ? AND lease = ? AND result IS NULL";
        match transaction.run(sql, (progress.map(Json), &fingerprint, &extended.lease))? {
            0 => Err(not_held()),
            _ => Ok(extended),
        }
    }
}

operation!(Complete, "swarm_task_step_complete", Changes, Completed);

impl Action for Complete {
    fn apply(self, transaction: &Transaction) -> Result<Completed> {
        let Self { task_id, lease, fingerprint, result } = self;
        limits::value("The result", &result, MIB)?;
        leases::leased_task(transaction, &task_id, &lease)?;
        let sql = "UPDATE board_steps SET result = ?1, progress = NULL
                   WHERE fingerprint = ?2 AND lease = ?3 AND coalesce(result, ?1) = ?1";
        if transaction.run(sql, (Json(result), &fingerprint, &lease))? == 0 {
            return Err(not_held());
        }
        events::log(
            transaction,
            EventKind::StepCompleted,
            Some(&task_id),
            &json!({"fingerprint": fingerprint}),
        )?;
        Ok(Completed { fingerprint })
    }
}

fn compute_fingerprint(
    transaction: &Transaction,
    task: Task,
    step: &str,
    inputs: Value,
) -> Result<Fingerprinted> {
    limits::name("The step", step)?;
    limits::value("The inputs", &inputs, MIB)?;
    let versions =
        task.spec.reads.into_iter().map(|name| {
            resources::current_version(transaction, &name).map(|version| (name, version))
        });
    let versions: BTreeMap<_, _> = versions.collect::<Result<_>>()?;
    let mut covered = vec![json!(step), inputs, task.spec.payload, json!(versions)];
    covered.extend(task.spec.project.map(|project| json!(project)));
    let mut covered = Value::Array(covered);
    covered.sort_all_objects();
    Ok(Fingerprinted { fingerprint: hex::encode(Sha256::digest(covered.to_string())), versions })
}

fn not_held() -> Error {
    Code::Conflict
        .because("This lease is not running that step. Ask swarm_task_step_acquire first.")
}
