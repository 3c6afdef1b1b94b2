//! Matches each request to an exchange: a retry, the next step of a live conversation, or the start
//! of a new one.

mod briefing;
#[cfg(test)]
mod fuzz;
mod loops;
mod matching;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod traces;
mod transcripts;

use std::collections::{BTreeMap, HashMap};

use rusqlite::{OptionalExtension, Row, Transaction, params};
use solweb_store::{Json, Store};
use solweb_toolcall::Block;
use solweb_wire::{ConversationId, Effort};

use self::briefing::Briefing;
use self::matching::{continued, is_last_try, last_violation, refusal_after_failures, retried};
pub use self::transcripts::Transcript;
use crate::identity::{Identity, Mark};
use crate::request::{Completion, Request};
use crate::usage::Counter;
use crate::{Code, Error, abbreviation};

pub type ExchangeId = i64;

pub struct Repository {
    store: Store,
    /// Each effort's context window, in tokens. Beyond it, ChatGPT silently forgets the oldest
    /// text.
    windows: BTreeMap<Effort, usize>,
    pub counter: Counter,
}

#[derive(Debug)]
pub enum Admission {
    /// The exchange is new or still under way.
    Open(Exchange),
    Answered(ExchangeId, Completion),
}

#[derive(Debug)]
pub struct Exchange {
    pub id: ExchangeId,
    pub conversation: ConversationId,
    pub prompt: String,
    /// How many of the request's items the conversation already holds.
    pub known: usize,
    /// Whether the conversation's last reply has been withdrawn, and so may have been stopped.
    pub follows_withdrawal: bool,
}

/// The prompt to send, and the conversation to send it in.
struct Plan {
    conversation: ConversationId,
    parent: Option<ExchangeId>,
    known: usize,
    follows_withdrawal: bool,
    tokens: usize,
    prompt: String,
}

impl Repository {
    /// Opens the repository. `windows` must have an entry for every effort.
    pub fn open(store: Store, windows: BTreeMap<Effort, usize>) -> Result<Self, Error> {
        let repository = Self { store, windows, counter: Counter::default() };
        repository
            .execute("UPDATE exchanges SET delivery = NULL WHERE delivery = 'leaving'", [])?;
        Ok(repository)
    }

    /// Decides how the request's tools are described, which its size depends on.
    pub fn abbreviate_tools(&self, request: &mut Request) {
        request.offer.abbreviated =
            abbreviation::choose(request, self.windows[&request.effort], &self.counter);
    }

    /// Returns the exchange that the request retries, if any, ignoring those `taken` by other
    /// callers. One that is `running` never expires.
    pub fn rejoin(
        &self,
        request: &Request,
        identity: &Identity,
        running: &[ExchangeId],
        taken: &[ExchangeId],
    ) -> Result<Option<Admission>, Error> {
        Ok(self.store.transact(|db| retried(db, request, identity, running, taken))?)
    }

    /// Opens a new exchange. The caller must hold a lock, so that requests are admitted one at a
    /// time.
    pub fn admit(&self, request: &Request, identity: &Identity) -> Result<Admission, Error> {
        if let Some(error) = self.store.read(|db| refusal_after_failures(db, &identity.key))? {
            return Err(error);
        }
        let from = self.store.read(|db| continued(db, request, identity))?;
        let window = self.windows[&request.effort];
        if let Some((_, from)) = &from {
            from.briefing.repeats.check(request)?;
        }
        let next_step = from.map(|(resumption, from)| {
            let prompt = from.briefing.follow_up(request, resumption);
            Plan {
                conversation: ConversationId(from.conversation),
                parent: from.parent,
                known: resumption.known,
                follows_withdrawal: resumption.withdrawal.is_some(),
                tokens: from.tokens + self.counter.prompt(&prompt, request, resumption.known),
                prompt,
            }
        });
        // A replay is shorter than the live chat, which also holds corrections and reminders.
        let plan = next_step
            .filter(|plan| plan.tokens <= window)
            .map_or_else(|| self.replay(request, identity), Ok)?;
        let id = self.store.transact(|db| {
            let sql = "INSERT INTO exchanges (key, conversation) VALUES (?1, '')";
            db.execute(sql, [identity.key])?;
            plan.assign_to(db, db.last_insert_rowid())
        })?;
        Ok(Admission::Open(plan.into_exchange(id)))
    }

