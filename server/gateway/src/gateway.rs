//! Runs exchanges. Each has a task of its own, so a caller that leaves does not end it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use solweb_chat::{Answer, Ask, Chat, Failure};
use solweb_store::Store;
use solweb_toolcall::{Context, Violation};
use solweb_wire::Cause;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::identity::Identity;
use crate::ledger::{Admission, Exchange, ExchangeId, Ledger};
use crate::request::{Completion, Request};
use crate::usage::{Counter, Usage};
use crate::{Code, Error};

const HEARTBEAT: Duration = Duration::from_secs(5);
/// A sent turn waits for its browser, but its caller is told after this, and can ask again.
const CALLER_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub struct Gateway {
    chat: Chat,
    ledger: Ledger,
    counter: Arc<Counter>,
    flights: Arc<Mutex<HashMap<ExchangeId, watch::Receiver<Flight>>>>,
    stopping: watch::Receiver<bool>,
}

#[derive(Default)]
struct Flight {
    text: String,
    outcome: Option<Result<Completion, Error>>,
}

/// One caller's view of an exchange.
pub struct Pending {
    gateway: Gateway,
    pub id: ExchangeId,
    flight: watch::Receiver<Flight>,
    /// What this caller has been given live.
    given: String,
    heartbeat: tokio::time::Interval,
    input_tokens: JoinHandle<usize>,
}

pub enum Update {
    Text(String),
    Heartbeat,
    Done(Result<Finished, Error>),
}

pub struct Finished {
    pub completion: Completion,
    /// How many bytes of its content came as `Update::Text`.
    pub given: usize,
    pub usage: Usage,
}

impl Gateway {
    /// When `stopping` turns true, every caller is told that the host has stopped.
    pub fn new(chat: Chat, store: Store, stopping: watch::Receiver<bool>) -> Self {
        Self {
            chat,
            ledger: Ledger(store),
            counter: Arc::default(),
            flights: Arc::default(),
            stopping,
        }
    }

    pub(crate) fn submit(&self, request: Request) -> Result<Pending, Error> {
        let identity = Identity::of(&request);
        let request = Arc::new(request);
        let mut flights = self.flights.lock();
        let (id, flight) = match self.ledger.admit(&request, &identity)? {
            Admission::Answered(id, completion) => (
                id,
                watch::channel(Flight { outcome: Some(Ok(completion)), ..Flight::default() }).1,
            ),
            Admission::Open(exchange) => {
                let id = exchange.id;
                let flight = flights.entry(id).or_insert_with(|| {
                    let (flight, receiver) = watch::channel(Flight::default());
                    let run =
                        Run { gateway: self.clone(), exchange, request: request.clone(), flight };
                    tokio::spawn(run.finish(identity));
                    receiver
                });
                (id, flight.clone())
            }
        };
        let counter = self.counter.clone();
        Ok(Pending {
            gateway: self.clone(),
            id,
            flight,
            given: String::new(),
            heartbeat: tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT),
            input_tokens: tokio::task::spawn_blocking(move || counter.input(&request)),
        })
    }
}

