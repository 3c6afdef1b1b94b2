//! Storage for runs, jobs, transcripts and published changes.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Params, Row, Transaction, params};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use solweb_core::text::clip;
use solweb_core::{JobKey, LaneId, Result, TaskId};
use solweb_store::{Json, Store};

use crate::Run;
use crate::job::{Job, JobState};

const MAX_ENTRY_LENGTH: usize = 20_000;
const KEPT_ENTRIES: i64 = 10_000;
const KEPT_RUNS: i64 = 100;

#[derive(Clone)]
pub struct Repository(pub Store);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TranscriptEntry")]
pub struct Entry {
    pub id: i64,
    pub job: JobKey,
    pub at: Timestamp,
    pub kind: EntryKind,
    /// The worker's name, or empty for the host itself.
    pub worker: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum EntryKind {
    Prompt,
    Reply,
    Call,
    Note,
}

/// A filter that selects transcript entries.
#[derive(Default)]
pub struct Selection<'a> {
    pub job: Option<&'a JobKey>,
    pub run: Option<i64>,
    /// Selects the first entries after this id. `None` selects the most recent entries.
    pub after: Option<i64>,
    /// Whether to select only calls and notes.
    pub is_brief: bool,
    pub limit: u32,
}

/// What one task has published.
#[derive(Serialize, Deserialize)]
pub struct Change {
    pub lane: LaneId,
    pub run: i64,
    pub task: TaskId,
    pub task_created_at: Timestamp,
    pub title: String,
    pub workspace: PathBuf,
    pub has_files: bool,
    /// The check that passed on it.
    pub check: Option<String>,
}

