//! Operations that inspect turns, and resolve those that need the owner.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_chat::{Chat, Purpose, Reader, TurnRecord, TurnState};
use solweb_core::{Effect, Error, Operation, iso_time};
use solweb_system::threads::blocking;
use solweb_wire::{Effort, TurnId};

use super::{ErrorInfo, Host};

/// How long to wait for a turn to end. After that, its current state is returned and it keeps
/// running.
const WAIT_FOR_END: Duration = Duration::from_secs(20);
pub const DEFAULT_COUNT: u32 = 20;
const MAX_CHATS: u32 = 200;
const MAX_SEARCH_BYTES: usize = 1_000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    pub id: TurnId,
    pub state: TurnState,
    pub effort: Effort,
    /// Who asked: an agent, `sw`, `endpoint`, `ask-gpt`, `reviewer`, `swarm` or `doctor`.
    pub caller: String,
    pub purpose: Purpose,
    /// The first words of the chat's first prompt.
    pub title: String,
    pub prompt_bytes: u64,
    pub conversation: String,
    pub url: Option<String>,
    pub message_id: Option<String>,
    pub created_at: String,
    pub seconds: f64,
    /// The model that actually answered.
    pub model: Option<String>,
    /// `stream` or `page`.
    #[schemars(with = "Option<String>")]
    pub reader: Option<Reader>,
    pub error: Option<ErrorInfo>,
    /// Why its reply cannot be read yet.
    pub waiting_for: Option<ErrorInfo>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Turns {
    pub turns: Vec<Turn>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TurnDetails {
    #[serde(flatten)]
    pub turn: Turn,
    pub prompt: String,
    pub reply: Option<String>,
}

/// List every unresolved turn and the latest ones, oldest first.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// How many of the latest. Default 20.
    pub limit: Option<u32>,
    /// List only this conversation's turns.
    pub conversation: Option<String>,
    /// List only the turns before this turn id. It has no effect without `conversation`.
    pub before: Option<TurnId>,
}

/// List the stored chats, the latest first, a page at a time.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListChats {
    /// List only the chats with this text in a prompt or a reply, or with this caller.
    pub search: Option<String>,
    /// The previous page's `next`.
    pub before: Option<TurnId>,
    /// Default 20, at most 200.
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Chats {
    pub chats: Vec<StoredChat>,
    /// Pass this as `before` for the next page. Null on the last page.
    pub next: Option<TurnId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StoredChat {
    /// The first words of the chat's first prompt.
    pub title: String,
    pub turns: u32,
    pub last: Turn,
}

/// Read a turn, with its prompt and its reply.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    pub id: TurnId,
}

/// End a turn, and press Stop if it has been sent. Waits 20 s at most for its end.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    pub id: TurnId,
}

/// End every turn that is queued or under way, and press Stop for those that have been sent.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelAll {}

/// Look for an unknown turn on the site again, and read its reply. Never sends. Waits 20 s at most.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reconcile {
    pub id: TurnId,
    /// The chat's URL, if solweb does not have it.
    pub url: Option<String>,
}

/// Give up on an unknown turn, so that its request can be sent in a new chat.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Abandon {
    pub id: TurnId,
}

impl Operation for List {
    const NAME: &str = "list_turns";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = Turns;

    async fn run(self, Host { chat, .. }: &Host) -> Result<Turns, Error> {
        let limit = self.limit.unwrap_or(DEFAULT_COUNT);
        let records = match &self.conversation {
            Some(conversation) => chat.turns_in(conversation, self.before, limit)?,
            None => chat.turns(limit)?,
        };
        Ok(Turns { turns: records.into_iter().map(Turn::from).collect() })
    }
}

impl Operation for ListChats {
    const NAME: &str = "list_chats";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = Chats;

    async fn run(self, Host { chat, .. }: &Host) -> Result<Chats, Error> {
        let (chat, limit) = (chat.clone(), self.limit.unwrap_or(DEFAULT_COUNT).clamp(1, MAX_CHATS));
        let search = self.search.filter(|text| !text.is_empty());
        solweb_core::require!(
            search.as_ref().is_none_or(|it| it.len() <= MAX_SEARCH_BYTES),
            InvalidRequest,
            "A search may have {MAX_SEARCH_BYTES} bytes."
        );
        let mut records =
            blocking(move || chat.chats(search.as_deref(), self.before, limit + 1)).await?;
        let has_more = records.len() > limit as usize;
        records.truncate(limit as usize);
        let next = records.last().filter(|_| has_more).map(|it| it.last.id);
        let chats = records.into_iter().map(|it| StoredChat {
            title: it.title,
            turns: it.turns,
            last: it.last.into(),
        });
        Ok(Chats { chats: chats.collect(), next })
    }
}

