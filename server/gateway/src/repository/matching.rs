//! Queries that match a request against earlier exchanges.

use rusqlite::{OptionalExtension, Row, Transaction, params};
use solweb_store::Json;
use solweb_wire::{Cause, ConversationId};

use super::briefing::{Briefing, Resumption};
use super::{Admission, Exchange, ExchangeId};
use crate::identity::{Digest, Identity, Mark, Tail};
use crate::malformed::violation_in;
use crate::request::{Client, Completion, Request};
use crate::{Code, Error};

/// The number of failures after which a request is blocked. Clients retry a failed request many
/// times, and each try costs the owner a message.
const MAX_FAILURES: usize = 3;
const FAILURES_COUNT_FOR_S: i64 = 24 * 60 * 60;
/// How long a request stays blocked after its last failure. The site may have recovered by then.
const REFUSED_FOR_S: i64 = 60 * 60;
/// How long an undelivered reply, or an exchange that was cut off, waits for a retry. A script that
/// asks the same thing every day must not get yesterday's reply.
const UNCLAIMED_FOR_S: i64 = 12 * 60 * 60;
/// How long a cancelled request is blocked, so that a client's automatic retry does not undo the
/// owner's cancellation.
const CANCELLED_FOR_S: i64 = 60;
/// An SQL filter for the last exchange of a conversation.
const IS_LAST: &str = "id = (SELECT max(id) FROM exchanges WHERE conversation = own.conversation)";

/// A conversation that a request can go on in.
pub struct Candidate {
    /// The exchange whose reply is the last that the request has.
    pub parent: Option<ExchangeId>,
    pub conversation: String,
    pub briefing: Briefing,
    pub tokens: usize,
}

pub fn retried(
    db: &Transaction,
    request: &Request,
    identity: &Identity,
    running: &[ExchangeId],
    taken: &[ExchangeId],
) -> rusqlite::Result<Option<Admission>> {
    let found = db.query_row(
        "UPDATE exchanges SET callers = callers + 1,
         changed_at = iif(prompt IS NULL, changed_at, unixepoch()) WHERE id = (
             SELECT max(id) FROM exchanges
             WHERE key IN (?1, ?2) AND error IS NULL
             AND id NOT IN (SELECT value FROM json_each(?5)) AND (
                 id IN (SELECT value FROM json_each(?6)) OR (?3 AND key = ?1)
                 OR (delivery IS NULL AND (?3 OR changed_at > unixepoch() - ?4))
             )
         ) RETURNING id, conversation, prompt, known, reply",
        params![
            identity.key,
            identity.key_before_nudge,
            // Neither can come twice with the same history, except as a retry.
            request.returns_our_results() || request.client == Client::AskGpt,
            UNCLAIMED_FOR_S,
            Json(taken),
            Json(running)
        ],
        |row| match (row.get("id")?, row.get("prompt")?) {
            (id, Some(prompt)) => {
                let conversation = ConversationId(row.get("conversation")?);
                let known = row.get::<_, i64>("known")? as usize;
                Ok(Admission::Open(Exchange {
                    id,
                    conversation,
                    prompt,
                    known,
                    follows_withdrawal: false,
                }))
            }
            (id, None) => Ok(Admission::Answered(id, row.get::<_, Json<Completion>>("reply")?.0)),
        },
    );
    found.optional()
}

/// Returns the error that currently blocks the request from being sent again, if any.
pub fn refusal_after_failures(db: &Transaction, key: &Digest) -> rusqlite::Result<Option<Error>> {
    let just_now = failures(db, key, CANCELLED_FOR_S)?.pop();
    if just_now.as_ref().is_some_and(|error| error.code == Code::Turn(Cause::Cancelled)) {
        return Ok(just_now);
    }
    let count = failures(db, key, FAILURES_COUNT_FOR_S)?.len();
    let last = failures(db, key, REFUSED_FOR_S)?.pop().filter(|_| count >= MAX_FAILURES);
    Ok(last.map(|Error { code, message, .. }| {
        code.because(message + " This request has failed three times, so it was not sent again.")
    }))
}

