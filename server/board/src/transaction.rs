//! The context in which an action is applied: an open database transaction and the current time.

use std::cell::Cell;

use jiff::Timestamp;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::Serialize;
use solweb_core::{Code, Result};

use crate::limits::{self, MIB};
use crate::tasks::leases;
use crate::{Action, graphs};

pub struct Transaction<'a> {
    db: &'a Connection,
    /// The current time, in milliseconds since the Unix epoch.
    now: i64,
    /// Whether something that the active graph may depend on has changed since it was evaluated.
    gates_are_stale: Cell<bool>,
}

/// A tuple that can be read from a row's columns.
pub trait Columns: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error> {}
impl<T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>> Columns for T {}

#[derive(Clone, Copy)]
pub struct PageSize {
    items: usize,
    bytes: usize,
}

impl<'a> Transaction<'a> {
    /// Wraps an open transaction, and expires the leases that had run out when the first action
    /// `arrived`. Using the arrival time means that a timely heartbeat is not penalized for
    /// queueing.
    pub fn open(db: &'a Connection, now: i64, arrived: i64) -> Result<Self> {
        let transaction = Self { db, now, gates_are_stale: Cell::new(false) };
        transaction.atomically(|| leases::expire_leases(&transaction, arrived))?;
        Ok(transaction)
    }

    /// Wraps a read-only transaction. Returns `None` if a lease has expired, because the expiry
    /// must be written first.
    pub(crate) fn for_reading(db: &'a Connection, now: i64) -> Result<Option<Self>> {
        let transaction = Self { db, now, gates_are_stale: Cell::new(false) };
        Ok(leases::next_expiry(&transaction)?.is_none_or(|at| at > now).then_some(transaction))
    }

    /// Applies an action in a savepoint, which is rolled back on any error but `SuperstepFailed`.
    pub fn perform<A: Action>(&self, action: A) -> Result<A::Output> {
        self.atomically(|| action.apply(self))
    }

    pub(crate) fn now(&self) -> i64 {
        self.now
    }

    /// Notes that something has changed that the active graph may depend on.
    pub(crate) fn mark_gates_stale(&self) {
        self.gates_are_stale.set(true);
    }

    /// Returns whether the active graph must be evaluated again, and clears that mark.
    pub(crate) fn take_gates_stale(&self) -> bool {
        self.gates_are_stale.take()
    }

    fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.run("SAVEPOINT action", [])?;
        let is_kept = |outcome: &Result<T>| {
            outcome.as_ref().err().is_none_or(|error| error.code == Code::SuperstepFailed)
        };
        let mut outcome = work();
        if is_kept(&outcome) {
            outcome = graphs::refresh_gates(self).and(outcome);
        }
        if !is_kept(&outcome) {
            self.run("ROLLBACK TO action", [])?;
        }
        self.run("RELEASE action", [])?;
        outcome
    }

    pub(crate) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(params)?)
    }

    pub(crate) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(crate) fn row<T: Columns>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.first(sql, params, |row| row.try_into())
    }

    pub(crate) fn rows<T: Columns>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        let mut statement = self.db.prepare_cached(sql)?;
        Ok(statement.query_map(params, |row| row.try_into())?.collect::<rusqlite::Result<_>>()?)
    }

    /// Returns the first column of the first row, or `None` if there is no row or it is NULL.
    pub(crate) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.first(sql, params, |row| row.get(0))?.flatten())
    }

    pub(crate) fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        Ok(self.rows::<(T,)>(sql, params)?.into_iter().map(|(value,)| value).collect())
    }

    /// Visits rows until `visit` returns `Some`, and returns that value.
    pub(crate) fn find<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            if let Some(found) = visit(row)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Returns one page of items, which holds at least one if any exists. If more follow, it also
    /// returns the first column of the page's last row as the cursor for the next page. `read`
    /// skips a row by returning `None`.
    pub(crate) fn page<T: Serialize, K: FromSql>(
        &self,
        size: PageSize,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<Option<T>>,
    ) -> Result<(Vec<T>, Option<K>)> {
        let (mut items, mut bytes, mut last) = (Vec::new(), 0, None);
        let next = self.find(sql, params, |row| {
            let Some(item) = read(row)? else { return Ok(None) };
            bytes += limits::json_size(&item) + 1;
            if !items.is_empty() && (items.len() >= size.items || bytes > size.bytes) {
                return Ok(last.take());
            }
            items.push(item);
            last = Some(row.get(0)?);
            Ok(None)
        })?;
        Ok((items, next))
    }

    /// Increments a counter and returns its new value. Values never repeat, even across a restore.
    pub(crate) fn count_up(&self, counter: &str) -> Result<i64> {
        let sql = "INSERT INTO board_counters VALUES (?, 1)
                   ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value";
        Ok(self.value(sql, [counter])?.unwrap_or_default())
    }
}

impl PageSize {
    /// Returns a page size for the host's own queries, whose results are not sent to a client.
    pub fn internal(items: usize) -> Self {
        Self { items, bytes: 64 * MIB }
    }

    pub fn new(limit: Option<u32>, max_bytes: Option<u32>) -> Self {
        let bytes = max_bytes.map_or(usize::MAX, |bytes| bytes as usize).min(4 * MIB);
        Self { items: limit.unwrap_or(100).min(1000) as usize, bytes }
    }
}

/// Returns the `seq` below which a page of a newest-first list begins. No cursor is 0, which a model
/// may give for the first page.
pub fn newest_first_bound(after: Option<i64>) -> i64 {
    after.filter(|it| *it > 0).unwrap_or(i64::MAX)
}

pub fn time(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}
