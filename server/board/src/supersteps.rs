//! Supersteps, which are barriers: several tasks' results become visible together or not at all.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rusqlite::{Row, params};
use serde_json::{Value, json};
use solweb_core::{Code, LeaseId, Result, TaskId};
use solweb_store::Json;

use crate::events::EventKind;
use crate::limits::{self, MIB};
use crate::resources::ResourceLocks;
use crate::tasks::{Status, Task, leases};
use crate::transaction::{newest_first_bound, time};
use crate::{Action, Transaction, events, status, tasks};

const MAX_MEMBERS: usize = 1000;
const MAX_STAGED: usize = 4 * MIB;
const KEPT: i64 = 1000;
const SELECT: &str =
    "SELECT seq, id, status, members, reason, created_at, ended_at, began FROM board_supersteps";

#[apply(output)]
pub struct Superstep {
    pub id: String,
    pub status: Phase,
    pub task_ids: Vec<TaskId>,
    /// The members that have not staged a result.
    pub unstaged: Vec<TaskId>,
    /// Why it failed or was aborted.
    pub reason: Option<String>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    #[serde(skip)]
    began: i64,
}

#[apply(string_enum)]
pub enum Phase {
    Open,
    Committed,
    Failed,
    Aborted,
}

#[apply(output)]
pub struct Staged {
    pub task_id: TaskId,
    pub result: Value,
    pub writes: BTreeMap<String, Value>,
}

#[apply(output)]
pub struct WholeSuperstep {
    #[serde(flatten)]
    pub superstep: Superstep,
    /// The staged results, which are kept even after a failure.
    pub staged: Vec<Staged>,
}

#[apply(output)]
pub struct Supersteps {
    pub supersteps: Vec<Superstep>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<i64>,
}

/// Put tasks behind one barrier. Their workers stage results instead of releasing, and keep their
/// leases alive until the commit.
#[apply(input)]
pub struct Begin {
    /// The members. None may be ended, blocked, or waiting for a dependency or the graph.
    pub task_ids: Vec<TaskId>,
}

/// Stage a member's result, unpublished until the commit. Staging again replaces it.
#[apply(input)]
pub struct Stage {
    pub superstep_id: String,
    pub task_id: TaskId,
    pub lease: LeaseId,
    #[serde(default)]
    pub result: Value,
    /// Keys and values for the shared status store.
    #[serde(default)]
    pub writes: BTreeMap<String, Value>,
}

/// Publish all staged results and mark every member done. Conflicting writes fail the superstep.
#[apply(input)]
pub struct Commit {
    pub superstep_id: String,
}

/// Fail a superstep. Nothing is published, and its members return to ready.
#[apply(input)]
pub struct Fail {
    pub superstep_id: String,
    pub reason: String,
    /// The member at fault. Only it loses an attempt.
    pub task_id: Option<TaskId>,
    /// That member's lease.
    pub lease: Option<LeaseId>,
}

/// Abort a superstep. Nothing is published, and its members return to ready, losing no attempt.
#[apply(input)]
pub struct Abort {
    pub superstep_id: String,
    pub reason: Option<String>,
}

/// Read a superstep and its staged results.
#[apply(input)]
pub struct Get {
    pub superstep_id: String,
}

/// List supersteps, newest first.
#[apply(paged_input)]
pub struct List {
    pub status: Option<Phase>,
    /// The previous page's `next`.
    pub after: Option<i64>,
}

operation!(Begin, "swarm_superstep_begin", Changes, Superstep);

