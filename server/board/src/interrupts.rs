//! Interrupts, which are questions for a person. An open interrupt is stored as its task's block.

use jiff::Timestamp;
use serde_json::Value;
use solweb_core::{Code, Error, LeaseId, Result, TaskId};

use crate::events::EventKind;
use crate::tasks::{Block, BlockKind, SELECT, Status, Task, editing, leases};
use crate::{Action, Transaction, limits, tasks};

const MAX_OPTIONS: usize = 20;

#[apply(output)]
pub struct Interrupt {
    pub id: String,
    pub task_id: TaskId,
    /// The task's title.
    pub title: String,
    pub question: String,
    pub options: Vec<String>,
    /// The worker that last held the task.
    pub worker: Option<String>,
    pub asked_at: Timestamp,
}

#[apply(output)]
pub struct HumanBlock {
    pub task_id: TaskId,
    /// The task's title.
    pub title: String,
    pub reason: String,
    pub worker: Option<String>,
    pub since: Timestamp,
}

#[derive(serde::Serialize)]
enum Request {
    Interrupt(Interrupt),
    Block(HumanBlock),
}

/// Pause a task until a person answers a question. This ends its lease without using an attempt.
#[apply(input)]
pub struct Create {
    pub task_id: TaskId,
    /// Required if the task is claimed.
    pub lease: Option<LeaseId>,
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

/// List the unanswered interrupts, and the other tasks that are blocked for a person.
#[apply(paged_input)]
pub struct List {
    /// The previous page's `next`.
    pub after: Option<i64>,
}

#[apply(output)]
pub struct Interrupts {
    pub interrupts: Vec<Interrupt>,
    /// These have no interrupt to answer. Resolve them with swarm_task_resolve.
    pub blocked: Vec<HumanBlock>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<i64>,
}

operation!(Create, "swarm_interrupt_create", Changes, Interrupt);

impl Action for Create {
    fn apply(self, transaction: &Transaction) -> Result<Interrupt> {
        let Self { task_id, lease, question, options } = self;
        require!(!question.trim().is_empty(), InvalidRequest, "An interrupt needs a question.");
        limits::note("The question", &question)?;
        limits::count("options", options.len(), MAX_OPTIONS)?;
        limits::note("The list of options", &options)?;
        let task = match &lease {
            Some(lease) => leases::releasable_task(transaction, &task_id, lease)?,
            None => tasks::load_stored(transaction, &task_id)?,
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
        let id = new_interrupt_id(transaction)?;
        let block = Block {
            kind: BlockKind::Human,
            reason: question,
            interrupt_id: Some(id.clone()),
            options,
        };
        leases::block_task(transaction, task, block, EventKind::InterruptCreated)?;
        open_interrupt(tasks::load_stored(transaction, &task_id)?).ok_or_else(|| none_open(&id))
    }
}

operation!(Resume, "swarm_interrupt_resume", Changes, Task);

impl Action for Resume {
    fn apply(self, transaction: &Transaction) -> Result<Task> {
        let sql = "SELECT id FROM board_tasks WHERE status = 'blocked' AND blocked ->> 'interrupt_id' = ?";
        let id: TaskId = transaction
            .value(sql, [&self.interrupt_id])?
            .ok_or_else(|| none_open(&self.interrupt_id))?;
        editing::unblock(
            transaction,
            tasks::load_stored(transaction, &id)?,
            self.answer,
            EventKind::InterruptResumed,
        )?;
        tasks::load(transaction, &id)
    }
}

operation!(List, "swarm_interrupt_list", Reads, Interrupts);

impl Action for List {
    fn apply(self, transaction: &Transaction) -> Result<Interrupts> {
        let sql = format!("{SELECT} WHERE status = 'blocked' AND seq > ? ORDER BY seq");
        let read = |row: &rusqlite::Row| Ok(request_of(Task::read(row)?));
        let (requests, next) =
            transaction.page(self.page_size(), &sql, [self.after.unwrap_or(0)], read)?;
        let mut list = Interrupts { interrupts: Vec::new(), blocked: Vec::new(), next };
        for request in requests {
            match request {
                Request::Interrupt(interrupt) => list.interrupts.push(interrupt),
                Request::Block(block) => list.blocked.push(block),
            }
        }
        Ok(list)
    }
}

pub(crate) fn new_interrupt_id(transaction: &Transaction) -> Result<String> {
    Ok(format!("interrupt-{}", transaction.count_up("interrupt")?))
}

fn request_of(task: Task) -> Option<Request> {
    let block = task.blocked.as_ref()?;
    if block.interrupt_id.is_some() {
        return open_interrupt(task).map(Request::Interrupt);
    }
    let reason = (block.kind == BlockKind::Human).then(|| block.reason.clone())?;
    Some(Request::Block(HumanBlock {
        task_id: task.id,
        title: task.spec.title,
        reason,
        worker: task.worker,
        since: task.updated_at,
    }))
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
    Code::NotFound.because(format!(
        "No interrupt {id:?} is open. It may be answered, or its task cancelled; \
         swarm_interrupt_list gives the open ones."
    ))
}