impl Repository {
    /// Returns the kept runs, newest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        self.values("SELECT json FROM swarm_runs ORDER BY id DESC", [])
    }

    pub fn run(&self, id: i64) -> Result<Run> {
        Ok(self.0.read(|db| load_run(db, id))?)
    }

    /// Stores the run. One with id 0 is assigned a new id.
    pub fn put_run(&self, mut run: Run) -> Result<Run> {
        Ok(self.0.transact_durably(|db| {
            if run.id == 0 {
                db.execute("INSERT INTO swarm_runs (json) VALUES ('')", [])?;
                run.id = db.last_insert_rowid();
            }
            save_run(db, &run).map(|()| run)
        })?)
    }

    pub fn update_run(&self, id: i64, change: impl FnOnce(&mut Run)) -> Result<()> {
        Ok(self.0.transact_durably(|db| update_run(db, id, change))?)
    }

    pub fn job(&self, key: &JobKey) -> Result<Option<Job>> {
        Ok(self.values("SELECT json FROM swarm_jobs WHERE key = ?", [key])?.pop())
    }

    pub fn state(&self, key: &JobKey) -> Result<Option<JobState>> {
        Ok(self.values("SELECT standing FROM swarm_jobs WHERE key = ?", [key])?.pop())
    }

    /// Returns the ids of the tasks that may still have a lease or a lane to release.
    pub fn held_tasks(&self, workspace: &Path) -> Result<Vec<TaskId>> {
        let sql =
            "SELECT holds FROM swarm_jobs WHERE holds IS NOT NULL AND standing ->> 'workspace' = ?";
        let params = [workspace.to_string_lossy()];
        Ok(self
            .0
            .read(|db| db.prepare_cached(sql)?.query_map(params, |row| row.get(0))?.collect())?)
    }

    /// Returns a run's most recently updated jobs, newest first.
    pub fn latest_jobs(&self, run: &Run, limit: u32) -> Result<Vec<(JobKey, JobState)>> {
        let sql = "SELECT key, standing FROM swarm_jobs WHERE updated_at >= ? AND standing ->> 'workspace' = ?
                   ORDER BY updated_at DESC LIMIT ?";
        let read = |row: &Row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0));
        let params =
            (run.started_at.as_millisecond(), run.config.workspace.to_string_lossy(), limit);
        Ok(self.0.read(|db| db.prepare_cached(sql)?.query_map(params, read)?.collect())?)
    }

    pub fn record_change(&self, change: &Change) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO swarm_changes (lane, run, task, json) VALUES (?, ?, ?, ?)";
        let params = params![change.lane, change.run, change.task, Json(change)];
        Ok(self.0.transact_durably(|db| db.execute(sql, params).map(drop))?)
    }

    /// Returns the run's changes that have not been undone, oldest first.
    pub fn changes_of_run(&self, run: i64) -> Result<Vec<Change>> {
        self.values(
            "SELECT json FROM swarm_changes WHERE run = ? AND NOT is_undone ORDER BY seq",
            [run],
        )
    }

    /// Returns the last run that has published anything in the workspace, or in any.
    pub fn last_publishing_run(&self, workspace: Option<&Path>) -> Result<Option<Run>> {
        let sql = "SELECT json FROM swarm_runs WHERE id = (SELECT max(run) FROM swarm_changes
                   WHERE json ->> 'has_files' AND (?1 IS NULL OR json ->> 'workspace' = ?1))";
        Ok(self.values(sql, [workspace.map(Path::to_string_lossy)])?.pop())
    }

    /// Returns the task's last change, unless that has been undone.
    pub fn change_of_task(&self, task: &TaskId) -> Result<Option<Change>> {
        let sql = "SELECT json FROM swarm_changes
                   WHERE seq = (SELECT max(seq) FROM swarm_changes WHERE task = ?) AND NOT is_undone";
        Ok(self.values(sql, [task])?.pop())
    }

    pub fn mark_undone(&self, lanes: &[LaneId]) -> Result<()> {
        let sql =
            "UPDATE swarm_changes SET is_undone = 1 WHERE lane IN (SELECT value FROM json_each(?))";
        Ok(self.0.transact_durably(|db| db.execute(sql, [Json(lanes)]).map(drop))?)
    }

    /// Saves a job with its new transcript entries. If `charges` is set, this also deducts one
    /// message from the run's budget; if none is left, it saves nothing and returns false.
    pub fn save(
        &self,
        run: i64,
        (key, job): (&JobKey, &Job),
        (worker, entries): (&str, &[(EntryKind, String)]),
        charges: bool,
    ) -> Result<bool> {
        let now = Timestamp::now().as_millisecond();
        Ok(self.0.transact(|db| {
            if charges {
                if !load_run(db, run)?.may_spend() {
                    return Ok(false);
                }
                update_run(db, run, |run| run.messages += 1)?;
            }
            db.prepare_cached("REPLACE INTO swarm_jobs VALUES (?, ?, ?, ?, ?)")?
                .execute(params![key, job.holds, now, Json(&job.state), Json(job)])?;
            entries.iter().try_for_each(|entry| add_entry(db, run, (key, worker), entry))?;
            Ok(true)
        })?)
    }

    /// Adds the host's note to the transcript of a job that is not running.
    pub fn add_note(&self, run: i64, key: &JobKey, text: &str) -> Result<()> {
        let note = (EntryKind::Note, text.into());
        Ok(self.0.transact(|db| add_entry(db, run, (key, "host"), &note))?)
    }

    pub fn forget_transcript(&self, key: &JobKey) -> Result<()> {
        Ok(self.0.transact(|db| {
            db.execute("DELETE FROM swarm_entries WHERE job = ?", [key]).map(drop)
        })?)
    }

    /// Returns the selected entries, oldest first.
    pub fn entries(
        &self,
        Selection { job, run, after, is_brief, limit }: Selection,
    ) -> Result<Vec<Entry>> {
        let sql = format!(
            r#"SELECT id, job, at, kind, worker, text FROM swarm_entries
               WHERE {} AND (?5 IS NULL OR run = ?5) AND id > ?2 AND (NOT ?3 OR kind IN ('"call"', '"note"'))
               ORDER BY id {} LIMIT ?4"#,
            if job.is_some() { "job = ?1" } else { "?1 IS NULL" },
            if after.is_some() { "ASC" } else { "DESC" },
        );
        let read = |row: &Row| {
            let (id, job, at, Json(kind), worker, text) = row.try_into()?;
            let at = Timestamp::from_millisecond(at).unwrap_or_default();
            Ok(Entry { id, job, at, kind, worker, text })
        };
        let params = (job, after.unwrap_or(0), is_brief, limit, run);
        let mut entries: Vec<_> =
            self.0.read(|db| db.prepare_cached(&sql)?.query_map(params, read)?.collect())?;
        entries.sort_by_key(|entry| entry.id);
        Ok(entries)
    }

    pub fn prune(&self, age: std::time::Duration) -> Result<()> {
        let before = Timestamp::now().as_millisecond() - age.as_millis() as i64;
        Ok(self.0.transact(|db| {
            // Keep jobs that have a lane: the job is the only link from a task to its unpublished
            // work.
            let sql = "DELETE FROM swarm_jobs WHERE updated_at < ? AND holds IS NULL AND json ->> 'lane' IS NULL
                       AND standing ->> 'workspace' NOT IN
                         (SELECT json ->> '$.terms.workspace' FROM swarm_runs WHERE json ->> 'ended_at' IS NULL)";
            db.execute(sql, [before])?;
            db.execute(
                "DELETE FROM swarm_entries WHERE at < ? OR id <= (SELECT max(id) FROM swarm_entries) - ?",
                [before, KEPT_ENTRIES],
            )?;
            let sql = "DELETE FROM swarm_runs WHERE id <= (SELECT max(id) FROM swarm_runs) - ?
                       AND json ->> 'ended_at' IS NOT NULL";
            db.execute(sql, [KEPT_RUNS])?;
            db.execute("DELETE FROM swarm_changes WHERE run NOT IN (SELECT id FROM swarm_runs)", []).map(drop)
        })?)
    }

    fn values<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        let read = |row: &Row| Ok(row.get::<_, Json<T>>(0)?.0);
        Ok(self.0.read(|db| db.prepare_cached(sql)?.query_map(params, read)?.collect())?)
    }
}

fn add_entry(
    db: &Transaction,
    run: i64,
    (key, worker): (&JobKey, &str),
    (kind, text): &(EntryKind, String),
) -> rusqlite::Result<()> {
    let (now, text) = (Timestamp::now().as_millisecond(), clip(text, MAX_ENTRY_LENGTH));
    db.prepare_cached("INSERT INTO swarm_entries VALUES (NULL, ?, ?, ?, ?, ?, ?)")?
        .execute(params![key, now, Json(kind), worker, text, run])
        .map(drop)
}

fn load_run(db: &Transaction, id: i64) -> rusqlite::Result<Run> {
    db.prepare_cached("SELECT json FROM swarm_runs WHERE id = ?")?
        .query_row([id], |row| Ok(row.get::<_, Json<_>>(0)?.0))
}

fn update_run(db: &Transaction, id: i64, change: impl FnOnce(&mut Run)) -> rusqlite::Result<()> {
    let mut run = load_run(db, id)?;
    change(&mut run);
    save_run(db, &run)
}

fn save_run(db: &Transaction, run: &Run) -> rusqlite::Result<()> {
    db.execute("UPDATE swarm_runs SET json = ? WHERE id = ?", (Json(run), run.id)).map(drop)
}