    /// Moves an open exchange to a fresh chat. The move counts as one of the request's failures.
    pub fn move_on(
        &self,
        id: ExchangeId,
        request: &Request,
        identity: &Identity,
        why: &Error,
    ) -> Result<Exchange, Error> {
        if self.store.read(|db| is_last_try(db, &identity.key))? {
            return Err(why.clone());
        }
        let plan = self.replay(request, identity)?;
        self.store.transact(|db| {
            db.execute(
                "INSERT INTO exchanges (key, conversation, error)
                 SELECT key, conversation, ?2 FROM exchanges WHERE id = ?1",
                params![id, Json(why)],
            )?;
            plan.assign_to(db, id)
        })?;
        Ok(plan.into_exchange(id))
    }

    /// Stores an exchange's reply. `more_tokens` is what the conversation has gained since the
    /// prompt.
    pub fn record_answer(
        &self,
        exchange: &Exchange,
        request: &Request,
        identity: &Identity,
        reply: &Completion,
        more_tokens: usize,
    ) -> Result<(), Error> {
        let Mark { loose, strict } = identity.with_reply(reply);
        Ok(self.store.transact(|db| {
            db.execute(
                "UPDATE exchanges SET reply = ?2, loose = ?3, strict = ?4, tokens = tokens + ?5,
                 prompt = NULL, changed_at = unixepoch() WHERE id = ?1",
                params![exchange.id, Json(reply), loose, strict, more_tokens as i64],
            )?;
            // The request's earlier failures no longer count.
            db.execute(
                "UPDATE exchanges SET key = x'' WHERE key = ?1 AND error NOT NULL",
                [identity.key],
            )?;
            save_briefing(db, exchange, request, identity, &reply.content, Some(reply))
        })?)
    }

    /// Records an exchange that was stopped after its prompt was sent. It counts as no failure.
    /// `shown` is the text that its caller got, or `None` if the conversation cannot go on.
    pub fn record_stop(
        &self,
        exchange: &Exchange,
        request: &Request,
        identity: &Identity,
        error: &Error,
        shown: Option<&str>,
    ) -> Result<(), Error> {
        Ok(self.store.transact(|db| {
            let sql = "UPDATE exchanges SET key = x'', error = ?2, prompt = NULL, changed_at = unixepoch() WHERE id = ?1";
            db.execute(sql, params![exchange.id, Json(error)])?;
            shown.map_or(Ok(()), |shown| save_briefing(db, exchange, request, identity, shown, None))
        })?)
    }

    /// Records a failed exchange. Its conversation is in an unknown state, and is never continued.
    pub fn record_failure(&self, id: ExchangeId, error: &Error) -> Result<(), Error> {
        let sql = "UPDATE exchanges SET error = ?2, prompt = NULL, changed_at = unixepoch() WHERE id = ?1";
        self.execute(sql, params![id, Json(error)])
    }

    /// Deletes an exchange that sent nothing, as if the request had never arrived.
    pub fn forget(&self, id: ExchangeId) -> Result<(), Error> {
        self.execute("DELETE FROM exchanges WHERE id = ?1", [id])
    }

    pub fn begin_delivery(&self, id: ExchangeId) -> Result<(), Error> {
        self.execute(
            "UPDATE exchanges SET delivery = 'leaving' WHERE id = ?1 AND delivery IS NULL",
            [id],
        )
    }

    /// Records the outgoing reply of exchange `id` as delivered, or all of them if `id` is `None`.
    pub fn end_delivery(&self, id: Option<ExchangeId>) -> Result<(), Error> {
        let sql = "UPDATE exchanges SET delivery = 'done' WHERE delivery = 'leaving' AND id = coalesce(?1, id)";
        self.execute(sql, [id])
    }