impl Action for Begin {
    fn apply(self, transaction: &Transaction) -> Result<Superstep> {
        let members = &self.task_ids;
        require!(!members.is_empty(), InvalidRequest, "A superstep needs at least one task.");
        limits::count("tasks", members.len(), MAX_MEMBERS)?;
        let seq = transaction.count_up("superstep")?;
        let id = format!("superstep-{seq}");
        // Members keep their resources until the commit, so two barriers could wait for each other.
        let mut resource_locks = ResourceLocks::default();
        let sql = "SELECT task.id, uses FROM board_supersteps AS step, json_each(members)
                   CROSS JOIN board_tasks AS task ON task.id = value
                   WHERE step.status = 'open' AND uses IS NOT NULL";
        for (member, Json(uses)) in transaction.rows::<(TaskId, _)>(sql, [])? {
            resource_locks.add(&member, uses);
        }
        for member in members {
            let task = tasks::load_stored(transaction, member)?;
            require!(
                matches!(task.status, Status::Ready | Status::Claimed),
                Conflict,
                "Task {member} is {}, but a member must be ready or claimed.",
                task.status
            );
            require!(
                task.superstep_id.is_none(),
                Conflict,
                "Task {member} is in a superstep already."
            );
            if let Some(uses) = task.spec.uses() {
                if let Some(reason) = resource_locks.obstacle(&uses) {
                    return Err(Code::Conflict.because(format!(
                        "Task {member} cannot run beside the members of this or another superstep. {}",
                        reason.message
                    )));
                }
                resource_locks.add(member, uses);
            }
            tasks::save(transaction, &Task { superstep_id: Some(id.clone()), ..task })?;
        }
        let began = events::log(
            transaction,
            EventKind::SuperstepBegun,
            None,
            &json!({"superstep_id": id}),
        )?;
        let sql = "INSERT INTO board_supersteps (seq, id, status, began, created_at, members)
                   VALUES (?, ?, 'open', ?, ?, ?)";
        transaction.run(sql, params![seq, id, began, transaction.now(), Json(members)])?;
        let sql = "DELETE FROM board_supersteps WHERE seq <= ? AND status != 'open' RETURNING id";
        for old in transaction.column::<String>(sql, [seq - KEPT])? {
            transaction.run("DELETE FROM board_staged WHERE superstep = ?", [old])?;
        }
        load_superstep(transaction, &id)
    }
}

operation!(Stage, "swarm_superstep_stage", Changes, Superstep);

impl Action for Stage {
    fn apply(self, transaction: &Transaction) -> Result<Superstep> {
        let Self { superstep_id: id, task_id, lease, result, writes } = self;
        limits::value("The result", &result, MIB)?;
        writes.iter().try_for_each(|(key, value)| status::check(key, value))?;
        load_member(transaction, &open_superstep(transaction, &id)?, &task_id, &lease)?;
        events::log(
            transaction,
            EventKind::SuperstepStaged,
            Some(&task_id),
            &json!({"superstep_id": id}),
        )?;
        let staged = Staged { task_id, result, writes };
        let sql = "INSERT OR REPLACE INTO board_staged VALUES (?, ?, ?)";
        transaction.run(sql, (&id, &staged.task_id, Json(&staged)))?;
        let sql = "SELECT sum(octet_length(staged)) FROM board_staged WHERE superstep = ?";
        let bytes = transaction.value::<u32>(sql, [&id])?.unwrap_or(0);
        limits::count("bytes staged in this superstep", bytes as usize, MAX_STAGED)?;
        load_superstep(transaction, &id)
    }
}

operation!(Commit, "swarm_superstep_commit", Changes, Superstep);

impl Action for Commit {
    fn apply(self, transaction: &Transaction) -> Result<Superstep> {
        let id = &self.superstep_id;
        let known = load_superstep(transaction, id)?;
        if known.status == Phase::Committed {
            return Ok(known);
        }
        let superstep = open_superstep(transaction, id)?;
        require!(
            superstep.unstaged.is_empty(),
            Conflict,
            "Superstep {id} still waits for {} to stage.",
            solweb_core::text::some_of(&superstep.unstaged)
        );
        let staged = load_staged(transaction, id)?;
        if let Some(conflict) = find_conflict(transaction, &staged, superstep.began)? {
            cancel_superstep(transaction, &superstep, Phase::Failed, &conflict)?;
            return Err(Code::SuperstepFailed
                .because(format!("Superstep {id} failed, and published nothing. {conflict}")));
        }
        for Staged { task_id, result, writes } in staged {
            writes
                .iter()
                .try_for_each(|(key, value)| status::set_status(transaction, key, value))?;
            leases::finish(
                transaction,
                Task { result, superstep_id: None, ..tasks::load_stored(transaction, &task_id)? },
            )?;
        }
        end_superstep(transaction, id, Phase::Committed, None)?;
        load_superstep(transaction, id)
    }
}

