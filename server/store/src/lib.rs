//! The SQLite file: opening, migrations and transactions. Each domain brings its own tables.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};
use serde::Serialize;
use serde::de::DeserializeOwned;

const CACHED_STATEMENTS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database was written by a newer solweb; upgrade to open it")]
    TooNew,
    #[error(transparent)]
    Migration(rusqlite_migration::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// A value in a column of JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let text = serde_json::to_string(&self.0);
        text.map(Into::into).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

#[derive(Clone)]
pub struct Store(Arc<Mutex<Connection>>);

impl Store {
    /// `migrations` is every one there has ever been, in order: their count is the format version.
    pub fn open(path: &Path, migrations: &[&str]) -> Result<Self, Error> {
        Self::prepare(Connection::open(path)?, migrations)
    }

    pub fn in_memory(migrations: &[&str]) -> Result<Self, Error> {
        Self::prepare(Connection::open_in_memory()?, migrations)
    }

    /// Once this returns, the change survives the death of the process.
    pub fn transact<T>(
        &self,
        work: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        Ok(run(&mut self.0.lock(), work)?)
    }

    /// Once this returns, the change and all before it survive a loss of power too.
    pub fn transact_durably<T>(
        &self,
        work: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        Ok(self.try_durably(work)?)
    }

    /// As [`Self::transact_durably`], for work that has errors of its own.
    pub fn try_durably<T, E: From<rusqlite::Error>>(
        &self,
        work: impl FnOnce(&Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut connection = self.0.lock();
        connection.pragma_update(None, "synchronous", "FULL")?;
        let result = run(&mut connection, work);
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        result
    }

    fn prepare(mut connection: Connection, migrations: &[&str]) -> Result<Self, Error> {
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;
             PRAGMA secure_delete = ON;",
        )?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        let migrations = Migrations::from_iter(migrations.iter().map(|sql| M::up(sql)));
        migrations.to_latest(&mut connection).map_err(|error| match error {
            rusqlite_migration::Error::MigrationDefinition(
                MigrationDefinitionError::DatabaseTooFarAhead,
            ) => Error::TooNew,
            error => Error::Migration(error),
        })?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }
}

fn run<T, E: From<rusqlite::Error>>(
    connection: &mut Connection,
    work: impl FnOnce(&Transaction) -> Result<T, E>,
) -> Result<T, E> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let value = work(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIGRATIONS: [&str; 2] = ["CREATE TABLE t (a UNIQUE)", "ALTER TABLE t ADD b DEFAULT 7"];

    #[test]
    fn an_older_file_is_migrated_and_a_newer_one_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let old = Store::open(&path, &MIGRATIONS[..1]).unwrap();
        old.transact_durably(|db| db.execute("INSERT INTO t VALUES (1)", [])).unwrap();
        drop(old);

        let new = Store::open(&path, &MIGRATIONS).unwrap();
        let sum =
            new.transact(|db| db.query_row("SELECT a + b FROM t", [], |row| row.get::<_, i64>(0)));
        assert_eq!(sum.unwrap(), 8);
        assert!(matches!(Store::open(&path, &MIGRATIONS[..1]), Err(Error::TooNew)));
    }

    #[test]
    fn a_failed_transaction_leaves_nothing() {
        let store = Store::in_memory(&MIGRATIONS).unwrap();
        let insert = "INSERT INTO t (a) VALUES (1);";
        assert!(store.transact(|db| db.execute_batch(&insert.repeat(2))).is_err());
        assert!(store.transact(|db| db.execute_batch(insert)).is_ok());
    }
}
