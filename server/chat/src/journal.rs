//! Turns and conversations in the store.

use rusqlite::types::Type;
use rusqlite::{OptionalExtension, Row, Transaction, params};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use solweb_store::{Error, Store};
use solweb_wire::{ConversationId, Fingerprint, Place, Ticket, TurnId};

use crate::engine::{REMEMBERED_DRAFTS, Turn};
use crate::{Ask, Outcome};

pub struct Journal(pub Store);

pub enum Entry {
    New(TurnId, Place),
    Running(TurnId),
    Ended(Outcome),
}

impl Journal {
    /// The turn that holds `key`, which is made if there is none.
    pub fn enter(&self, key: &str, ask: &Ask) -> Result<Entry, Error> {
        self.0.transact(|db| {
            let known = db.query_row(
                "SELECT id, json FROM turns LEFT JOIN outcomes ON turn = id WHERE key = ?1",
                [key],
                |row| match row.get::<_, Option<Value>>(1)? {
                    None => Ok(Entry::Running(row.get(0)?)),
                    Some(outcome) => Ok(Entry::Ended(decode(outcome)?)),
                },
            );
            if let Some(known) = known.optional()? {
                return Ok(known);
            }
            let conversation = &ask.conversation.0;
            db.execute("INSERT OR IGNORE INTO conversations (id) VALUES (?1)", [conversation])?;
            db.execute(
                "INSERT INTO turns (key, conversation, effort, state, fingerprint)
                 VALUES (?1, ?2, ?3, 'queued', ?4)",
                params![key, conversation, ask.effort.name(), Fingerprint::of(&ask.prompt).0],
            )?;
            let id = db.last_insert_rowid();
            db.execute("INSERT INTO prompts VALUES (?1, ?2)", params![id, ask.prompt])?;
            Ok(Entry::New(id, place(db, conversation)?))
        })
    }

    pub fn record_send(&self, ticket: Ticket) -> Result<(), Error> {
        let sql = "UPDATE turns SET state = 'sent', attempt = ?2 WHERE id = ?1";
        self.0
            .transact_durably(|db| db.execute(sql, params![ticket.turn, ticket.attempt]))
            .map(drop)
    }

    pub fn record_unsent(&self, turn: TurnId) -> Result<(), Error> {
        self.execute("UPDATE turns SET state = 'queued' WHERE id = ?1", [turn])
    }

    pub fn record_message(&self, turn: TurnId, message: &str) -> Result<(), Error> {
        self.execute("UPDATE turns SET message = ?2 WHERE id = ?1", params![turn, message])
    }

    pub fn record_url(&self, conversation: &ConversationId, url: &str) -> Result<(), Error> {
        self.execute("UPDATE conversations SET url = ?2 WHERE id = ?1", [&conversation.0, url])
    }

    pub fn record_end(&self, turn: TurnId, outcome: &Outcome) -> Result<(), Error> {
        let keeps_key = outcome.as_ref().err().is_none_or(|failure| failure.may_have_been_sent);
        self.0.transact(|db| {
            db.execute(
                "UPDATE turns SET state = 'ended', key = iif(?2, key, NULL) WHERE id = ?1",
                params![turn, keeps_key],
            )?;
            db.execute("INSERT INTO outcomes VALUES (?1, ?2)", params![turn, json!(outcome)])?;
            if outcome.is_ok() {
                db.execute(
                    "UPDATE conversations SET head = turns.message FROM turns
                     WHERE turns.id = ?1 AND conversations.id = turns.conversation",
                    [turn],
                )?;
            }
            Ok(())
        })
    }

    /// What an earlier host left: the turns that it may have sent, and those that it had not.
    pub fn unended(&self) -> Result<Vec<(Turn, Place)>, Error> {
        self.0.transact(|db| {
            let turn = |row: &Row| {
                let ask = Ask {
                    conversation: ConversationId(row.get("conversation")?),
                    prompt: row.get("text")?,
                    effort: decode(Value::String(row.get("effort")?))?,
                    live: false,
                };
                let (id, place) = (row.get("id")?, place(db, &ask.conversation.0)?);
                Ok(if row.get::<_, String>("state")? == "sent" {
                    (Turn::recovered(id, ask, row.get("attempt")?, row.get("message")?), place)
                } else {
                    (Turn::queued(id, ask), place)
                })
            };
            let sql = "SELECT * FROM turns JOIN prompts ON turn = id WHERE state != 'ended'";
            db.prepare(sql)?.query_map([], turn)?.collect()
        })
    }

    pub fn recent_prompts(&self) -> Result<Vec<Fingerprint>, Error> {
        self.0.transact(|db| {
            db.prepare("SELECT fingerprint FROM turns ORDER BY id DESC LIMIT ?1")?
                .query_map([REMEMBERED_DRAFTS as i64], |row| row.get(0).map(Fingerprint))?
                .collect()
        })
    }

    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<(), Error> {
        self.0.transact(|db| db.execute(sql, values)).map(drop)
    }
}

fn place(db: &Transaction, conversation: &str) -> rusqlite::Result<Place> {
    db.query_row("SELECT url, head FROM conversations WHERE id = ?1", [conversation], |row| {
        Ok(Place { url: row.get(0)?, head: row.get(1)? })
    })
}

fn decode<T: DeserializeOwned>(value: Value) -> rusqlite::Result<T> {
    serde_json::from_value(value)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}