pub fn is_last_try(db: &Transaction, key: &Digest) -> rusqlite::Result<bool> {
    Ok(failures(db, key, FAILURES_COUNT_FOR_S)?.len() + 1 >= MAX_FAILURES)
}

fn failures(db: &Transaction, key: &Digest, within_s: i64) -> rusqlite::Result<Vec<Error>> {
    let sql = "SELECT error FROM exchanges
               WHERE key = ?1 AND error IS NOT NULL AND changed_at > unixepoch() - ?2
               ORDER BY changed_at, id";
    let error = |row: &Row| Ok(row.get::<_, Json<Error>>(0)?.0);
    db.prepare_cached(sql)?.query_map(params![key, within_s], error)?.collect()
}

/// Returns what was wrong with the last reply to this request, if it broke the contract.
pub fn last_violation(db: &Transaction, key: &Digest) -> rusqlite::Result<Option<String>> {
    let last = failures(db, key, FAILURES_COUNT_FOR_S)?.pop();
    Ok(last.and_then(|error| Some(violation_in(&error)?.into())))
}

/// Finds the conversation that the request continues, and where.
pub fn continued(
    db: &Transaction,
    request: &Request,
    identity: &Identity,
) -> rusqlite::Result<Option<(Resumption, Candidate)>> {
    let mut reply_ends = identity.reply_ends.iter().rev();
    if let Some(found) =
        reply_ends.next().map(|end| after_reply(db, request, end)).transpose()?.flatten()
    {
        return Ok(Some(found));
    }
    let may_interrupt = request.from_agent && !request.is_side_question();
    for tail in
        [&identity.tail].into_iter().chain(&identity.previous_tail).filter(|_| may_interrupt)
    {
        if let Some(found) = after_interruption(db, request, tail)? {
            return Ok(Some(found));
        }
    }
    reply_ends.find_map(|end| after_reply(db, request, end).transpose()).transpose()
}

/// Finds a conversation whose last exchange was answered with the reply that ends at `known`.
fn after_reply(
    db: &Transaction,
    request: &Request,
    &(known, mark): &(usize, Mark),
) -> rusqlite::Result<Option<(Resumption, Candidate)>> {
    let sql = format!(
        "SELECT id, conversation, json, tokens FROM exchanges own JOIN briefings USING (conversation)
         WHERE loose = ?1 AND (?3 OR strict = ?2) AND {IS_LAST} ORDER BY id"
    );
    let found: Vec<_> = db
        .prepare_cached(&sql)?
        .query_map(params![mark.loose, mark.strict, request.from_agent], candidate)?
        .collect::<Result<_, _>>()?;
    let fit = |it: &Candidate| {
        (it.briefing.session == request.session, it.briefing.system == request.system)
    };
    let best = found.into_iter().max_by_key(fit).filter(|_| known < request.items.len());
    Ok(best.map(|best| (Resumption { known, withdrawal: None }, best)))
}

/// Finds a conversation whose last exchange the agent has interrupted or dropped. With no session
/// id, a single caller must have got the reply before that. Otherwise two clients may share the
/// conversation, and have diverged.
fn after_interruption(
    db: &Transaction,
    request: &Request,
    tail: &Tail,
) -> rusqlite::Result<Option<(Resumption, Candidate)>> {
    let sql = format!(
        "SELECT parent, conversation, json, tokens FROM exchanges own JOIN briefings USING (conversation)
         WHERE base = ?1 AND {IS_LAST} AND (?2 OR (SELECT callers FROM exchanges WHERE id = own.parent) = 1)
         ORDER BY id DESC LIMIT 1"
    );
    let found = db
        .prepare_cached(&sql)?
        .query_row(params![tail.base, !request.session.is_empty()], candidate)
        .optional()?;
    Ok(found.and_then(|it| Some((it.briefing.after_interruption(request, tail)?, it))))
}

fn candidate(row: &Row) -> rusqlite::Result<Candidate> {
    let (parent, conversation, Json(briefing), tokens): (_, _, _, i64) = row.try_into()?;
    Ok(Candidate { parent, conversation, briefing, tokens: tokens as usize })
}
