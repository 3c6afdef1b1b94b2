//! Runs one exchange in its own task, so that a caller that disconnects does not cancel it.

use std::sync::Arc;

use futures_util::future::join;
use solweb_chat::{Answer, Ask, Delivery, Failure, WaitPolicy};
use solweb_system::threads::block_in_place;
use solweb_toolcall::{Context, Verdict};
use solweb_wire::{Cause, Pick};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::narration::{self, Narrator};
use super::{Flight, Gateway, InFlight};
use crate::identity::Identity;
use crate::malformed::malformed_reply;
use crate::repository::Exchange;
use crate::request::{Client, Completion, Request};
use crate::{Code, Error};

/// How many rate limits in a row an agent's stream waits through, before it gets the error.
const MAX_PAUSES: u32 = 3;
/// How many of the last words that were streamed a correction quotes.
const QUOTED_WORDS: usize = 12;

pub struct Run {
    gateway: Gateway,
    exchange: Exchange,
    request: Arc<Request>,
    identity: Arc<Identity>,
    flight: watch::Sender<Flight>,
    stop: CancellationToken,
}

/// The state in which a failure leaves an exchange.
enum Leftover {
    Nothing,
    /// A retry continues the exchange: with its next part or its correction, or after it is
    /// reconciled.
    HalfDone,
    Failed,
    /// Only this chat is at fault, as when it received an altered prompt. A fresh one may do.
    BadChat,
}

impl Run {
    pub(super) fn start(
        gateway: &Gateway,
        exchange: Exchange,
        request: Arc<Request>,
        identity: Arc<Identity>,
    ) -> InFlight {
        let (flight, progress) = watch::channel(Flight::default());
        let stop = CancellationToken::new();
        let in_flight = InFlight {
            progress,
            request: request.clone(),
            identity: identity.clone(),
            stop: stop.clone(),
        };
        let run = Self { gateway: gateway.clone(), exchange, request, identity, flight, stop };
        run.note_conversation();
        tokio::spawn(run.finish());
        in_flight
    }

    fn note_conversation(&self) {
        let conversation = &self.exchange.conversation;
        self.flight.send_modify(|flight| flight.conversation = Some(conversation.clone()));
        // `ask-gpt` labels a request only to stop it, and never ends its run.
        if let Some(label) =
            self.request.run.as_ref().filter(|_| self.request.client != Client::AskGpt)
        {
            self.gateway.runs.lock().note(label, conversation);
        }
    }

    async fn finish(mut self) {
        let outcome = {
            let (flight, request) = (self.flight.clone(), self.request.clone());
            tokio::select! {
                outcome = self.converse_anywhere() => outcome,
                () = narration::report_silences(&flight, &request) => unreachable!("it never ends"),
            }
        };
        let Self { gateway, exchange, request, identity, flight, stop } = self;
        let repository = &gateway.repository;
        // Hold the lock so that no request sees the repository and the flights disagree.
        let mut flights = block_in_place(|| gateway.flights.lock());
        let recorded = match &outcome {
            Ok((reply, tokens)) => {
                repository.record_answer(&exchange, &request, &identity, reply, *tokens)
            }
            Err((_, Leftover::Nothing)) => repository.forget(exchange.id),
            Err((error, _))
                if stop.is_cancelled() && error.code == Code::Turn(Cause::Cancelled) =>
            {
                let can_go_on =
                    gateway.chat.continue_after_stop(&exchange.conversation).unwrap_or(false);
                let shown = can_go_on.then(|| flight.borrow().text.clone());
                repository.record_stop(&exchange, &request, &identity, error, shown.as_deref())
            }
            Err((_, Leftover::HalfDone)) => Ok(()),
            Err((error, Leftover::Failed | Leftover::BadChat)) => {
                repository.record_failure(exchange.id, error)
            }
        };
        if let Err(error) = recorded {
            tracing::error!(%error, "could not record the end of an exchange");
        }
        flights.remove(&exchange.id);
        let outcome = outcome.map(|(reply, _)| reply).map_err(|(error, _)| error);
        flight.send_modify(|flight| flight.outcome = Some(outcome));
    }

    /// Runs the exchange, and moves it to a fresh chat whenever only the current chat is at fault.
    async fn converse_anywhere(&mut self) -> Result<(Completion, usize), (Error, Leftover)> {
        loop {
            let why = match self.converse().await {
                Err((error, Leftover::BadChat)) => error,
                Err((error, _))
                    if is_the_chats_fault(&error)
                        && !(self.request.offer.is_plain() && self.has_shown_text()) =>
                {
                    error
                }
                outcome => return outcome,
            };
            tracing::info!(code = why.code.name(), "going on in a fresh chat");
            let moved = self.gateway.repository.move_on(
                self.exchange.id,
                &self.request,
                &self.identity,
                &why,
            );
            self.exchange = moved.map_err(|error| (error, Leftover::Failed))?;
            self.note_conversation();
            narration::say(
                &self.flight,
                "That chat cannot be used. Sending the history to a new one.",
            );
        }
    }

