//! Admits requests, and gives each caller its view of the exchange.

mod callers;
mod narration;
mod run;
mod stopping;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use solweb_chat::{Chat, Retention};
use solweb_core::ModelChoice;
use solweb_store::Store;
use solweb_system::threads::blocking;
use solweb_wire::{Cause, ConversationId, Effort, model_slug};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use self::callers::{Caller, Callers};
use self::run::Run;
use crate::identity::Identity;
use crate::repository::{Admission, ExchangeId, Repository};
use crate::request::{Completion, Request};
use crate::runs::Runs;
use crate::usage::Usage;
use crate::{Code, Error, Models, title};

const NO_EXCHANGE: ExchangeId = 0;
/// How long to wait for the caller of an identical request to disconnect. A retry can arrive before
/// the original's disconnect has been noticed.
const HANGUP_GRACE: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A heartbeat comes this soon after reasoning, and so tells a dialect that a thought has ended.
const REASONING_PAUSE: Duration = Duration::from_secs(1);
/// The delay before a reply is recorded as delivered. By then it has left the process, so a crash
/// cannot keep it from its caller.
const DELIVERY_DELAY: Duration = Duration::from_secs(1);

pub struct Settings {
    /// Each effort's context window, in tokens.
    pub windows: BTreeMap<Effort, usize>,
    pub models: Models,
    /// The effort for one of the picker's models that is named with none.
    pub usual_effort: Effort,
    pub local_titles: bool,
}

#[derive(Clone)]
pub struct Gateway {
    pub(crate) chat: Chat,
    pub(crate) repository: Arc<Repository>,
    models: Arc<Models>,
    usual_effort: Effort,
    local_titles: bool,
    flights: Arc<Mutex<HashMap<ExchangeId, InFlight>>>,
    pub(crate) runs: Arc<Mutex<Runs>>,
    callers: Arc<Mutex<Callers>>,
    pub(crate) stopping: CancellationToken,
}

/// An exchange under way.
struct InFlight {
    progress: watch::Receiver<Flight>,
    request: Arc<Request>,
    identity: Arc<Identity>,
    /// Cancelling this presses Stop.
    stop: CancellationToken,
}

/// What an exchange has produced so far.
#[derive(Default)]
pub struct Flight {
    conversation: Option<ConversationId>,
    /// ChatGPT's reasoning, with solweb's own status lines among it.
    reasoning: String,
    text: String,
    outcome: Option<Result<Completion, Error>>,
}

/// One caller's view of an exchange.
pub struct Pending {
    gateway: Gateway,
    pub id: ExchangeId,
    flight: watch::Receiver<Flight>,
    /// The text that has been streamed to this caller.
    given: String,
    /// The number of bytes of reasoning that have been streamed to this caller.
    reasoning_given: usize,
    heartbeat: tokio::time::Interval,
    input_tokens: JoinHandle<usize>,
    _caller: Arc<Caller>,
}

/// What a caller wants before the reply is complete.
#[derive(Clone, Copy, PartialEq)]
pub enum Streaming {
    Off,
    Text,
    TextAndReasoning,
}

pub enum Update {
    Reasoning(String),
    Text(String),
    Heartbeat,
    Done(Result<Finished, Error>),
}

pub struct Finished {
    pub completion: Completion,
    /// The number of content bytes already sent as `Update::Text`.
    pub given: usize,
    pub usage: Usage,
}

impl Gateway {
    /// Creates the gateway. When `stopping` is cancelled, every caller is told that the host has
    /// stopped.
    pub fn new(
        chat: Chat,
        store: Store,
        Settings { windows, models, usual_effort, local_titles }: Settings,
        stopping: CancellationToken,
    ) -> Result<Self, Error> {
        let repository = Arc::new(Repository::open(store, windows)?);
        Ok(Self {
            chat,
            repository,
            models: models.into(),
            usual_effort,
            local_titles,
            flights: Arc::default(),
            runs: Arc::default(),
            callers: Arc::default(),
            stopping,
        })
    }

    /// Records all outgoing replies as delivered. Call it once the host has written all of its
    /// responses.
    pub fn close(&self) -> Result<(), Error> {
        self.repository.end_delivery(None)
    }

    /// Removes the conversations that are past `retention` from both the repository and the chat's
    /// repository, and returns how many there were.
    pub fn prune(&self, retention: Retention) -> Result<usize, Error> {
        let stale = self.chat.stale(retention, &self.repository.bytes_by_conversation()?)?;
        for conversation in &stale {
            // Delete the repository's rows first, so that no request continues a chat whose position
            // has been forgotten.
            let flights = self.flights.lock();
            if flights
                .values()
                .all(|it| it.progress.borrow().conversation.as_ref() != Some(conversation))
            {
                self.repository.forget_conversation(conversation)?;
                self.chat.forget(conversation)?;
            }
        }
        Ok(stale.len())
    }

    pub(crate) fn choose_model(&self, name: &str) -> Result<ModelChoice, Error> {
        self.models.choose(name, &self.chat.picker_models(), self.usual_effort)
    }

