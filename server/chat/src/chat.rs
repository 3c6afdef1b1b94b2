//! Carries out the engine's decisions: on the store, towards the browser, and for those who wait.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use solweb_store::Store;
use solweb_wire::{BrowserState, Cause, Fault, Reply, ToBrowser, ToHost, TurnId};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::Instant;

use crate::engine::{Effect, Engine, Millis, Turn};
use crate::journal::{Entry, Journal};
use crate::{Answer, Ask, Failure, Outcome, Progress, Settings, markdown};

const TIMED_TURNS: usize = 100;

#[derive(Clone)]
pub struct Chat(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    started: Instant,
    deadline_moved: Notify,
}

struct State {
    engine: Engine,
    journal: Journal,
    browser: Option<mpsc::UnboundedSender<ToBrowser>>,
    waiting: BTreeMap<TurnId, watch::Sender<Progress>>,
    /// Of the latest answered turns.
    durations: VecDeque<Millis>,
}

pub struct Status {
    /// For how long no browser has been connected, and why.
    pub absence: Option<(Duration, Fault)>,
    /// Conversations that have a tab.
    pub conversations: usize,
    /// Turns that have not started.
    pub queue: usize,
    pub median_turn: Option<Duration>,
}

/// A browser that has proved itself. Dropping this disconnects it.
pub struct Link {
    chat: Chat,
    pub outgoing: mpsc::UnboundedReceiver<ToBrowser>,
}

impl Chat {
    /// Takes up the turns that an earlier host may have sent. Needs a Tokio runtime.
    pub fn start(store: Store, settings: Settings) -> Result<Self, solweb_store::Error> {
        let journal = Journal(store);
        let mut engine = Engine::new(settings, journal.recent_prompts()?);
        let mut waiting = BTreeMap::new();
        for (turn, place) in journal.unended()? {
            if turn.may_have_been_sent() {
                waiting.insert(turn.id, watch::Sender::default());
                engine.add(turn, place);
            } else {
                // Whoever asked may have given up, so it is sent only if asked again.
                let fault = Cause::HostStopped.because("The host stopped before the send.");
                journal.record_end(turn.id, &Err(Failure { fault, may_have_been_sent: false }))?;
            }
        }
        let state = State { engine, journal, browser: None, waiting, durations: VecDeque::new() };
        let chat = Self(Arc::new(Shared {
            state: Mutex::new(state),
            started: Instant::now(),
            deadline_moved: Notify::new(),
        }));
        tokio::spawn(chat.clone().keep_time());
        Ok(chat)
    }

    /// Starts a turn, or finds the one with this key. Dropping the receiver does not end it.
    pub fn ask(&self, key: &str, ask: Ask) -> watch::Receiver<Progress> {
        let ended =
            |outcome| watch::channel(Progress { outcome: Some(outcome), ..Progress::default() }).1;
        self.update(|state, _| match state.journal.enter(key, &ask) {
            Ok(Entry::New(id, place)) => {
                state.engine.add(Turn::queued(id, ask), place);
                state.waiting.entry(id).or_default().subscribe()
            }
            Ok(Entry::Running(id)) => match state.waiting.get(&id) {
                Some(waiting) => waiting.subscribe(),
                None => {
                    let fault = Cause::Storage.because("The turn's outcome could not be stored.");
                    ended(Err(Failure { fault, may_have_been_sent: true }))
                }
            },
            Ok(Entry::Ended(outcome)) => ended(outcome),
            Err(error) => ended(Err(Failure { fault: storage(&error), may_have_been_sent: false })),
        })
    }

    pub fn connect(&self, browser: BrowserState) -> Result<Link, Fault> {
        let outgoing = self.update(|state, _| {
            if state.browser.is_some() {
                return Err(
                    Cause::OtherBrowser.because("Another browser is connected to this host.")
                );
            }
            let (sender, outgoing) = mpsc::unbounded_channel();
            state.browser = Some(sender);
            state.engine.connect(browser);
            Ok(outgoing)
        })?;
        Ok(Link { chat: self.clone(), outgoing })
    }

    /// Callers are then told why no browser is connected.
    pub fn note_refusal(&self, fault: Fault) {
        self.0.state.lock().engine.note_refusal(fault);
    }

