//! Histories that the host keeps for a client, which then names the last reply instead.

use rusqlite::{OptionalExtension, Row, params};
use serde_json::Value;
use solweb_store::Json;

use super::{ExchangeId, Ledger};
use crate::Error;

/// What one exchange adds to a history.
pub struct Transcript {
    pub previous: Option<ExchangeId>,
    pub items: Vec<Value>,
}

impl Ledger {
    pub fn keep(
        &self,
        id: ExchangeId,
        Transcript { mut previous, mut items }: Transcript,
    ) -> Result<(), Error> {
        // A client that repeats its history would otherwise have all of it stored at every step.
        let sql = "SELECT parent FROM exchanges WHERE id = ?1";
        if previous.is_none()
            && let Some(Some(parent)) =
                self.store.read(|db| db.query_row(sql, [id], |row| row.get(0)).optional())?
            && let Some(history) = self.history(parent)?.filter(|it| items.starts_with(it))
        {
            (previous, items) = (Some(parent), items.split_off(history.len()));
        }
        // An exchange that is given again keeps its first transcript, so none can come to follow itself.
        let sql =
            "INSERT OR IGNORE INTO transcripts SELECT id, ?2, ?3 FROM exchanges WHERE id = ?1";
        self.execute(sql, params![id, previous, Json(items)])
    }

    /// None unless all of it is still kept.
    pub fn history(&self, last: ExchangeId) -> Result<Option<Vec<Value>>, Error> {
        Ok(self.store.read(|db| {
            let mut step =
                db.prepare("SELECT previous, items FROM transcripts WHERE exchange = ?1")?;
            let read = |row: &Row| Ok((row.get(0)?, row.get::<_, Json<Vec<Value>>>(1)?.0));
            let (mut next, mut steps) = (Some(last), Vec::new());
            while let Some(id) = next {
                let Some((previous, items)) = step.query_row([id], read).optional()? else {
                    return Ok(None);
                };
                next = previous;
                steps.push(items);
            }
            Ok(Some(steps.into_iter().rev().flatten().collect()))
        })?)
    }
}