operation!(Fail, "swarm_superstep_fail", Destroys, Superstep);

impl Action for Fail {
    fn apply(self, transaction: &Transaction) -> Result<Superstep> {
        limits::note("The reason", &self.reason)?;
        let superstep = open_superstep(transaction, &self.superstep_id)?;
        match (&self.task_id, &self.lease) {
            (None, None) => {}
            (Some(id), Some(lease)) => {
                leases::fail_attempt(
                    transaction,
                    load_member(transaction, &superstep, id, lease)?,
                    self.reason.clone(),
                    true,
                )?;
            }
            _ => return Err(Code::InvalidRequest.because("`task_id` and `lease` go together.")),
        }
        cancel_superstep(transaction, &superstep, Phase::Failed, &self.reason)?;
        load_superstep(transaction, &superstep.id)
    }
}

operation!(Abort, "swarm_superstep_abort", Destroys, Superstep);

impl Action for Abort {
    fn apply(self, transaction: &Transaction) -> Result<Superstep> {
        limits::note("The reason", &self.reason)?;
        let superstep = open_superstep(transaction, &self.superstep_id)?;
        cancel_superstep(
            transaction,
            &superstep,
            Phase::Aborted,
            self.reason.as_deref().unwrap_or("It was aborted."),
        )?;
        load_superstep(transaction, &superstep.id)
    }
}

operation!(Get, "swarm_superstep_get", Reads, WholeSuperstep);

impl Action for Get {
    fn apply(self, transaction: &Transaction) -> Result<WholeSuperstep> {
        let id = &self.superstep_id;
        Ok(WholeSuperstep {
            superstep: load_superstep(transaction, id)?,
            staged: load_staged(transaction, id)?,
        })
    }
}

operation!(List, "swarm_superstep_list", Reads, Supersteps);

impl Action for List {
    fn apply(self, transaction: &Transaction) -> Result<Supersteps> {
        let sql =
            format!("{SELECT} WHERE seq < ? AND status = coalesce(?, status) ORDER BY seq DESC");
        let params = (newest_first_bound(self.after), self.status);
        let (supersteps, next) = transaction.page(self.page_size(), &sql, params, |row| {
            read_superstep(transaction, row).map(Some)
        })?;
        Ok(Supersteps { supersteps, next })
    }
}

/// Fails the task's superstep, if it has one. Call this when a member's lease ends other than
/// through the barrier.
pub(crate) fn fail_superstep_of(
    transaction: &Transaction,
    task: &TaskId,
    what_it_did: &str,
) -> Result<()> {
    match transaction.value::<String>("SELECT superstep FROM board_tasks WHERE id = ?", [task])? {
        Some(id) => cancel_superstep(
            transaction,
            &load_superstep(transaction, &id)?,
            Phase::Failed,
            &format!("Task {task} {what_it_did}."),
        ),
        None => Ok(()),
    }
}

pub(crate) fn open_supersteps(transaction: &Transaction) -> Result<Vec<String>> {
    transaction.column("SELECT id FROM board_supersteps WHERE status = 'open'", [])
}

