//! Actions for a task's owner: create, update, cancel, retry, resolve and prune.

use rusqlite::params;
use serde_json::{Value, json};
use solweb_store::Json;

use super::{Answer, Spec, Status, Task};
use crate::{Action, Effect, Error, Result, Transaction, limits};

/// Put a task on the board.
#[apply(task_input)]
pub struct Create {
    /// An optional id of your choice. Reusing one is a conflict, so a retry cannot duplicate it.
    pub id: Option<String>,
}

/// Change a task that is neither claimed nor done. Omitted fields are unchanged.
#[apply(input)]
pub struct Update {
    pub task_id: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub payload: Option<Value>,
    pub priority: Option<i32>,
    pub depends_on: Option<Vec<String>>,
    pub role: Option<String>,
    pub capabilities: Option<Vec<String>>,
    pub reads: Option<Vec<String>>,
    pub writes: Option<Vec<String>>,
    pub acceptance_criteria: Option<Vec<String>>,
    pub verify: Option<String>,
    pub review: Option<bool>,
    pub max_attempts: Option<u32>,
    /// Fields to reset to empty, false or 0. Passing such a value in a tool call does not do that.
    #[serde(default)]
    pub clear: Vec<Field>,
}

#[apply(word)]
pub enum Field {
    Description,
    Payload,
    Priority,
    DependsOn,
    Role,
    Capabilities,
    Reads,
    Writes,
    AcceptanceCriteria,
    Verify,
    Review,
}

/// Cancel a task, or abandon a failed one. Its lease goes stale, and its dependents keep waiting.
/// Refused once the swarm has started publishing its files.
#[apply(input)]
pub struct Cancel {
    pub task_id: String,
    pub reason: Option<String>,
}

/// Make a failed or cancelled task ready again, and reset its attempts.
#[apply(input)]
pub struct Retry {
    pub task_id: String,
}

/// Make a blocked task ready again.
#[apply(input)]
pub struct Resolve {
    pub task_id: String,
    /// How the block was resolved. The next worker sees this in `answers`.
    #[serde(default)]
    pub note: String,
}

/// Permanently remove ended tasks, except those that a graph or a remaining task needs.
#[apply(input)]
pub struct Prune {
    /// Remove only tasks that ended at least this long ago.
    #[serde(default)]
    pub older_than_seconds: u32,
}

#[apply(output)]
pub struct Pruned {
    pub removed: usize,
}

impl Action for Create {
    const NAME: &str = "swarm_task_create";
    const EFFECT: Effect = Effect::Changes;
    type Output = Task;

    fn apply(mut self, transaction: &Transaction) -> Result<Task> {
        let spec = self.take_spec();
        let id = transaction.add_task(self.id, &Default::default())?;
        transaction.describe(&id, spec)?;
        transaction.log("task.created", Some(&id), &json!({}))?;
        transaction.task(&id)
    }
}

impl Action for Update {
    const NAME: &str = "swarm_task_update";
    const EFFECT: Effect = Effect::Destroys;
    type Output = Task;

    fn apply(self, transaction: &Transaction) -> Result<Task> {
        let Task { id, mut spec, status, superstep_id, .. } =
            transaction.stored_task(&self.task_id)?;
        require!(
            !matches!(status, Status::Claimed | Status::Done),
            Conflict,
            "Task {id} is {status}, so it cannot be changed."
        );
        require!(
            superstep_id.is_none(),
            Conflict,
            "Task {id} is in a superstep. Abort that first."
        );
        let is_reordered = self.depends_on.is_some() || self.clear.contains(&Field::DependsOn);
        self.clear.iter().for_each(|field| field.clear_in(&mut spec));
        let spec = Spec {
            title: self.title.unwrap_or(spec.title),
            description: self.description.unwrap_or(spec.description),
            payload: self.payload.unwrap_or(spec.payload),
            priority: self.priority.unwrap_or(spec.priority),
            depends_on: self.depends_on.unwrap_or(spec.depends_on),
            role: self.role.or(spec.role).filter(|role| !role.is_empty()),
            capabilities: self.capabilities.unwrap_or(spec.capabilities),
            reads: self.reads.unwrap_or(spec.reads),
            writes: self.writes.unwrap_or(spec.writes),
            acceptance_criteria: self.acceptance_criteria.unwrap_or(spec.acceptance_criteria),
            verify: self.verify.or(spec.verify).filter(|it| !it.trim().is_empty()),
            review: self.review.unwrap_or(spec.review),
            max_attempts: self.max_attempts.unwrap_or(spec.max_attempts),
        };
        transaction.describe(&id, spec)?;
        if is_reordered {
            transaction.refuse_cycles(&[&id])?;
            transaction.gates_are_stale.set(true);
        }
        transaction.log("task.updated", Some(&id), &json!({}))?;
        transaction.task(&id)
    }
}

impl Field {
    fn clear_in(self, spec: &mut Spec) {
        match self {
            Self::Description => spec.description.clear(),
            Self::Payload => spec.payload = Value::Null,
            Self::Priority => spec.priority = 0,
            Self::DependsOn => spec.depends_on.clear(),
            Self::Role => spec.role = None,
            Self::Capabilities => spec.capabilities.clear(),
            Self::Reads => spec.reads.clear(),
            Self::Writes => spec.writes.clear(),
            Self::AcceptanceCriteria => spec.acceptance_criteria.clear(),
            Self::Verify => spec.verify = None,
            Self::Review => spec.review = false,
        }
    }
}

