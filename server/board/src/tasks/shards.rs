//! Splitting work into shards, and gathering their results.

use serde_json::{Value, json};
use solweb_core::{Result, TaskId};
use solweb_store::Json;

use super::{Spec, Status};
use crate::events::EventKind;
use crate::limits::{self, MIB};
use crate::tasks::spec;
use crate::{Action, Transaction, events};

const MAX_SHARDS: usize = 10_000;
/// The limit on the total size of the common fields, of which every shard gets a copy.
const MAX_BYTES: usize = 64 * MIB;

/// Create one task per shard. The other fields are common to all shards. To run a task after all of
/// them, put the `fanout_id` in its `depends_on`.
#[apply(task_input)]
pub struct Fanout {
    pub shards: Vec<Shard>,
}

#[apply(input)]
pub struct Shard {
    /// Replaces the numbered common title.
    pub title: Option<String>,
    /// Replaces the common payload.
    pub payload: Option<Value>,
    /// Added to the common `reads`.
    #[serde(default)]
    pub reads: Vec<String>,
    /// Added to the common `writes`.
    #[serde(default)]
    pub writes: Vec<String>,
}

#[apply(output)]
pub struct FannedOut {
    pub fanout_id: String,
    /// The new task ids, in shard order.
    pub task_ids: Vec<TaskId>,
}

/// Gather the results of a fan-out, in shard order.
#[apply(paged_input)]
pub struct Reduce {
    pub fanout_id: String,
    /// The previous page's `next`.
    pub after: Option<i64>,
    /// How long to wait for every shard to end, up to 600.
    #[serde(default)]
    pub wait_seconds: f64,
}

#[apply(output)]
pub struct Reduced {
    /// Whether every shard is done.
    pub complete: bool,
    /// How many shards have not ended.
    pub pending: u32,
    /// How many shards failed or were cancelled.
    pub failed: u32,
    pub results: Vec<ShardResult>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<i64>,
}

#[apply(output)]
pub struct ShardResult {
    /// The shard's zero-based index.
    pub shard: u32,
    pub task_id: TaskId,
    pub status: Status,
    /// Null until the shard is done.
    pub result: Value,
}

operation!(Fanout, "swarm_task_fanout", Changes, FannedOut);

impl Action for Fanout {
    fn apply(mut self, transaction: &Transaction) -> Result<FannedOut> {
        let (mut common, count) = (self.take_spec(), self.shards.len());
        require!(count > 0, InvalidRequest, "A fan-out needs at least one shard.");
        require!(!common.title.trim().is_empty(), InvalidRequest, "A fan-out needs a title.");
        limits::count("shards", count, MAX_SHARDS)?;
        common.depends_on = spec::dependencies_named(transaction, &common.depends_on)?;
        limits::count("bytes in all shards", limits::json_size(&common) * count, MAX_BYTES)?;
        limits::count(
            "dependencies in all shards",
            common.depends_on.len() * count,
            limits::DEPENDENCIES_AT_ONCE,
        )?;
        let fanout_id = new_fanout_id(transaction)?;
        let mut task_ids = Vec::new();
        for (index, shard) in (0..).zip(self.shards) {
            let id = spec::add_task(transaction, None, &Default::default())?;
            let spec = Spec {
                title: shard
                    .title
                    .unwrap_or_else(|| format!("{} ({}/{count})", common.title, index + 1)),
                payload: shard.payload.unwrap_or_else(|| common.payload.clone()),
                reads: [common.reads.clone(), shard.reads].concat(),
                writes: [common.writes.clone(), shard.writes].concat(),
                ..common.clone()
            };
            spec::describe(transaction, &id, spec)?;
            make_shard(transaction, &id, &fanout_id, index)?;
            events::log(
                transaction,
                EventKind::TaskCreated,
                Some(&id),
                &json!({"fanout_id": fanout_id}),
            )?;
            task_ids.push(id);
        }
        Ok(FannedOut { fanout_id, task_ids })
    }
}

operation!(Reduce, "swarm_task_reduce", Reads, Reduced);

impl Action for Reduce {
    fn apply(self, transaction: &Transaction) -> Result<Reduced> {
        let id = &self.fanout_id;
        let statuses: Vec<Status> =
            transaction.column("SELECT status FROM board_tasks WHERE fanout = ?", [id])?;
        require!(!statuses.is_empty(), NotFound, "There is no fan-out {id:?}.");
        let ended = statuses.iter().filter(|status| status.has_ended()).count();
        let done = statuses.iter().filter(|status| **status == Status::Done).count();
        let sql = "SELECT shard, id, status, iif(status = 'done', result, 'null') FROM board_tasks
                   WHERE fanout = ? AND shard >= ? ORDER BY shard";
        let (results, next) =
            transaction.page(self.page_size(), sql, (id, self.after.unwrap_or(0)), |row| {
                let (shard, task_id, status, Json(result)) = row.try_into()?;
                Ok(Some(ShardResult { shard, task_id, status, result }))
            })?;
        // A cursor is never 0, which a model may give for the first page.
        let next = next.map(|shard: i64| shard + 1);
        let (pending, failed) = ((statuses.len() - ended) as u32, (ended - done) as u32);
        Ok(Reduced { complete: done == statuses.len(), pending, failed, results, next })
    }

    fn wait_seconds(&self) -> f64 {
        self.wait_seconds
    }

    fn is_nothing(output: &Reduced) -> bool {
        output.pending > 0
    }
}

pub(super) fn make_shard(
    transaction: &Transaction,
    id: &TaskId,
    fanout: &str,
    shard: u32,
) -> Result<()> {
    let sql = "SELECT id FROM board_tasks WHERE fanout = ? AND shard = ?";
    let taken = transaction.value::<String>(sql, (fanout, shard))?;
    require!(taken.is_none(), Conflict, "Fan-out {fanout} has a shard {shard} already.");
    let sql = "UPDATE board_tasks SET fanout = ?, shard = ? WHERE id = ?";
    transaction.run(sql, (fanout, shard, id)).map(drop)
}

/// Returns an unused fan-out id, skipping any that an import has already taken.
fn new_fanout_id(transaction: &Transaction) -> Result<String> {
    loop {
        let id = format!("fanout-{}", transaction.count_up("fanout")?);
        let sql = "SELECT 1 FROM board_tasks WHERE fanout = ?1 OR id = ?1";
        if transaction.value::<i64>(sql, [&id])?.is_none() {
            return Ok(id);
        }
    }
}
