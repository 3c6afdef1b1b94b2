//! The shared key-value store.

use jiff::Timestamp;
use rusqlite::{Row, params};
use serde_json::{Value, json};
use solweb_store::Json;

use crate::transaction::time;
use crate::{Action, Effect, Result, Transaction, limits};

#[apply(output)]
pub struct Entry {
    pub key: String,
    pub value: Value,
    /// Increases with each write. It is 0 if the key is not set.
    pub version: i64,
    pub updated_at: Option<Timestamp>,
}

#[apply(output)]
pub struct Entries {
    pub entries: Vec<Entry>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<String>,
}

/// Write a value into the status store that all workers share.
#[apply(input)]
pub struct Set {
    pub key: String,
    pub value: Value,
    /// Write only if the key has this version; 0 means only if it is not set.
    pub expected_version: Option<i64>,
}

/// Read a value from the shared status store.
#[apply(input)]
pub struct Get {
    pub key: String,
}

/// List the shared status store, ordered by key.
#[apply(paged_input)]
pub struct List {
    /// Return only keys with this prefix.
    #[serde(default)]
    pub prefix: String,
    /// The previous page's `next`.
    pub after: Option<String>,
}

/// Remove a key from the shared status store and return its old entry.
#[apply(input)]
pub struct Delete {
    pub key: String,
    /// Remove it only if it has this version.
    pub expected_version: Option<i64>,
}

impl Action for Set {
    const NAME: &str = "swarm_status_set";
    const EFFECT: Effect = Effect::Destroys;
    type Output = Entry;

    fn apply(self, transaction: &Transaction) -> Result<Entry> {
        check(&self.key, &self.value)?;
        transaction.entry(&self.key)?.expect_version(self.expected_version)?;
        transaction.set_status(&self.key, &self.value)?;
        transaction.entry(&self.key)
    }
}

impl Action for Get {
    const NAME: &str = "swarm_status_get";
    const EFFECT: Effect = Effect::Reads;
    type Output = Entry;

    fn apply(self, transaction: &Transaction) -> Result<Entry> {
        transaction.entry(&self.key)
    }
}

impl Action for List {
    const NAME: &str = "swarm_status_list";
    const EFFECT: Effect = Effect::Reads;
    type Output = Entries;

    fn apply(self, transaction: &Transaction) -> Result<Entries> {
        let sql = "SELECT key, value, version, updated_at FROM board_status
                   WHERE key > ? AND instr(key, ?) = 1 ORDER BY key";
        let params = [self.after.as_deref().unwrap_or_default(), &self.prefix];
        let (entries, next) =
            transaction.page(self.page_size(), sql, params, |row| Ok(Some(read(row)?)))?;
        Ok(Entries { entries, next })
    }
}

impl Action for Delete {
    const NAME: &str = "swarm_status_delete";
    const EFFECT: Effect = Effect::Destroys;
    type Output = Entry;

    fn apply(self, transaction: &Transaction) -> Result<Entry> {
        let entry = transaction.entry(&self.key)?;
        entry.expect_version(self.expected_version)?;
        if transaction.run("DELETE FROM board_status WHERE key = ?", [&self.key])? > 0 {
            transaction.log("status.deleted", None, &json!({"key": self.key}))?;
            transaction.gates_are_stale.set(true);
        }
        Ok(entry)
    }
}

impl Entry {
    fn expect_version(&self, expected: Option<i64>) -> Result<()> {
        let Self { key, version, .. } = self;
        require!(
            expected.is_none_or(|expected| expected == *version),
            Conflict,
            "The key {key:?} is at version {version}. Read it again before you change it."
        );
        Ok(())
    }
}

impl Transaction<'_> {
    pub(crate) fn entry(&self, key: &str) -> Result<Entry> {
        let sql = "SELECT key, value, version, updated_at FROM board_status WHERE key = ?";
        let unset = || Entry { key: key.into(), value: Value::Null, version: 0, updated_at: None };
        Ok(self.first(sql, [key], read)?.unwrap_or_else(unset))
    }

    pub(crate) fn set_status(&self, key: &str, value: &Value) -> Result<()> {
        let version = self.log("status.set", None, &json!({"key": key}))?;
        self.gates_are_stale.set(true);
        let sql = "INSERT OR REPLACE INTO board_status VALUES (?, ?, ?, ?)";
        self.run(sql, params![key, version, self.now, Json(value)]).map(drop)
    }
}

pub(crate) fn check(key: &str, value: &Value) -> Result<()> {
    limits::name("The key", key)?;
    limits::value("The value", value, limits::MIB)
}

fn read(row: &Row) -> rusqlite::Result<Entry> {
    let (key, Json(value), version, updated_at) = row.try_into()?;
    Ok(Entry { key, value, version, updated_at: Some(time(updated_at)) })
}