impl Action for Cancel {
    const NAME: &str = "swarm_task_cancel";
    const EFFECT: Effect = Effect::Destroys;
    type Output = Task;

    fn apply(self, transaction: &Transaction) -> Result<Task> {
        let Self { task_id: id, reason } = self;
        limits::note("The reason", &reason)?;
        let task = transaction.stored_task(&id)?;
        if task.status != Status::Cancelled {
            require!(task.status != Status::Done, Conflict, "Task {id} is done already.");
            require!(
                !transaction.is_publishing(&task)?,
                Conflict,
                "Task {id} is being published, so it is too late to cancel it."
            );
            let data = json!({"reason": reason});
            transaction.advance(
                Task { error: reason, ..task },
                Status::Cancelled,
                "task.cancelled",
                data,
            )?;
            transaction.fail_superstep_of(&id, "was cancelled")?;
        }
        transaction.task(&id)
    }
}

impl Action for Retry {
    const NAME: &str = "swarm_task_retry";
    const EFFECT: Effect = Effect::Changes;
    type Output = Task;

    fn apply(self, transaction: &Transaction) -> Result<Task> {
        let task = transaction.stored_task(&self.task_id)?;
        require!(
            matches!(task.status, Status::Failed | Status::Cancelled),
            Conflict,
            "Task {} is {}. Only a failed or cancelled task can be retried; a blocked one is resolved.",
            task.id,
            task.status
        );
        transaction.advance(
            Task { attempts: 0, ..task },
            Status::Ready,
            "task.retried",
            json!({}),
        )?;
        transaction.task(&self.task_id)
    }
}

impl Action for Resolve {
    const NAME: &str = "swarm_task_resolve";
    const EFFECT: Effect = Effect::Changes;
    type Output = Task;

    fn apply(self, transaction: &Transaction) -> Result<Task> {
        let task = transaction.stored_task(&self.task_id)?;
        require!(
            task.blocked.as_ref().is_none_or(|block| block.interrupt_id.is_none()),
            Conflict,
            "Task {} waits for an answer. Give it with swarm_interrupt_resume.",
            task.id
        );
        transaction.unblock(task, self.note.into(), "task.resolved")?;
        transaction.task(&self.task_id)
    }
}

impl Action for Prune {
    const NAME: &str = "swarm_task_prune";
    const EFFECT: Effect = Effect::Destroys;
    type Output = Pruned;

    fn apply(self, transaction: &Transaction) -> Result<Pruned> {
        // A fan-out is kept or removed as a whole, or its reduction would be missing shards.
        let sql = "WITH RECURSIVE kept (name) AS (
                     SELECT id FROM board_tasks
                       WHERE status NOT IN ('done', 'failed', 'cancelled') OR updated_at > ?
                     UNION SELECT value FROM json_each(?)
                     UNION SELECT needs FROM board_dependencies JOIN kept ON task = name
                     UNION SELECT fanout FROM board_tasks JOIN kept ON id = name
                       WHERE fanout IS NOT NULL
                     UNION SELECT id FROM board_tasks JOIN kept ON fanout = name)
                   DELETE FROM board_tasks WHERE id NOT IN kept";
        let ended_by = transaction.now - i64::from(self.older_than_seconds) * 1000;
        let removed =
            transaction.run(sql, params![ended_by, Json(transaction.tasks_in_graphs()?)])?;
        transaction.run(
            "DELETE FROM board_dependencies WHERE task NOT IN (SELECT id FROM board_tasks)",
            [],
        )?;
        transaction.log("task.pruned", None, &json!({"removed": removed}))?;
        Ok(Pruned { removed })
    }
}

impl Transaction<'_> {
    pub(crate) fn unblock(&self, mut task: Task, answer: Value, event: &str) -> Result<()> {
        let Some(block) = task.blocked.take() else {
            return Err(Error::Conflict(format!("Task {} is not blocked.", task.id)));
        };
        limits::value("The answer", &answer, 16 * limits::KIB)?;
        let data = json!({"interrupt_id": block.interrupt_id, "answer": answer});
        task.answers.push(Answer {
            interrupt_id: block.interrupt_id,
            question: block.reason,
            answer,
        });
        // Drop the oldest answers to fit the limit. The event log still has them.
        while limits::json_size(&task.answers) > limits::MIB {
            task.answers.remove(0);
        }
        self.advance(task, Status::Ready, event, data)
    }

    /// Fails if there is a cycle through `tasks`, whose dependencies have changed, or through the
    /// active graph.
    pub(super) fn refuse_cycles(&self, tasks: &[&str]) -> Result<()> {
        let design = self.active_graph()?.map(|graph| graph.design).unwrap_or_default();
        let tasks: Vec<_> = tasks.iter().copied().chain(design.task_ids()).collect();
        match self.cycle(&tasks, &design.orderings())? {
            Some(members) => Err(Error::Invalid(format!(
                "That would make a cycle: {members} would wait for each other."
            ))),
            None => Ok(()),
        }
    }
}
