//! Actions that read, list and count tasks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::types::Null;
use solweb_core::{Result, TaskId};
use solweb_store::Json;

use super::{SELECT, Status, Task};
use crate::resources::Uses;
use crate::transaction::{PageSize, newest_first_bound};
use crate::{Action, Transaction, resources, tasks};

/// An SQL filter for the tasks of the project in the third parameter, and those of none.
const IN_PROJECT: &str = "(?3 IS NULL OR project IS NULL OR project = ?3)";

/// Read one task, with its result or the reason that it waits.
#[apply(input)]
pub struct Get {
    pub task_id: TaskId,
}

/// List tasks, oldest first, a page at a time.
#[apply(paged_input)]
pub struct List {
    pub status: Option<Status>,
    /// List only this project's tasks, and those of none.
    pub project: Option<PathBuf>,
    /// List only the tasks with this text in their id, title or description, in any case.
    pub search: Option<String>,
    #[serde(default)]
    pub newest_first: bool,
    /// The previous page's `next`.
    pub after: Option<i64>,
}

#[apply(output)]
pub struct Tasks {
    pub tasks: Vec<Task>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<i64>,
}

/// List the top tasks with a status: the next to run, or the most recently ended.
#[apply(input)]
pub struct ListTop {
    pub status: Option<Status>,
    pub project: Option<PathBuf>,
    pub limit: usize,
    /// The number of tasks to skip.
    pub offset: usize,
}

/// List the projects that have tasks.
#[apply(input)]
pub struct Projects {}

/// List the done tasks that depend on any of these, directly or not, oldest first.
#[apply(input)]
pub struct DoneDependents {
    pub task_ids: Vec<TaskId>,
}

/// Count the tasks of each status.
#[apply(input)]
pub struct Count {
    /// Count only this project's tasks, and those of none.
    pub project: Option<PathBuf>,
    /// Leave out the tasks that ended before this time.
    pub ended_since: Option<Timestamp>,
}

#[apply(output)]
pub struct Counts {
    pub total: u32,
    /// The number of tasks with each status.
    pub counts: BTreeMap<Status, u32>,
}

operation!(Get, "swarm_task_get", Reads, Task);

impl Action for Get {
    fn apply(self, transaction: &Transaction) -> Result<Task> {
        tasks::load(transaction, &self.task_id)
    }
}

operation!(List, "swarm_task_list", Reads, Tasks);

impl Action for List {
    fn apply(self, transaction: &Transaction) -> Result<Tasks> {
        let resource_locks = resources::load_locks(transaction)?;
        let filter = match self.status {
            None => "?1 IS NULL",
            // A ready task that waits for a locked resource is still stored as ready.
            Some(Status::Waiting) if !resource_locks.is_empty() => {
                "(+status = ?1 OR +status = 'ready' AND uses IS NOT NULL)"
            }
            Some(_) => "status = ?1",
        };
        let (order, start) = if self.newest_first {
            ("seq < ?2 ORDER BY seq DESC", newest_first_bound(self.after))
        } else {
            ("seq > ?2 ORDER BY seq", self.after.unwrap_or(0))
        };
        let sql = format!("{SELECT} WHERE {filter} AND {IN_PROJECT} AND {order}");
        let params = (self.status, start, as_text(&self.project));
        let sought = self.search.as_deref().map(str::to_lowercase);
        let (tasks, next) = transaction.page(self.page_size(), &sql, params, |row| {
            let task = Task::read(row)?;
            if sought.as_ref().is_some_and(|text| !mentions(&task, text)) {
                return Ok(None);
            }
            let task = tasks::explain(transaction, task, &resource_locks)?;
            Ok(self.status.is_none_or(|status| status == task.status).then_some(task))
        })?;
        Ok(Tasks { tasks, next })
    }
}

operation!(ListTop, "list_top", Reads, Vec<Task>);

