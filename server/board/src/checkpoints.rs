//! Snapshots of all coordination state, and their ancestry.

use jiff::Timestamp;
use rusqlite::{Row, params};
use serde_json::{Value, json};
use solweb_core::{Code, Result, TaskId};

use crate::events::EventKind;
use crate::limits::{self, MIB};
use crate::tasks::leases;
use crate::transaction::{newest_first_bound, time};
use crate::{Action, Transaction, events, graphs, supersteps, tasks};

/// The tables that a checkpoint saves. Events, counters and resource versions are left out because
/// they must only grow: that way no lease, revision or fingerprint from before a restore can mean
/// something else after it.
const TABLES: [&str; 7] = [
    "board_tasks",
    "board_dependencies",
    "board_status",
    "board_graphs",
    "board_supersteps",
    "board_staged",
    "board_steps",
];
const MAX_BYTES: i64 = 64 * MIB as i64;
const KEPT: i64 = 50;
const KEPT_BYTES: i64 = 256 * MIB as i64;
const MAX_NAMED_TASKS: usize = 100;
const COLUMNS: &str = "seq, parent, label, created_at, tasks, bytes, restorable";
const PREFIX: &str = "checkpoint-";

#[apply(output)]
pub struct Checkpoint {
    pub id: String,
    /// The checkpoint most recently created or restored before this one.
    pub parent_id: Option<String>,
    pub label: String,
    pub created_at: Timestamp,
    pub tasks: u32,
    pub bytes: u32,
    /// False once its data has been evicted to make room for newer checkpoints.
    pub restorable: bool,
}

#[apply(output)]
pub struct Restored {
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    /// The checkpoint of the board just before this restore. Restore it to undo.
    pub saved_as: String,
    /// The number of tasks that the restore removed.
    pub dropped: usize,
    /// The ids of the first 100 removed tasks.
    pub dropped_task_ids: Vec<TaskId>,
}

#[apply(output)]
pub struct Checkpoints {
    pub checkpoints: Vec<Checkpoint>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<i64>,
}

/// Snapshot the tasks, the shared status, the graphs, the supersteps and the step cache.
#[apply(input)]
pub struct Create {
    #[serde(default)]
    pub label: String,
}

/// Restore the board to a checkpoint. The current board is first saved as a new checkpoint. Refused
/// while a lease or a superstep is live.
#[apply(input)]
pub struct Restore {
    pub checkpoint_id: String,
}

/// List a checkpoint and its ancestors, newest first.
#[apply(paged_input)]
pub struct Lineage {
    /// Defaults to the checkpoint most recently created or restored.
    pub checkpoint_id: Option<String>,
    /// The previous page's `next`.
    pub after: Option<i64>,
}

/// List all checkpoints, newest first.
#[apply(paged_input)]
pub struct List {
    /// The previous page's `next`.
    pub after: Option<i64>,
}

operation!(Create, "swarm_checkpoint_create", Changes, Checkpoint);

impl Action for Create {
    fn apply(self, transaction: &Transaction) -> Result<Checkpoint> {
        limits::size("The label", &self.label, limits::KIB)?;
        let seq = take_snapshot(transaction, &self.label)?;
        make_room(transaction)?;
        move_head(
            transaction,
            seq,
            EventKind::CheckpointCreated,
            &json!({"checkpoint_id": name(seq)}),
        )
    }
}

operation!(Restore, "swarm_checkpoint_restore", Destroys, Restored);

impl Action for Restore {
    fn apply(self, transaction: &Transaction) -> Result<Restored> {
        let id = &self.checkpoint_id;
        let (seq, checkpoint) = load_checkpoint(transaction, id)?;
        require!(checkpoint.restorable, Conflict, "Newer checkpoints have taken the room of {id}.");
        let claimed = || {
            transaction.column::<TaskId>("SELECT id FROM board_tasks WHERE status = 'claimed'", [])
        };
        let live = [
            claimed()?.iter().map(TaskId::to_string).collect(),
            supersteps::open_supersteps(transaction)?,
        ]
        .concat();
        require!(
            live.is_empty(),
            Conflict,
            "A restore must wait until no lease or superstep is live. Still live: {}.",
            solweb_core::text::some_of(&live)
        );
        let saved = take_snapshot(transaction, &format!("Before the restore of {id}"))?;
        for table in TABLES {
            let columns = columns_of(transaction, table)?;
            let values: Vec<_> = columns.iter().map(|it| format!("row ->> '{it}'")).collect();
            transaction.run(&format!("DELETE FROM {table}"), [])?;
            let sql = format!(
                "INSERT INTO {table} ({}) SELECT {} FROM board_snapshots WHERE checkpoint = ? AND source = ?",
                columns.join(", "),
                values.join(", ")
            );
            transaction.run(&sql, (seq, table))?;
        }
        let reason = format!("It was live when {id} was made.");
        for superstep_id in supersteps::open_supersteps(transaction)? {
            supersteps::Abort { superstep_id, reason: Some(reason.clone()) }.apply(transaction)?;
        }
        for task in claimed()? {
            leases::hand_back(transaction, tasks::load_stored(transaction, &task)?, Some(&reason))?;
        }
        graphs::renew_revisions(transaction)?;
        let sql = "SELECT row ->> 'id' FROM board_snapshots WHERE checkpoint = ? AND source = 'board_tasks'
                   AND row ->> 'id' NOT IN (SELECT id FROM board_tasks)";
        let mut dropped_task_ids = transaction.column::<TaskId>(sql, [saved])?;
        let dropped = dropped_task_ids.len();
        dropped_task_ids.truncate(MAX_NAMED_TASKS);
        make_room(transaction)?;
        let details = json!({"checkpoint_id": id, "saved_as": name(saved), "dropped": dropped});
        let checkpoint = move_head(transaction, seq, EventKind::CheckpointRestored, &details)?;
        Ok(Restored { checkpoint, saved_as: name(saved), dropped, dropped_task_ids })
    }
}

