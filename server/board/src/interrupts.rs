//! Interrupts, which are questions for a person. An open interrupt is stored as its task's block.

use jiff::Timestamp;
use serde_json::Value;

use crate::tasks::{Block, BlockKind, SELECT, Status, Task};
use crate::{Action, Effect, Error, Result, Transaction, limits};

const MAX_OPTIONS: usize = 20;

#[apply(output)]
pub struct Interrupt {
    pub id: String,
    pub task_id: String,
    /// The task's title.
    pub title: String,
    pub question: String,
    pub options: Vec<String>,
    /// The worker that last held the task.
    pub worker: Option<String>,
    pub asked_at: Timestamp,
}

/// Pause a task until a person answers a question. This ends its lease without using an attempt.
#[apply(input)]
pub struct Create {
    pub task_id: String,
    /// Required if the task is claimed.
    pub lease: Option<String>,
    pub question: String,
    /// Suggested answers. Any other answer is also accepted.
    #[serde(default)]
    pub options: Vec<String>,
}

/// Answer an interrupt. Its task becomes ready, with the answer in `answers`.
#[apply(input)]
pub struct Resume {
    pub interrupt_id: String,
    /// The answer, as text or any JSON.
    pub answer: Value,
}

/// List the unanswered interrupts.
#[apply(paged_input)]
pub struct List {
    /// The previous page's `next`.
    pub after: Option<i64>,
}

#[apply(output)]
pub struct Interrupts {
    pub interrupts: Vec<Interrupt>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<i64>,
}

impl Action for Create {
    const NAME: &str = "swarm_interrupt_create";
    const EFFECT: Effect = Effect::Changes;
    type Output = Interrupt;

    fn apply(self, transaction: &Transaction) -> Result<Interrupt> {
        let Self { task_id, lease, question, options } = self;
        require!(!question.trim().is_empty(), Invalid, "An interrupt needs a question.");
        limits::note("The question", &question)?;
        limits::count("options", options.len(), MAX_OPTIONS)?;
        limits::note("The list of options", &options)?;
        let task = match &lease {
            Some(lease) => transaction.releasable_task(&task_id, lease)?,
            None => transaction.stored_task(&task_id)?,
        };
        require!(
            lease.is_some() || matches!(task.status, Status::Ready | Status::Waiting),
            Conflict,
            "Task {task_id} is {}. Without its lease, only a ready or waiting task can be paused.",
            task.status
        );
        require!(
            task.superstep_id.is_none(),
            Conflict,
            "Task {task_id} is in a superstep. Abort that first."
        );
        let id = transaction.new_interrupt_id()?;
        let block = Block {
            kind: BlockKind::Human,
            reason: question,
            interrupt_id: Some(id.clone()),
            options,
        };
        transaction.block(task, block, "interrupt.created")?;
        open_interrupt(transaction.stored_task(&task_id)?).ok_or_else(|| none_open(&id))
    }
}

impl Action for Resume {
    const NAME: &str = "swarm_interrupt_resume";
    const EFFECT: Effect = Effect::Changes;
    type Output = Task;

    fn apply(self, transaction: &Transaction) -> Result<Task> {
        let sql = "SELECT id FROM board_tasks WHERE status = 'blocked' AND blocked ->> 'interrupt_id' = ?";
        let id: String = transaction
            .value(sql, [&self.interrupt_id])?
            .ok_or_else(|| none_open(&self.interrupt_id))?;
        transaction.unblock(transaction.stored_task(&id)?, self.answer, "interrupt.resumed")?;
        transaction.task(&id)
    }
}

impl Action for List {
    const NAME: &str = "swarm_interrupt_list";
    const EFFECT: Effect = Effect::Reads;
    type Output = Interrupts;

    fn apply(self, transaction: &Transaction) -> Result<Interrupts> {
        let sql = format!("{SELECT} WHERE status = 'blocked' AND seq > ? ORDER BY seq");
        let read = |row: &rusqlite::Row| Ok(open_interrupt(Task::read(row)?));
        let (interrupts, next) =
            transaction.page(self.page_size(), &sql, [self.after.unwrap_or(0)], read)?;
        Ok(Interrupts { interrupts, next })
    }
}

impl Transaction<'_> {
    pub(crate) fn new_interrupt_id(&self) -> Result<String> {
        Ok(format!("interrupt-{}", self.count_up("interrupt")?))
    }
}

fn open_interrupt(task: Task) -> Option<Interrupt> {
    let Block { reason: question, interrupt_id, options, .. } = task.blocked?;
    Some(Interrupt {
        id: interrupt_id?,
        task_id: task.id,
        title: task.spec.title,
        question,
        options,
        worker: task.worker,
        asked_at: task.updated_at,
    })
}

fn none_open(id: &str) -> Error {
    Error::NotFound(format!(
        "No interrupt {id:?} is open. It may be answered, or its task cancelled; \
         swarm_interrupt_list gives the open ones."
    ))
}
