//! The crate's face: asking, and the link to the browser.

mod errands;
mod owner;
mod places;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use solweb_store::Store;
use solweb_wire::{BrowserState, Cause, ConversationId, Event, Fault, Millis, ToBrowser, ToHost};
use tokio::sync::{Notify, mpsc, watch};

pub use self::owner::{Refusal, Status};
use self::state::State;
use crate::journal::Journal;
use crate::parts::{self, Cursor};
use crate::{Ask, Outcome, Reach, Settings};

/// A sent turn waits for its browser, but its caller is told after this, and can ask again.
const CALLER_PATIENCE: Millis = 45_000;
/// Timers stop while the computer sleeps, so the clock is looked at this often at least.
const LONGEST_SLEEP: Millis = 30_000;

#[derive(Clone)]
pub struct Chat(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    journal: Journal,
    deadline_moved: Notify,
    changed: watch::Sender<()>,
}

/// A browser that has proved itself. Dropping this disconnects it.
pub struct Link {
    chat: Chat,
    pub outgoing: mpsc::UnboundedReceiver<ToBrowser>,
}

impl Chat {
    /// Takes up the turns that an earlier host may have sent. Generated images go into `folder`,
    /// which is on the store's disk. Needs a Tokio runtime.
    pub fn start(
        store: Store,
        folder: PathBuf,
        settings: Settings,
    ) -> Result<Self, solweb_store::Error> {
        let journal = Journal(store);
        let state = Mutex::new(State::recover(journal.clone(), folder, settings)?);
        let (deadline_moved, changed) = Default::default();
        let chat = Self(Arc::new(Shared { state, journal, deadline_moved, changed }));
        tokio::spawn(chat.clone().keep_time());
        Ok(chat)
    }

    /// Starts a turn, or joins the one with this key. A long prompt takes a turn for each part.
    /// `on_text` gets all of the answer so far. Dropping the future ends no turn that has begun.
    pub async fn ask(&self, key: &str, ask: Ask, mut on_text: impl FnMut(&str)) -> Outcome {
        let (mut from, mut most) = (Cursor::default(), self.0.state.lock().most_chars(ask.effort));
        loop {
            let key = format!("{key}#{}", from.parts);
            let (outcome, rest) =
                match self.update(|state, now| state.begin(&key, &ask, (from, most), now)) {
                    Ok((progress, rest)) => (state::follow(progress, &mut on_text).await, rest),
                    Err(fault) => (Err(Reach::Unsent.because(fault)), None),
                };
            if outcome.is_ok() {
                self.0.state.lock().note_fit(ask.effort, most);
            }
            match (outcome, rest) {
                (Ok(_), Some(rest)) => from = rest,
                (Err(failure), _) if failure.reach == Reach::Unsent => {
                    let is_too_long = failure.fault.cause == Cause::MessageTooLong;
                    let Some(shorter) = parts::halved(&ask, from, most).filter(|_| is_too_long)
                    else {
                        let reach = if from.parts == 0 { Reach::Unsent } else { Reach::Begun };
                        return Err(reach.because(failure.fault));
                    };
                    most = shorter;
                }
                (outcome, _) => return outcome,
            }
        }
    }

    /// Why whoever waits on this conversation should be told to come back later.
    pub fn hold_up(&self, conversation: &ConversationId) -> Option<Fault> {
        let mut state = self.0.state.lock();
        let now = state.clock.now();
        let is_back_soon =
            state.engine.absence().is_some_and(|(since, _)| now < since + CALLER_PATIENCE);
        state.engine.obstacle(conversation).filter(|_| !is_back_soon).cloned()
    }

    /// Whether the conversation is on record. One that has been pruned would begin anew.
    pub fn knows(&self, conversation: &ConversationId) -> Result<bool, solweb_store::Error> {
        Ok(self.place(conversation)?.is_some())
    }

    /// Gives its tab up, unless a turn needs it. The tab waits for another chat for `spare`.
    pub fn leave(&self, conversation: &ConversationId, spare: Millis) {
        self.update(|state, _| state.engine.leave(conversation, spare));
    }

    /// Ends the conversation's turns that have not been sent and, with `presses_stop`, the others too.
    pub fn withdraw(&self, conversation: &ConversationId, presses_stop: bool) {
        self.update(|state, now| state.engine.call_off(conversation, presses_stop, now));
    }

    pub fn connect(&self, browser: BrowserState) -> Result<Link, Fault> {
        let outgoing = self.update(|state, now| {
            if state.browser.is_some() {
                return Err(
                    Cause::OtherBrowser.because("Another browser is connected to this host.")
                );
            }
            let (sender, outgoing) = mpsc::unbounded_channel();
            state.browser = Some((sender, browser.build.clone()));
            state.engine.connect(browser, now);
            Ok(outgoing)
        })?;
        Ok(Link { chat: self.clone(), outgoing })
    }

    /// Callers are then told why no browser is connected.
    pub fn note_refusal(&self, fault: Fault) {
        self.0.state.lock().engine.note_refusal(fault);
        self.0.changed.send_replace(());
    }

    /// Ticks whenever the status or a turn may have changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    fn update<T>(&self, change: impl FnOnce(&mut State, Millis) -> T) -> T {
        let mut state = self.0.state.lock();
        let now = state.clock.now();
        let value = change(&mut state, now);
        state.advance(now);
        self.0.deadline_moved.notify_one();
        value
    }

    async fn keep_time(self) {
        loop {
            let wait = {
                let mut state = self.0.state.lock();
                let now = state.clock.now();
                state.advance(now);
                state.engine.next_deadline(now).map(|deadline| LONGEST_SLEEP.min(deadline - now))
            };
            self.0.changed.send_replace(());
            let moved = self.0.deadline_moved.notified();
            match wait {
                Some(wait) => drop(tokio::time::timeout(Duration::from_millis(wait), moved).await),
                None => moved.await,
            }
        }
    }
}

impl Link {
    pub fn hear(&self, message: ToHost) {
        // It changes nothing, and must not wake all who watch.
        if message == ToHost::Pong {
            return;
        }
        self.chat.update(|state, now| match message {
            ToHost::Report(report)
                if state.errands.contains_key(&report.ticket.turn)
                    && !matches!(report.event, Event::Picked { .. }) =>
            {
                drop(state.errands[&report.ticket.turn].send(report.event));
            }
            message => state.engine.hear(message, now),
        });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.chat.update(|state, now| {
            state.browser = None;
            state.errands.clear();
            state.engine.disconnect(now);
        });
    }
}