    pub fn bytes_by_conversation(&self) -> Result<HashMap<ConversationId, u64>, Error> {
        let sql = "SELECT conversation, sum(bytes) FROM (
                       SELECT conversation, coalesce(octet_length(prompt), octet_length(reply), octet_length(error)) AS bytes FROM exchanges
                       UNION ALL SELECT conversation, octet_length(json) FROM briefings
                       UNION ALL SELECT conversation, octet_length(items) + coalesce(octet_length(response), 0) FROM transcripts JOIN exchanges ON id = exchange
                   ) GROUP BY 1";
        let entry = |row: &Row| Ok((ConversationId(row.get(0)?), row.get::<_, i64>(1)? as u64));
        Ok(self.store.read(|db| db.prepare(sql)?.query_map([], entry)?.collect())?)
    }

    pub fn forget_conversation(&self, conversation: &ConversationId) -> Result<(), Error> {
        self.execute("DELETE FROM exchanges WHERE conversation = ?1", [&conversation.0])?;
        self.execute("DELETE FROM briefings WHERE conversation = ?1", [&conversation.0])
    }

    fn replay(&self, request: &Request, identity: &Identity) -> Result<Plan, Error> {
        let violation = self.store.read(|db| last_violation(db, &identity.key))?;
        let note = violation.as_deref().map(solweb_toolcall::rejection_note);
        let mut history = request.blocks();
        history.extend(note.as_deref().map(Block::Note));
        let prompt = request
            .lone_question(0)
            .unwrap_or_else(|| solweb_toolcall::opening(&request.offer, &request.system, &history));
        let window = self.windows[&request.effort];
        let tokens = self.counter.prompt(&prompt, request, 0);
        if tokens > window {
            // Claude Code compacts on either of these wordings, and opencode on the second.
            return Err(Code::ContextLength.because(format!(
                "prompt is too long: {tokens} tokens > {window} maximum. This model's maximum \
                 context length is {window} tokens. Nothing was sent. Shorten or compact the history."
            )));
        }
        Ok(Plan {
            conversation: solweb_chat::new_conversation(),
            parent: None,
            known: 0,
            follows_withdrawal: false,
            tokens,
            prompt,
        })
    }

    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<(), Error> {
        Ok(self.store.transact(|db| db.execute(sql, values).map(drop))?)
    }
}

/// Stores what the conversation has now been told. `text` is its last reply's text, as far as it got.
fn save_briefing(
    db: &Transaction,
    exchange: &Exchange,
    request: &Request,
    identity: &Identity,
    text: &str,
    reply: Option<&Completion>,
) -> rusqlite::Result<()> {
    let conversation = &exchange.conversation.0;
    let sql = "SELECT json FROM briefings WHERE conversation = ?1";
    let before = db
        .query_row(sql, [conversation], |row| Ok(row.get::<_, Json<Briefing>>(0)?.0))
        .optional()?;
    let mut briefing = Briefing::of(request, identity, text, before.as_ref());
    if let Some(reply) = reply {
        briefing.cut_at.clone_from(&reply.stopped_by);
        briefing.repeats.record(request, reply);
    }
    db.execute("REPLACE INTO briefings VALUES (?1, ?2)", params![conversation, Json(briefing)])?;
    let base = request.from_agent.then_some(identity.tail.base);
    db.execute("UPDATE exchanges SET base = ?2 WHERE id = ?1", params![exchange.id, base])?;
    Ok(())
}

impl Plan {
    fn assign_to(&self, db: &Transaction, id: ExchangeId) -> rusqlite::Result<ExchangeId> {
        db.execute(
            "UPDATE exchanges SET conversation = ?2, parent = ?3, known = ?4, tokens = ?5, prompt = ?6 WHERE id = ?1",
            params![id, self.conversation.0, self.parent, self.known as i64, self.tokens as i64, self.prompt],
        )?;
        Ok(id)
    }

    fn into_exchange(self, id: ExchangeId) -> Exchange {
        Exchange {
            id,
            conversation: self.conversation,
            prompt: self.prompt,
            known: self.known,
            follows_withdrawal: self.follows_withdrawal,
        }
    }
}