impl Pending {
    /// `live` asks for text as it arrives, which a reply that must be checked never gives.
    /// `Update::Done` is the last.
    pub async fn next(&mut self, live: bool) -> Update {
        loop {
            let outcome = {
                let flight = self.flight.borrow_and_update();
                let text = &flight.text[self.given.len()..];
                if live && flight.outcome.is_none() && !text.is_empty() {
                    self.given += text;
                    return Update::Text(text.to_owned());
                }
                flight.outcome.clone()
            };
            if let Some(outcome) = outcome {
                return Update::Done(self.deliver(outcome).await);
            }
            let stopped = || Cause::HostStopped.because("The host stopped before the reply came.");
            let fault = tokio::select! {
                changed = self.flight.changed() => match changed {
                    Ok(()) => continue,
                    Err(_) => stopped(),
                },
                _ = self.gateway.stopping.wait_for(|stopping| *stopping) => stopped(),
                _ = self.heartbeat.tick() => match self.gateway.chat.status().absence {
                    Some((away, fault)) if away >= CALLER_PATIENCE => fault,
                    _ => return Update::Heartbeat,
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
        let usage = Usage { input, output: self.gateway.counter.output(&completion) };
        if let Err(error) = self.gateway.ledger.record_delivery(self.id) {
            tracing::error!(%error, "could not record a delivery");
        }
        Ok(Finished { completion, given: self.given.len(), usage })
    }
}

struct Run {
    gateway: Gateway,
    exchange: Exchange,
    request: Arc<Request>,
    flight: watch::Sender<Flight>,
}

/// What a failure leaves of an exchange.
enum Remains {
    Nothing,
    /// Its correction is still to be sent, which a retry will do.
    HalfDone,
    Spoilt,
}

impl Run {
    async fn finish(self, identity: Identity) {
        let outcome = self.converse().await;
        let Self { gateway, exchange, request, flight } = self;
        // Held so that no request sees the ledger and the flights disagree.
        let mut flights = gateway.flights.lock();
        let recorded = match &outcome {
            Ok(reply) => gateway.ledger.record_answer(&exchange, &request, &identity, reply),
            Err((_, Remains::Nothing)) => gateway.ledger.forget(exchange.id),
            Err((_, Remains::HalfDone)) => Ok(()),
            Err((error, Remains::Spoilt)) => gateway.ledger.record_failure(exchange.id, error),
        };
        if let Err(error) = recorded {
            tracing::error!(%error, "could not record the end of an exchange");
        }
        flights.remove(&exchange.id);
        flight.send_modify(|flight| flight.outcome = Some(outcome.map_err(|(error, _)| error)));
    }

    async fn converse(&self) -> Result<Completion, (Error, Remains)> {
        let failed = |if_unsent: Remains| {
            |Failure { fault, may_have_been_sent }| {
                // A chat that someone else has written in cannot go on, whatever was sent.
                let spoilt = may_have_been_sent || fault.cause == Cause::HeadChanged;
                (fault.into(), if spoilt { Remains::Spoilt } else { if_unsent })
            }
        };
        let prompt = self.exchange.prompt.clone();
        let first = self.turn("prompt", prompt).await.map_err(failed(Remains::Nothing))?;
        let violation = match self.read(&first, false) {
            Ok(completion) => return Ok(completion),
            Err(violation) => violation,
        };
        tracing::info!(turn = first.turn, "the reply broke the contract; correcting it");
        let correction = solweb_toolcall::correction(&self.request.offer, &violation);
        let second =
            self.turn("correction", correction).await.map_err(failed(Remains::HalfDone))?;
        self.read(&second, true).map_err(|violation| {
            let message = format!(
                "ChatGPT broke the tool contract twice, so nothing was run. {violation} Try again, \
                 or use a higher effort."
            );
            (Code::MalformedReply.because(message), Remains::Spoilt)
        })
    }

    async fn turn(&self, step: &str, prompt: String) -> Result<Answer, Failure> {
        let ask = Ask {
            conversation: self.exchange.conversation.clone(),
            prompt,
            effort: self.request.effort,
            live: self.request.offer.tools.is_empty(),
        };
        let mut turn = self.gateway.chat.ask(&format!("exchange/{}/{step}", self.exchange.id), ask);
        loop {
            {
                let progress = turn.borrow_and_update();
                if let Some(outcome) = &progress.outcome {
                    return outcome.clone();
                }
                self.flight
                    .send_modify(|flight| flight.text += &progress.text[flight.text.len()..]);
            }
            if turn.changed().await.is_err() {
                let fault = Cause::HostStopped.because("The host stopped before the reply came.");
                return Err(Failure { fault, may_have_been_sent: true });
            }
        }
    }

    fn read(&self, answer: &Answer, corrected: bool) -> Result<Completion, Violation> {
        let context = Context {
            offer: &self.request.offer,
            system: &self.request.system,
            history: &self.request.blocks(),
            used_sandbox: answer.used_sandbox,
            corrected,
        };
        solweb_toolcall::parse(&answer.text, &context).map(|it| Completion::new(answer.turn, it))
    }
}