    pub(crate) fn model_names(&self) -> Vec<String> {
        let mut names = self.models.names();
        for listed in self.chat.picker_models().iter().filter(|it| !it.label.is_empty()) {
            let choice = |effort: &Effort| ModelChoice {
                model: Some(model_slug(&listed.label)),
                effort: *effort,
            };
            names.extend(listed.efforts.iter().map(|effort| choice(effort).to_string()));
        }
        names
    }

    pub(crate) async fn submit(&self, mut request: Request) -> Result<Pending, Error> {
        let gateway = self.clone();
        let (request, identity) = blocking(move || {
            gateway.repository.abbreviate_tools(&mut request);
            let identity = Identity::of(&request);
            (Arc::new(request), Arc::new(identity))
        })
        .await;
        let local_answer = title::local_answer(&request).filter(|_| self.local_titles);
        if local_answer.is_none() {
            self.stop_superseded(&request, &identity).await;
        }
        let gateway = self.clone();
        blocking(move || gateway.admit(request, identity, local_answer)).await
    }

    fn admit(
        self,
        request: Arc<Request>,
        identity: Arc<Identity>,
        local_answer: Option<String>,
    ) -> Result<Pending, Error> {
        if !self.callers.lock().twins(&request, &identity).is_empty() {
            std::thread::sleep(HANGUP_GRACE);
        }
        let mut flights = self.flights.lock();
        let twins = self.callers.lock().twins(&request, &identity);
        let running = Vec::from_iter(flights.keys().copied());
        let key = identity.key;
        let admission = match local_answer {
            Some(content) => {
                Admission::Answered(NO_EXCHANGE, Completion { content, ..Completion::default() })
            }
            None => match self.repository.rejoin(&request, &identity, &running, &twins)? {
                Some(retried) => retried,
                None => self.repository.admit(&request, &identity)?,
            },
        };
        let (id, flight) = match admission {
            Admission::Answered(id, completion) => (
                id,
                watch::channel(Flight { outcome: Some(Ok(completion)), ..Flight::default() }).1,
            ),
            Admission::Open(exchange) => {
                let id = exchange.id;
                let in_flight = flights
                    .entry(id)
                    .or_insert_with(|| Run::start(&self, exchange, request.clone(), identity));
                (id, in_flight.progress.clone())
            }
        };
        let _caller = self.callers.lock().add(id, key);
        drop(flights);
        let repository = self.repository.clone();
        Ok(Pending {
            gateway: self,
            id,
            flight,
            _caller,
            given: String::new(),
            reasoning_given: 0,
            heartbeat: tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT),
            input_tokens: spawn_blocking(move || repository.counter.input(&request)),
        })
    }
}

impl Pending {
    /// Waits for the next update. `Update::Done` is the last one.
    pub async fn next(&mut self, streaming: Streaming) -> Update {
        loop {
            let (outcome, conversation) = {
                let flight = self.flight.borrow_and_update();
                // Reasoning after text would split the text in two, and so change the history.
                let reasoning = &flight.reasoning[self.reasoning_given..];
                let is_due =
                    self.given.is_empty() && flight.outcome.is_none() && !reasoning.is_empty();
                if streaming == Streaming::TextAndReasoning && is_due {
                    self.reasoning_given = flight.reasoning.len();
                    self.heartbeat.reset_after(REASONING_PAUSE);
                    return Update::Reasoning(reasoning.to_owned());
                }
                let text = &flight.text[self.given.len()..];
                if streaming != Streaming::Off && flight.outcome.is_none() && !text.is_empty() {
                    self.given += text;
                    return Update::Text(text.to_owned());
                }
                (flight.outcome.clone(), flight.conversation.clone())
            };
            if let Some(outcome) = outcome {
                return Update::Done(self.deliver(outcome).await);
            }
            let fault = tokio::select! {
                changed = self.flight.changed() => match changed {
                    Ok(()) => continue,
                    Err(_) => stopped(),
                },
                _ = self.gateway.stopping.cancelled() => stopped(),
                _ = self.heartbeat.tick() => match conversation.and_then(|it| self.gateway.chat.hold_up(&it)) {
                    Some(fault) => fault,
                    None => return Update::Heartbeat,
                },
            };
            return Update::Done(Err(fault.into()));
        }
    }

    async fn deliver(&mut self, outcome: Result<Completion, Error>) -> Result<Finished, Error> {
        let completion = outcome?;
        if !completion.content.starts_with(&self.given) {
            return Err(Code::ReplyRewritten.because(
                "ChatGPT rewrote text that had been streamed already. Repeat the request to get \
                 the whole reply; that sends no message.",
            ));
        }
        let input = (&mut self.input_tokens).await.unwrap_or_default();
        let (repository, id) = (self.gateway.repository.clone(), self.id);
        let usage = Usage { input, output: repository.counter.output(&completion) };
        let begun = repository.begin_delivery(id);
        tokio::spawn(async move {
            tokio::time::sleep(DELIVERY_DELAY).await;
            if let Err(error) = begun.and_then(|()| repository.end_delivery(Some(id))) {
                tracing::error!(%error, "could not record a delivery");
            }
        });
        Ok(Finished { completion, given: self.given.len(), usage })
    }
}

fn stopped() -> solweb_wire::Fault {
    Cause::HostStopped.because("The host stopped before the reply came.")
}