fn cancel_superstep(
    transaction: &Transaction,
    superstep: &Superstep,
    phase: Phase,
    reason: &str,
) -> Result<()> {
    for member in &superstep.task_ids {
        let task = Task { superstep_id: None, ..tasks::load_stored(transaction, member)? };
        match task.status {
            Status::Claimed => {
                leases::hand_back(transaction, task, Some(&format!("{} {phase}.", superstep.id)))?
            }
            _ => tasks::save(transaction, &task)?,
        }
    }
    end_superstep(transaction, &superstep.id, phase, Some(reason))
}

fn end_superstep(
    transaction: &Transaction,
    id: &str,
    phase: Phase,
    reason: Option<&str>,
) -> Result<()> {
    let sql = "UPDATE board_supersteps SET status = ?, reason = ?, ended_at = ? WHERE id = ?";
    transaction.run(sql, (phase, reason, transaction.now(), id))?;
    let data = json!({"superstep_id": id, "reason": reason});
    events::log(transaction, format!("superstep.{phase}").into(), None, &data).map(drop)
}

fn find_conflict(
    transaction: &Transaction,
    staged: &[Staged],
    began: i64,
) -> Result<Option<String>> {
    let mut written = BTreeMap::new();
    for Staged { task_id, writes, .. } in staged {
        for (key, value) in writes {
            let (other, theirs) = *written.entry(key).or_insert((task_id, value));
            if theirs != value {
                return Ok(Some(format!(
                    "Tasks {other} and {task_id} wrote different values to {key:?}."
                )));
            }
            if status::load_entry(transaction, key)?.version > began {
                return Ok(Some(format!(
                    "Task {task_id} wrote {key:?}, which changed after the superstep began."
                )));
            }
        }
    }
    Ok(None)
}

fn load_member(
    transaction: &Transaction,
    superstep: &Superstep,
    id: &TaskId,
    lease: &LeaseId,
) -> Result<Task> {
    require!(
        superstep.task_ids.iter().any(|member| member == id),
        InvalidRequest,
        "Task {id:?} is no member of {}.",
        superstep.id
    );
    leases::leased_task(transaction, id, lease)
}

fn open_superstep(transaction: &Transaction, id: &str) -> Result<Superstep> {
    let superstep = load_superstep(transaction, id)?;
    let ended = |phase| {
        format!(
            "Superstep {id} has ended as {phase}. {}",
            superstep.reason.as_deref().unwrap_or("Begin another.")
        )
    };
    match superstep.status {
        Phase::Open => Ok(superstep),
        Phase::Failed => Err(Code::SuperstepFailed.because(ended(Phase::Failed))),
        phase => Err(Code::Conflict.because(ended(phase))),
    }
}

fn load_superstep(transaction: &Transaction, id: &str) -> Result<Superstep> {
    transaction
        .find(&format!("{SELECT} WHERE id = ?"), [id], |row| {
            read_superstep(transaction, row).map(Some)
        })?
        .ok_or_else(|| Code::NotFound.because(format!("There is no superstep {id:?}.")))
}

fn read_superstep(transaction: &Transaction, row: &Row) -> Result<Superstep> {
    let (_, id, status, Json(task_ids), reason, created_at, ended_at, began): (
        i64,
        String,
        _,
        Json<Vec<TaskId>>,
        _,
        _,
        Option<_>,
        _,
    ) = row.try_into()?;
    let staged = transaction.column("SELECT task FROM board_staged WHERE superstep = ?", [&id])?;
    let staged = BTreeSet::<TaskId>::from_iter(staged);
    let unstaged = task_ids.iter().filter(|id| !staged.contains(*id)).cloned().collect();
    let (created_at, ended_at) = (time(created_at), ended_at.map(time));
    Ok(Superstep { id, status, task_ids, unstaged, reason, created_at, ended_at, began })
}

fn load_staged(transaction: &Transaction, id: &str) -> Result<Vec<Staged>> {
    let sql = "SELECT staged FROM board_staged WHERE superstep = ? ORDER BY task";
    Ok(transaction.column(sql, [id])?.into_iter().map(|Json(staged)| staged).collect())
}
