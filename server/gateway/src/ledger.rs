//! Which exchange a request is: a retry, the next step of a live conversation, or a new one.

mod briefing;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod traces;

use rusqlite::types::Type;
use rusqlite::{OptionalExtension, Row, Transaction, params};
use serde::de::DeserializeOwned;
use solweb_store::Store;
use solweb_wire::{ConversationId, encode};

use self::briefing::Briefing;
use crate::Error;
use crate::identity::{Digest, Identity, Mark};
use crate::request::{Completion, Item, Request};

/// Clients repeat a failed request many times, and each try costs the owner a message.
const MOST_FAILURES: usize = 3;
const FAILURES_COUNT_FOR_S: i64 = 10 * 60;

pub type ExchangeId = i64;

#[derive(Clone)]
pub struct Ledger(pub Store);

#[derive(Debug)]
pub enum Admission {
    /// It is new, or it is under way.
    Open(Exchange),
    Answered(ExchangeId, Completion),
}

#[derive(Debug)]
pub struct Exchange {
    pub id: ExchangeId,
    pub conversation: ConversationId,
    pub prompt: String,
}

/// An answered exchange whose reply stands in the request's history.
struct Candidate {
    id: ExchangeId,
    conversation: String,
    briefing: Briefing,
    /// The conversation's last exchange, where the client has dropped that one.
    dropped: Option<ExchangeId>,
}

impl Ledger {
    pub fn admit(&self, request: &Request, identity: &Identity) -> Result<Admission, Error> {
        self.0.transact(|db| {
            if let Some(retried) = retried(db, request, identity)? {
                return Ok(Ok(retried));
            }
            if let Some(mut error) = failed_too_often(db, &identity.key)? {
                error.message += " This request has failed three times, so it was not sent again.";
                return Ok(Err(error));
            }
            let (conversation, parent, prompt) = match continued(db, request, identity)? {
                Some((known, from)) => {
                    let prompt = from.briefing.follow_up(request, known, from.dropped.is_some());
                    (ConversationId(from.conversation), Some(from.id), prompt)
                }
                None => {
                    let prompt = solweb_toolcall::opening(
                        &request.offer,
                        &request.system,
                        &request.blocks(),
                    );
                    (solweb_chat::new_conversation(), None, prompt)
                }
            };
            db.execute(
                "INSERT INTO exchanges (key, conversation, parent, prompt) VALUES (?1, ?2, ?3, ?4)",
                params![identity.key, conversation.0, parent, prompt],
            )?;
            Ok(Ok(Admission::Open(Exchange { id: db.last_insert_rowid(), conversation, prompt })))
        })?
    }

    pub fn record_answer(
        &self,
        exchange: &Exchange,
        request: &Request,
        identity: &Identity,
        reply: &Completion,
    ) -> Result<(), Error> {
        let Mark { loose, strict } = identity.with_reply(reply);
        let briefing = encode(&Briefing::of(request));
        Ok(self.0.transact(|db| {
            db.execute(
                "UPDATE exchanges SET reply = ?2, loose = ?3, strict = ?4, prompt = NULL WHERE id = ?1",
                params![exchange.id, encode(reply), loose, strict],
            )?;
            let sql = "REPLACE INTO briefings VALUES (?1, ?2)";
            db.execute(sql, [&exchange.conversation.0, &briefing]).map(drop)
        })?)
    }

    /// The conversation is in no known state, and is never continued.
    pub fn record_failure(&self, id: ExchangeId, error: &Error) -> Result<(), Error> {
        let sql = "UPDATE exchanges SET error = ?2, prompt = NULL WHERE id = ?1";
        self.execute(sql, params![id, encode(error)])
    }

    /// Nothing was sent, so it is as if the request had never come.
    pub fn forget(&self, id: ExchangeId) -> Result<(), Error> {
        self.execute("DELETE FROM exchanges WHERE id = ?1", [id])
    }