/// Returns the median time of the answered ones among `turns`.
pub fn median_seconds(turns: &[Turn]) -> Option<f64> {
    let answered = turns.iter().filter(|turn| turn.state == TurnState::Answered);
    let mut times: Vec<_> = answered.map(|turn| turn.seconds).collect();
    times.sort_by(f64::total_cmp);
    Some(times.get(times.len() / 2)?.midpoint(times[(times.len() - 1) / 2]))
}

impl Operation for Get {
    const NAME: &str = "get_turn";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = TurnDetails;

    async fn run(self, Host { chat, .. }: &Host) -> Result<TurnDetails, Error> {
        let (record, prompt) = chat.turn(self.id)?;
        let reply = record.outcome.iter().flatten().next().map(|answer| answer.text.clone());
        Ok(TurnDetails { turn: record.into(), prompt, reply })
    }
}

impl Operation for Cancel {
    const NAME: &str = "cancel_turn";
    const EFFECT: Effect = Effect::Destroys;
    type Context = Host;
    type Output = Turn;

    async fn run(self, Host { chat, .. }: &Host) -> Result<Turn, Error> {
        chat.cancel(self.id)?;
        once_ended(chat, self.id).await
    }
}

impl Operation for CancelAll {
    const NAME: &str = "cancel_all_turns";
    const EFFECT: Effect = Effect::Destroys;
    type Context = Host;
    type Output = Turns;

    async fn run(self, Host { chat, .. }: &Host) -> Result<Turns, Error> {
        let ended = chat.cancel_all().into_iter().map(|id| once_ended(chat, id));
        Ok(Turns { turns: futures_util::future::try_join_all(ended).await? })
    }
}

impl Operation for Reconcile {
    const NAME: &str = "reconcile_turn";
    const EFFECT: Effect = Effect::Changes;
    type Context = Host;
    type Output = Turn;

    async fn run(self, Host { chat, .. }: &Host) -> Result<Turn, Error> {
        chat.reconcile(self.id, self.url.as_deref())?;
        once_ended(chat, self.id).await
    }
}

impl Operation for Abandon {
    const NAME: &str = "abandon_turn";
    const EFFECT: Effect = Effect::Destroys;
    type Context = Host;
    type Output = Turn;

    async fn run(self, Host { chat, .. }: &Host) -> Result<Turn, Error> {
        chat.abandon(self.id)?;
        once_ended(chat, self.id).await
    }
}

async fn once_ended(chat: &Chat, id: TurnId) -> Result<Turn, Error> {
    // After the timeout, the turn is returned in its current state.
    let _ = tokio::time::timeout(WAIT_FOR_END, chat.ended(id)).await;
    Ok(chat.turn(id)?.0.into())
}

impl From<TurnRecord> for Turn {
    fn from(record: TurnRecord) -> Self {
        let TurnRecord {
            id,
            state,
            effort,
            caller,
            purpose,
            title,
            prompt_bytes,
            conversation,
            url,
            message,
            created_at,
            ended_at,
            outcome,
            obstacle,
        } = record;
        let millis = ended_at.unwrap_or_else(solweb_core::wall_clock).saturating_sub(created_at);
        let (model, reader, error) = match outcome {
            Some(Ok(answer)) => (answer.model, Some(answer.reader), None),
            Some(Err(failure)) => (None, None, Some(failure.fault.into())),
            None => (None, None, None),
        };
        let (created_at, seconds) = (iso_time(created_at), millis as f64 / 1000.0);
        Self {
            id,
            state,
            effort,
            caller,
            purpose,
            title,
            prompt_bytes,
            conversation,
            url,
            message_id: message,
            created_at,
            seconds,
            model,
            reader,
            error,
            waiting_for: obstacle.map(ErrorInfo::from),
        }
    }
}
