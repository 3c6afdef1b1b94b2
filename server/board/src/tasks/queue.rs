//! The queue, which decides the task that a worker gets next.

use std::cmp::Reverse;
use std::path::PathBuf;

use solweb_core::{Result, TaskId};
use solweb_store::Json;

use super::{Reason, ReasonCode, Status, Task};
use crate::resources::{ResourceLocks, Uses};
use crate::{Action, Transaction, resources, tasks};

/// Show which tasks could run in parallel now, in claim order, and why the rest must wait.
#[apply(paged_input)]
pub struct Plan {}

#[apply(output)]
pub struct Planned {
    pub runnable: Vec<Line>,
    pub waiting: Vec<Line>,
    /// Whether either list was truncated.
    pub more: bool,
}

#[apply(output)]
pub struct Line {
    pub task_id: TaskId,
    pub title: String,
    pub role: Option<String>,
    pub capabilities: Vec<String>,
    pub waiting: Option<Reason>,
}

operation!(Plan, "swarm_task_plan", Reads, Planned);

impl Action for Plan {
    fn apply(self, transaction: &Transaction) -> Result<Planned> {
        let (runnable, more_runnable) = self.lines(transaction, false)?;
        let (waiting, more_waiting) = self.lines(transaction, true)?;
        Ok(Planned { runnable, waiting, more: more_runnable.or(more_waiting).is_some() })
    }
}

impl Plan {
    /// Returns a page of the runnable or the waiting tasks. It simulates the claims in order, so
    /// that if two ready tasks overlap, the later one waits.
    fn lines(
        &self,
        transaction: &Transaction,
        of_waiting: bool,
    ) -> Result<(Vec<Line>, Option<TaskId>)> {
        let mut resource_locks = resources::load_locks(transaction)?;
        let sql = "SELECT id, status, uses FROM board_tasks WHERE status IN ('ready', 'waiting')
                   ORDER BY priority DESC, seq";
        transaction.page(self.page_size(), sql, [], |row| {
            let (id, status, uses): (TaskId, Status, Option<Json<Uses>>) = row.try_into()?;
            let is_parked =
                uses.as_ref().is_some_and(|uses| resource_locks.obstacle(&uses.0).is_some());
            let waits = status == Status::Waiting || is_parked;
            let task = (waits == of_waiting).then(|| {
                tasks::explain(transaction, tasks::load_stored(transaction, &id)?, &resource_locks)
            });
            if let Some(Json(uses)) = uses.filter(|_| !waits) {
                resource_locks.add(&id, uses);
            }
            Ok(task.transpose()?.map(|Task { id, spec, waiting, .. }| Line {
                task_id: id,
                title: spec.title,
                role: spec.role,
                capabilities: spec.capabilities,
                waiting,
            }))
        })
    }
}

/// Returns the best task that this worker can claim: by priority, then role fit, then age.
pub(super) fn next_task(
    transaction: &Transaction,
    role: Option<&str>,
    able: &[String],
    projects: &[PathBuf],
) -> Result<Option<TaskId>> {
    let projects = projects.iter().map(|path| path.components().collect::<PathBuf>());
    let projects = Some(Json(Vec::from_iter(projects))).filter(|it| !it.0.is_empty());
    let next_class = "SELECT class FROM board_tasks INDEXED BY board_queue
                      WHERE status = 'ready' AND class > ? ORDER BY class LIMIT 1";
    let members = "SELECT priority, seq, uses FROM board_tasks INDEXED BY board_queue
                   WHERE status = 'ready' AND class = ?1
                   AND (?2 IS NULL OR project IS NULL OR project IN (SELECT value FROM json_each(?2)))
                   ORDER BY priority DESC, seq";
    let (mut class, mut heads, mut resource_locks) =
        (String::new(), Vec::new(), None::<ResourceLocks>);
    while let Some((text, Json((needed, preferred)))) =
        transaction
            .first(next_class, [&class], |row| Ok((row.get(0)?, row.get::<_, Json<Class>>(0)?)))?
    {
        class = text;
        if !needed.iter().all(|capability| able.contains(capability)) {
            continue;
        }
        let misfit = match preferred {
            None => 1,
            Some(preferred) if role == Some(&preferred) => 0,
            Some(_) => 2,
        };
        heads.extend(transaction.find(members, (&class, &projects), |row| {
            let (priority, seq, uses): (i32, i64, Option<Json<Uses>>) = row.try_into()?;
            if uses.is_some() && resource_locks.is_none() {
                resource_locks = Some(resources::load_locks(transaction)?);
            }
            let obstacle =
                uses.zip(resource_locks.as_ref()).and_then(|(uses, held)| held.obstacle(&uses.0));
            Ok(obstacle.is_none().then_some((Reverse(priority), misfit, seq)))
        })?);
    }
    let Some((.., seq)) = heads.into_iter().min() else { return Ok(None) };
    transaction.value("SELECT id FROM board_tasks WHERE seq = ?", [seq])
}

/// A queue class: the required capabilities and the preferred role.
type Class = (Vec<String>, Option<String>);

/// Returns why a worker with the capabilities in `able` cannot claim the task, if it cannot.
pub(super) fn obstacle(task: Task, able: &[String]) -> Option<Reason> {
    let lacking: Vec<_> = task.spec.capabilities.iter().filter(|it| !able.contains(it)).collect();
    let (code, message) = match task.status {
        Status::Waiting => return task.waiting,
        Status::Ready if lacking.is_empty() => return None,
        Status::Ready => (
            ReasonCode::MissingCapability,
            format!("It needs {}.", solweb_core::text::some_of(&lacking)),
        ),
        Status::Claimed => (
            ReasonCode::Unavailable,
            format!("It is claimed by {}.", task.worker.unwrap_or_default()),
        ),
        status => (ReasonCode::Unavailable, format!("It is {status}.")),
    };
    Some(Reason { code, message, task_ids: Vec::new() })
}