    pub fn record_delivery(&self, id: ExchangeId) -> Result<(), Error> {
        self.execute("UPDATE exchanges SET delivered = 1 WHERE id = ?1", [id])
    }

    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<(), Error> {
        Ok(self.0.transact(|db| db.execute(sql, values).map(drop))?)
    }
}

fn retried(
    db: &Transaction,
    request: &Request,
    identity: &Identity,
) -> rusqlite::Result<Option<Admission>> {
    let found = db.query_row(
        "UPDATE exchanges SET callers = callers + 1 WHERE id = (
             SELECT max(id) FROM exchanges
             WHERE key IN (?1, ?2) AND error IS NULL AND (NOT delivered OR (?3 AND key = ?1))
         ) RETURNING id, conversation, prompt, reply",
        params![identity.key, identity.key_before_nudge, request.returns_our_results()],
        |row| match row.get("prompt")? {
            Some(prompt) => {
                let conversation = ConversationId(row.get("conversation")?);
                Ok(Admission::Open(Exchange { id: row.get("id")?, conversation, prompt }))
            }
            None => Ok(Admission::Answered(row.get("id")?, decode(row, "reply")?)),
        },
    );
    found.optional()
}

fn failed_too_often(db: &Transaction, key: &Digest) -> rusqlite::Result<Option<Error>> {
    let sql = "SELECT error FROM exchanges
               WHERE key = ?1 AND error IS NOT NULL AND created_at > unixepoch() - ?2 ORDER BY id";
    let mut errors: Vec<Error> = db
        .prepare(sql)?
        .query_map(params![key, FAILURES_COUNT_FOR_S], |row| decode(row, "error"))?
        .collect::<Result<_, _>>()?;
    Ok(if errors.len() >= MOST_FAILURES { errors.pop() } else { None })
}

/// The conversation that the request goes on with, and how many of its items that one holds.
fn continued(
    db: &Transaction,
    request: &Request,
    identity: &Identity,
) -> rusqlite::Result<Option<(usize, Candidate)>> {
    // Only a conversation whose last exchange was answered can go on. It can step back over that
    // exchange if just one caller got the reply before; else two clients share it, and differ.
    let mut candidates = db.prepare_cached(
        "SELECT reply.id, reply.conversation, json, nullif(last.id, reply.id) AS dropped
         FROM exchanges reply
         JOIN briefings USING (conversation)
         JOIN exchanges last
           ON last.id = (SELECT max(id) FROM exchanges WHERE conversation = reply.conversation)
         WHERE reply.loose = ?1 AND (?3 OR reply.strict = ?2) AND last.loose IS NOT NULL
           AND (last.id = reply.id OR (?3 AND last.parent = reply.id AND reply.callers = 1))
         ORDER BY reply.id",
    )?;
    let candidate = |row: &Row| {
        Ok(Candidate {
            id: row.get("id")?,
            conversation: row.get("conversation")?,
            briefing: decode(row, "json")?,
            dropped: row.get("dropped")?,
        })
    };
    for &(known, mark) in identity.reply_ends.iter().rev() {
        let news = &request.items[known..];
        let mut found: Vec<Candidate> = candidates
            .query_map(params![mark.loose, mark.strict, request.from_agent], candidate)?
            .collect::<Result<_, _>>()?;
        let is_own = |candidate: &Candidate| candidate.briefing.session == request.session;
        let only_the_tail_changed = !news.iter().any(Item::is_from_model);
        found.retain(|it| it.dropped.is_none() || (is_own(it) && only_the_tail_changed));
        let fit = |it: &Candidate| {
            (is_own(it), it.dropped.is_none(), it.briefing.system == request.system)
        };
        if let Some(best) = found.into_iter().max_by_key(fit).filter(|_| !news.is_empty()) {
            return Ok(Some((known, best)));
        }
    }
    Ok(None)
}

fn decode<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}