    pub fn status(&self) -> Status {
        let state = self.0.state.lock();
        let mut durations = Vec::from(state.durations.clone());
        durations.sort_unstable();
        let absent_for = |since| Duration::from_millis(self.now() - since);
        Status {
            absence: state.engine.absence().map(|(since, why)| (absent_for(since), why.clone())),
            conversations: state.engine.tab_count(),
            queue: state.engine.queue_length(),
            median_turn: durations.get(durations.len() / 2).copied().map(Duration::from_millis),
        }
    }

    fn now(&self) -> Millis {
        self.0.started.elapsed().as_millis() as Millis
    }

    fn update<T>(&self, change: impl FnOnce(&mut State, Millis) -> T) -> T {
        let mut state = self.0.state.lock();
        let now = self.now();
        let value = change(&mut state, now);
        state.advance(now);
        self.0.deadline_moved.notify_one();
        value
    }

    async fn keep_time(self) {
        loop {
            let deadline = {
                let mut state = self.0.state.lock();
                let now = self.now();
                state.advance(now);
                state.engine.next_deadline(now)
            };
            let moved = self.0.deadline_moved.notified();
            match deadline.map(|deadline| self.0.started + Duration::from_millis(deadline)) {
                Some(deadline) => drop(tokio::time::timeout_at(deadline, moved).await),
                None => moved.await,
            }
        }
    }
}

impl Link {
    pub fn hear(&self, message: ToHost) {
        self.chat.update(|state, now| state.engine.hear(message, now));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.chat.update(|state, now| {
            state.browser = None;
            state.engine.disconnect(now);
        });
    }
}

impl State {
    fn advance(&mut self, now: Millis) {
        loop {
            let effects = self.engine.advance(now);
            if effects.is_empty() {
                return;
            }
            for effect in effects {
                if let Err(error) = self.carry_out(effect, now) {
                    tracing::error!(%error, "could not record a turn's progress");
                }
            }
        }
    }

    fn carry_out(&mut self, effect: Effect, now: Millis) -> Result<(), solweb_store::Error> {
        match effect {
            Effect::Tell(message) => self.tell(message),
            Effect::Send(ticket, order) => match self.journal.record_send(ticket) {
                Ok(()) => self.tell(order),
                Err(error) => self.engine.abort_send(ticket.turn, storage(&error), now),
            },
            Effect::Unsend(turn) => self.journal.record_unsent(turn)?,
            Effect::Accept(turn, message) => self.journal.record_message(turn, &message)?,
            Effect::Locate(conversation, url) => self.journal.record_url(&conversation, &url)?,
            Effect::Text(turn, text) => {
                if let Some(waiting) = self.waiting.get(&turn) {
                    waiting.send_modify(|progress| progress.text += &text);
                }
            }
            Effect::End { turn, outcome, took } => {
                let outcome = outcome.and_then(|reply| answer(turn, reply));
                match &outcome {
                    Ok(answer) => {
                        tracing::info!(turn, ms = took, model = answer.model, "answered");
                        self.durations.push_front(took);
                        self.durations.truncate(TIMED_TURNS);
                    }
                    Err(Failure { fault, .. }) => {
                        tracing::warn!(turn, code = fault.cause.code(), "{fault}");
                    }
                }
                let recorded = self.journal.record_end(turn, &outcome);
                if let Some(waiting) = self.waiting.remove(&turn) {
                    waiting.send_modify(|progress| progress.outcome = Some(outcome));
                }
                recorded?;
            }
        }
        Ok(())
    }

    fn tell(&self, message: ToBrowser) {
        // With the link gone, the engine asks again when it is back.
        if let Some(browser) = &self.browser {
            drop(browser.send(message));
        }
    }
}

fn answer(turn: TurnId, Reply { body, model, used_sandbox }: Reply) -> Outcome {
    match markdown::from_body(body) {
        Ok(text) => Ok(Answer { turn, text, model, used_sandbox }),
        Err(error) => Err(Failure {
            fault: Cause::Unreadable.because(format!("The reply is not readable HTML: {error}.")),
            may_have_been_sent: true,
        }),
    }
}

fn storage(error: &solweb_store::Error) -> Fault {
    Cause::Storage.because(format!("The database refused a write: {error}."))
}