    /// Sends the prompt, and corrections if needed. Returns the reply, and the number of tokens
    /// that the chat has gained since the prompt.
    async fn converse(&self) -> Result<(Completion, usize), (Error, Leftover)> {
        let failed = |if_unsent: Leftover| {
            |failure: Failure| {
                let fault = failure.fault.clone();
                let remains = match failure.delivery {
                    _ if failure.has_another_insertion() => Leftover::BadChat,
                    Delivery::Unsent if self.stop.is_cancelled() => if_unsent,
                    // The site may keep a stopped chat in a state that cannot be continued.
                    Delivery::Unsent
                        if self.exchange.follows_withdrawal
                            && matches!(fault.cause, Cause::HeadChanged | Cause::PageUnknown) =>
                    {
                        Leftover::BadChat
                    }
                    // A chat that someone else has written in cannot be continued, whatever was
                    // sent.
                    _ if matches!(
                        fault.cause,
                        Cause::HeadChanged | Cause::Cancelled | Cause::ChatClosed
                    ) =>
                    {
                        Leftover::Failed
                    }
                    Delivery::Unsent => if_unsent,
                    Delivery::Begun | Delivery::Unknown => Leftover::HalfDone,
                    Delivery::Sent => Leftover::Failed,
                };
                (fault.into(), remains)
            }
        };
        let count = |text: &str| self.gateway.repository.counter.text(text);
        let mut answer =
            self.turn(0, &self.exchange.prompt).await.map_err(failed(Leftover::Nothing))?;
        let mut tokens = count(&answer.text);
        let mut corrected = Vec::new();
        loop {
            let correction = match self.check(&answer, &corrected) {
                Verdict::Accept(mut message) => {
                    if !self.request.offer.is_plain() {
                        message.content =
                            solweb_toolcall::merge(&self.flight.borrow().text, &message.content);
                    }
                    return Ok((
                        Completion::new(&answer, message).cut_at_stop(&self.request),
                        tokens,
                    ));
                }
                Verdict::Correct { prompt, kind } => {
                    corrected.push(kind);
                    if self.has_shown_text() {
                        format!("{prompt}\n{}", already_shown(&self.flight.borrow().text))
                    } else {
                        prompt
                    }
                }
                Verdict::GiveUp(why) => return Err((malformed_reply(&why), Leftover::Failed)),
            };
            tracing::info!(turn = answer.turn, "the reply broke the contract; correcting it");
            narration::say(
                &self.flight,
                "The reply was malformed. Asking for a correction, which costs a message.",
            );
            answer = self
                .turn(corrected.len(), &correction)
                .await
                .map_err(failed(Leftover::HalfDone))?;
            tokens += count(&correction) + count(&answer.text);
        }
    }

    /// Runs the turn for the prompt, which is step 0, or for a correction. An agent that streams
    /// is told of a rate limit and waits through it, because its own retries would end too soon.
    async fn turn(&self, step: usize, prompt: &str) -> Result<Answer, Failure> {
        let may_wait = self.request.from_agent && self.request.is_streamed;
        let mut pauses = 0;
        loop {
            let failure = match self.ask(step, prompt).await {
                Err(failure)
                    if failure.fault.cause == Cause::RateLimited
                        && failure.delivery == Delivery::Unsent =>
                {
                    failure
                }
                outcome => return outcome,
            };
            pauses += 1;
            if !may_wait || pauses > MAX_PAUSES {
                return Err(failure);
            }
            narration::say(&self.flight, &narration::describe_pause(&failure.fault));
            self.stop
                .run_until_cancelled(self.gateway.chat.wait_until_resumed(WaitPolicy::RateLimits))
                .await;
            if !self.gateway.callers.lock().is_awaited(self.exchange.id) {
                return Err(failure);
            }
        }
    }

    async fn ask(&self, step: usize, prompt: &str) -> Result<Answer, Failure> {
        if self.stop.is_cancelled() {
            return Err(Delivery::Unsent
                .because(Cause::Cancelled.because("Its reply is not needed any more.")));
        }
        let Exchange { id, conversation, known, .. } = &self.exchange;
        let (chat, is_plain) = (&self.gateway.chat, self.request.offer.is_plain());
        let ask = Ask {
            conversation: conversation.clone(),
            prompt: prompt.into(),
            files: self.request.files_after(*known).filter(|_| step == 0).cloned().collect(),
            effort: self.request.effort,
            pick: self.request.model.clone().map_or(Pick::Current, Pick::Named),
            must_be_exact: !is_plain || self.request.files_after(0).next().is_some(),
            live: is_plain || self.request.is_streamed,
            origin: self.request.origin(*known, step > 0),
        };
        let step = match step {
            0 => "prompt".into(),
            1 => "correction".into(),
            step => format!("correction-{step}"),
        };
        let key = format!("exchange/{id}/{}/{step}", conversation.0);
        let mut narrator = Narrator::new(&self.flight, &self.request);
        let stop_on_request = async {
            self.stop.cancelled().await;
            chat.withdraw(conversation, true);
        };
        tokio::select! {
            // The turn must have begun before it can be stopped.
            biased;
            outcome = chat.ask(&key, ask, |reply| narrator.show(reply)) => outcome,
            _ = join(stop_on_request, narration::report_delays(&self.flight, chat, conversation)) => unreachable!("it never ends"),
        }
    }

    fn has_shown_text(&self) -> bool {
        !self.flight.borrow().text.is_empty()
    }

    fn check(&self, answer: &Answer, corrected: &[String]) -> Verdict {
        let context = Context {
            offer: &self.request.offer,
            system: &self.request.system,
            history: &self.request.blocks(),
            used_sandbox: answer.used_sandbox,
            corrected,
        };
        solweb_toolcall::check(&answer.text, &context)
    }
}

/// Tells the model how far its reply has been streamed. Text that looked like a denial was held back.
fn already_shown(text: &str) -> String {
    let mut last: Vec<_> = text.split_whitespace().rev().take(QUOTED_WORDS).collect();
    last.reverse();
    format!(
        "The user has seen your prose up to \"{}\", and nothing after that. Do not repeat what they \
         have seen: give the rest, or \"Done.\" if there is none.",
        last.join(" ")
    )
}

fn is_the_chats_fault(error: &Error) -> bool {
    matches!(error.code, Code::Turn(Cause::ChatClosed | Cause::PromptLost | Cause::Abandoned))
}