impl Action for ListTop {
    fn apply(self, transaction: &Transaction) -> Result<Vec<Task>> {
        let resource_locks = resources::load_locks(transaction)?;
        let may_be_parked = self.status == Some(Status::Waiting) && !resource_locks.is_empty();
        let order = if self.status.is_some_and(Status::has_ended) {
            "updated_at DESC, seq DESC"
        } else {
            "priority DESC, seq"
        };
        let sql = format!(
            "SELECT id, status, uses FROM board_tasks WHERE status IN (?1, ?2) AND {IN_PROJECT} ORDER BY {order}"
        );
        let params = (self.status, may_be_parked.then_some(Status::Ready), as_text(&self.project));
        let mut position = 0;
        let page =
            transaction.page::<_, String>(PageSize::internal(self.limit), &sql, params, |row| {
                let (id, stored, uses): (TaskId, Status, Option<Json<Uses>>) = row.try_into()?;
                let is_parked = stored == Status::Ready
                    && uses.is_some_and(|it| resource_locks.obstacle(&it.0).is_some());
                let status = if is_parked { Status::Waiting } else { stored };
                position += usize::from(Some(status) == self.status);
                (Some(status) == self.status && position > self.offset)
                    .then(|| {
                        tasks::explain(
                            transaction,
                            tasks::load_stored(transaction, &id)?,
                            &resource_locks,
                        )
                    })
                    .transpose()
            });
        Ok(page?.0)
    }
}

operation!(Projects, "list_projects", Reads, Vec<String>);

impl Action for Projects {
    fn apply(self, transaction: &Transaction) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT project FROM board_tasks INDEXED BY board_projects WHERE project NOT NULL ORDER BY 1";
        transaction.column(sql, [])
    }
}

operation!(DoneDependents, "list_done_dependents", Reads, Vec<TaskId>);

impl Action for DoneDependents {
    fn apply(self, transaction: &Transaction) -> Result<Vec<TaskId>> {
        let sql = "WITH RECURSIVE given(id) AS (SELECT value FROM json_each(?)), reached(id) AS (
                       SELECT id FROM given
                       UNION SELECT task FROM board_dependencies JOIN reached ON needs = id)
                   SELECT id FROM reached CROSS JOIN board_tasks USING (id)
                   WHERE status = 'done' AND id NOT IN given ORDER BY seq";
        transaction.column(sql, [Json(self.task_ids)])
    }
}

operation!(Count, "swarm_task_count", Reads, Counts);

impl Action for Count {
    fn apply(self, transaction: &Transaction) -> Result<Counts> {
        let since = self.ended_since.map_or(i64::MIN, Timestamp::as_millisecond);
        let project = as_text(&self.project);
        let sql = format!(
            "SELECT status, count(*) FROM board_tasks INDEXED BY board_projects WHERE {IN_PROJECT}
             AND (updated_at >= ?1 OR status NOT IN (SELECT value FROM json_each(?2))) GROUP BY status"
        );
        let ended = Json(Vec::from_iter(Status::ALL.into_iter().filter(|it| it.has_ended())));
        let stored: Vec<(Status, u32)> = transaction.rows(&sql, (since, ended, &project))?;
        let mut counts = BTreeMap::from(Status::ALL.map(|status| (status, 0)));
        counts.extend(stored);
        let resource_locks = resources::load_locks(transaction)?;
        if !resource_locks.is_empty() {
            let sql = format!(
                "SELECT uses FROM board_tasks WHERE status = ?2 AND uses IS NOT NULL AND {IN_PROJECT}"
            );
            let uses: Vec<Json<Uses>> =
                transaction.column(&sql, (Null, Status::Ready, &project))?;
            let parked =
                uses.iter().filter(|uses| resource_locks.obstacle(&uses.0).is_some()).count();
            *counts.entry(Status::Ready).or_default() -= parked as u32;
            *counts.entry(Status::Waiting).or_default() += parked as u32;
        }
        Ok(Counts { total: counts.values().sum(), counts })
    }
}

fn as_text(project: &Option<PathBuf>) -> Option<String> {
    project.as_ref().map(|path| path.components().collect::<PathBuf>().to_string_lossy().into())
}

fn mentions(Task { id, spec, .. }: &Task, text: &str) -> bool {
    [&**id, &spec.title, &spec.description].iter().any(|it| it.to_lowercase().contains(text))
}
