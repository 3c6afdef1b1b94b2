//! Import and export of tasks as JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use solweb_core::{Code, Error, Result, TaskId};
use solweb_store::Json;

use super::{Answer, Block, SELECT, Spec, Status, Task};
use crate::events::EventKind;
use crate::limits::{self, MIB};
use crate::tasks::{editing, shards, spec};
use crate::{Action, Transaction, events, interrupts};

const MAX_TASKS: usize = 100_000;

/// A task in the format of swarm_task_create, plus its progress.
#[apply(task_input)]
pub struct Portable {
    pub id: Option<TaskId>,
    /// A claimed task is imported as ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub result: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked: Option<Block>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fanout_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<u32>,
}

/// Create many tasks atomically. With ids of your own, they can depend on each other in any order.
#[apply(input)]
pub struct Import {
    pub tasks: Vec<Portable>,
}

#[apply(output)]
pub struct Imported {
    /// The task ids, in input order.
    pub task_ids: Vec<TaskId>,
}

/// Export every task in the format of swarm_task_import, a page at a time.
#[apply(paged_input)]
pub struct Export {
    /// The previous page's `next`.
    pub after: Option<i64>,
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Exported {
    pub tasks: Vec<Portable>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<i64>,
}

operation!(Import, "swarm_task_import", Changes, Imported);

impl Action for Import {
    fn apply(mut self, transaction: &Transaction) -> Result<Imported> {
        limits::count("tasks", self.tasks.len(), MAX_TASKS)?;
        // Store every id and status first, because counting unmet dependencies needs them.
        let taken = self.tasks.iter().filter_map(|task| task.id.clone()).collect();
        let mut task_ids = Vec::new();
        for (index, task) in self.tasks.iter_mut().enumerate() {
            task_ids.push(task.place(transaction, &taken).map_err(|error| at(index, error))?);
        }
        let mut orderings = 0;
        for (index, (id, mut task)) in task_ids.iter().zip(self.tasks).enumerate() {
            orderings += spec::describe(transaction, id, task.take_spec())
                .map_err(|error| at(index, error))?;
            limits::count("dependencies in one import", orderings, limits::DEPENDENCIES_AT_ONCE)?;
            events::log(transaction, EventKind::TaskCreated, Some(id), &json!({"imported": true}))?;
        }
        editing::refuse_cycles(transaction, &task_ids.iter().map(|id| &**id).collect::<Vec<_>>())?;
        Ok(Imported { task_ids })
    }
}

operation!(Export, "swarm_task_export", Reads, Exported);

impl Action for Export {
    fn apply(self, transaction: &Transaction) -> Result<Exported> {
        let sql = format!("{SELECT} WHERE seq > ? ORDER BY seq");
        let read = |row: &rusqlite::Row| Ok(Some(Portable::from(Task::read(row)?)));
        let (tasks, next) =
            transaction.page(self.page_size(), &sql, [self.after.unwrap_or(0)], read)?;
        Ok(Exported { tasks, next })
    }
}

impl Portable {
    /// Stores everything except the task's spec, and returns its id.
    fn place(&mut self, transaction: &Transaction, taken: &BTreeSet<TaskId>) -> Result<TaskId> {
        let id = spec::add_task(transaction, self.id.take(), taken)?;
        let state = match self.status {
            None | Some(Status::Waiting | Status::Claimed) => Status::Ready,
            Some(status) => status,
        };
        require!(
            (state == Status::Blocked) == self.blocked.is_some(),
            InvalidRequest,
            "The status \"blocked\" and the field `blocked` go together."
        );
        limits::value("The result", &self.result, MIB)?;
        limits::note("The error", &self.error)?;
        limits::size("The block", &self.blocked, 64 * limits::KIB)?;
        limits::size("The list of answers", &self.answers, MIB)?;
        self.answers.iter().try_for_each(|it| limits::value("An answer", &it.answer, MIB))?;
        // An interrupt id from another board might already be in use on this one.
        if let Some(interrupt) = self.blocked.as_mut().and_then(|it| it.interrupt_id.as_mut()) {
            *interrupt = interrupts::new_interrupt_id(transaction)?;
        }
        match (&self.fanout_id, self.shard) {
            (None, None) => {}
            (Some(fanout), Some(shard)) => {
                limits::name("The fanout_id", fanout)?;
                let is_task = crate::tasks::exists(transaction, &fanout.as_str().into())?;
                require!(!is_task, Conflict, "The fanout_id {fanout:?} is the id of a task.");
                shards::make_shard(transaction, &id, fanout, shard)?;
            }
            _ => return Err(Code::InvalidRequest.because("`fanout_id` and `shard` go together.")),
        }
        let sql =
            "UPDATE board_tasks SET state = ?, result = ?, error = ?, blocked = ?, answers = ?
                   WHERE id = ?";
        let blocked = self.blocked.as_ref().map(Json);
        transaction.run(
            sql,
            (state, Json(&self.result), &self.error, blocked, Json(&self.answers), &id),
        )?;
        Ok(id)
    }
}

impl From<Task> for Portable {
    fn from(task: Task) -> Self {
        let Spec {
            title,
            description,
            payload,
            priority,
            depends_on,
            role,
            capabilities,
            reads,
            writes,
            acceptance_criteria,
            verify,
            review,
            max_attempts,
            project,
        } = task.spec;
        Self {
            title,
            description,
            payload,
            priority,
            depends_on,
            role,
            capabilities,
            reads,
            writes,
            acceptance_criteria,
            verify,
            review,
            max_attempts: Some(max_attempts),
            project,
            id: Some(task.id),
            status: Some(task.status).filter(|it| it.has_ended() || *it == Status::Blocked),
            result: task.result,
            error: task.error,
            blocked: task.blocked,
            answers: task.answers,
            fanout_id: task.fanout_id,
            shard: task.shard,
        }
    }
}

fn at(index: usize, error: Error) -> Error {
    let placed = |message| format!("tasks[{index}]: {message} Nothing was imported.");
    match error.code {
        Code::InvalidRequest | Code::Conflict => error.code.because(placed(error.message)),
        _ => error,
    }
}