operation!(Lineage, "swarm_checkpoint_lineage", Reads, Checkpoints);

impl Action for Lineage {
    fn apply(self, transaction: &Transaction) -> Result<Checkpoints> {
        let start = match &self.checkpoint_id {
            Some(id) => Some(load_checkpoint(transaction, id)?.0),
            None => load_head(transaction)?,
        };
        let sql = format!(
            "WITH RECURSIVE line (member) AS (
               SELECT ? UNION SELECT parent FROM board_checkpoints JOIN line ON seq = member)
             SELECT {COLUMNS} FROM board_checkpoints WHERE seq IN line AND seq < ? ORDER BY seq DESC"
        );
        let params = (start, newest_first_bound(self.after));
        let (checkpoints, next) =
            transaction.page(self.page_size(), &sql, params, |row| Ok(Some(read(row)?)))?;
        Ok(Checkpoints { checkpoints, next })
    }
}

operation!(List, "swarm_checkpoint_list", Reads, Checkpoints);

impl Action for List {
    fn apply(self, transaction: &Transaction) -> Result<Checkpoints> {
        let sql =
            format!("SELECT {COLUMNS} FROM board_checkpoints WHERE seq < ? ORDER BY seq DESC");
        let params = [newest_first_bound(self.after)];
        let (checkpoints, next) =
            transaction.page(self.page_size(), &sql, params, |row| Ok(Some(read(row)?)))?;
        Ok(Checkpoints { checkpoints, next })
    }
}

fn take_snapshot(transaction: &Transaction, label: &str) -> Result<i64> {
    let seq = transaction.count_up("checkpoint")?;
    let mut bytes = 0;
    for table in TABLES {
        let fields: Vec<_> =
            columns_of(transaction, table)?.iter().map(|it| format!("'{it}', {it}")).collect();
        let row = format!("json_object({})", fields.join(", "));
        let past_limit =
            transaction.find(&format!("SELECT octet_length({row}) FROM {table}"), [], |row| {
                bytes += row.get::<_, i64>(0)?;
                Ok((bytes > MAX_BYTES).then_some(()))
            })?;
        require!(
            past_limit.is_none(),
            Conflict,
            "The board is larger than the {MAX_BYTES} bytes that a checkpoint may hold. Remove \
             ended tasks with swarm_task_prune."
        );
        transaction.run(
            &format!("INSERT INTO board_snapshots SELECT ?, ?, {row} FROM {table}"),
            (seq, table),
        )?;
    }
    let sql = "INSERT INTO board_checkpoints (seq, parent, label, created_at, bytes, tasks)
               SELECT ?, ?, ?, ?, ?, count(*) FROM board_tasks";
    transaction
        .run(sql, params![seq, load_head(transaction,)?, label, transaction.now(), bytes])?;
    Ok(seq)
}

/// Returns the table's column names, excluding generated columns.
fn columns_of(transaction: &Transaction, table: &str) -> Result<Vec<String>> {
    transaction.column("SELECT name FROM pragma_table_info(?)", [table])
}

fn load_checkpoint(transaction: &Transaction, id: &str) -> Result<(i64, Checkpoint)> {
    let seq = id.strip_prefix(PREFIX).and_then(|seq| seq.parse::<i64>().ok());
    let found = transaction.first(
        &format!("SELECT {COLUMNS} FROM board_checkpoints WHERE seq = ?"),
        [seq],
        read,
    )?;
    seq.zip(found).ok_or_else(|| {
        Code::NotFound.because(format!(
            "There is no checkpoint {id:?}. swarm_checkpoint_list gives their ids."
        ))
    })
}

fn load_head(transaction: &Transaction) -> Result<Option<i64>> {
    transaction.value("SELECT value FROM board_counters WHERE name = 'checkpoint head'", [])
}

fn move_head(
    transaction: &Transaction,
    seq: i64,
    event: EventKind,
    details: &Value,
) -> Result<Checkpoint> {
    transaction
        .run("INSERT OR REPLACE INTO board_counters VALUES ('checkpoint head', ?)", [seq])?;
    events::log(transaction, event, None, details)?;
    Ok(load_checkpoint(transaction, &name(seq))?.1)
}

/// Evicts the oldest snapshots beyond the count and size limits. Their checkpoints stay in the
/// lineage.
fn make_room(transaction: &Transaction) -> Result<()> {
    let sql = "UPDATE board_checkpoints SET restorable = 0 WHERE seq IN (
                 SELECT seq FROM (
                   SELECT seq, count(*) OVER newer AS place, sum(bytes) OVER newer AS total
                   FROM board_checkpoints WHERE restorable WINDOW newer AS (ORDER BY seq DESC))
                 WHERE place > ? OR total > ?) RETURNING seq";
    for old in transaction.column::<i64>(sql, [KEPT, KEPT_BYTES])? {
        transaction.run("DELETE FROM board_snapshots WHERE checkpoint = ?", [old])?;
    }
    Ok(())
}

fn name(seq: i64) -> String {
    format!("{PREFIX}{seq}")
}

fn read(row: &Row) -> rusqlite::Result<Checkpoint> {
    let (seq, parent, label, created_at, tasks, bytes, restorable): (_, Option<_>, _, _, _, _, _) =
        row.try_into()?;
    let (id, parent_id) = (name(seq), parent.map(name));
    Ok(Checkpoint { id, parent_id, label, created_at: time(created_at), tasks, bytes, restorable })
}
