//! The crate's face: asking, and the link to the browser.

mod beginning;
mod browsers;
mod owner;
mod page_queries;
mod places;
mod recording;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use solweb_store::Store;
use solweb_wire::{Cause, ConversationId, Event, Fault, Millis, ToBrowser, ToHost};
use tokio::sync::{Notify, mpsc, watch};

pub use self::browsers::WaitingBrowser;
pub use self::owner::{Refusal, Status};
use self::state::State;
use crate::journal::Journal;
use crate::parts::{self, Cursor};
use crate::{Ask, Delivery, Outcome, Settings};

/// A sent turn waits for its browser, but its caller is told after this, and can ask again.
const CALLER_TIMEOUT: Millis = 45_000;
/// Timers stop while the computer sleeps, so the clock is looked at this often at least.
const MAX_SLEEP: Millis = 30_000;

#[derive(Clone)]
pub struct Chat(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    journal: Journal,
    folder: PathBuf,
    /// Held by whoever writes the journal. Taken before `state`.
    writing: Mutex<()>,
    has_effects: Notify,
    has_failed: Notify,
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
        let state = Mutex::new(State::recover(&journal, settings)?);
        let chat = Self(Arc::new(Shared {
            state,
            journal,
            folder,
            writing: Mutex::default(),
            has_effects: Notify::new(),
            deadline_moved: Notify::new(),
            changed: watch::Sender::default(),
            has_failed: Notify::new(),
        }));
        chat.supervise(chat.clone().keep_time());
        chat.supervise(chat.clone().keep_recording());
        Ok(chat)
    }

    /// Returns if a panic has left the turns unattended. The store has them for the next host.
    pub async fn failed(&self) {
        self.0.has_failed.notified().await;
    }

    /// Starts a turn, or joins the one with this key. A long prompt takes a turn for each part.
    /// `on_text` gets all of the answer so far. Dropping the future ends no turn that has begun.
    pub async fn ask(&self, key: &str, ask: Ask, mut on_text: impl FnMut(&str)) -> Outcome {
        let (mut from, mut most) = (Cursor::default(), self.0.state.lock().most_chars(ask.effort));
        loop {
            let key = format!("{key}#{}", from.parts);
            let (outcome, rest) = match self.in_order(|| self.begin(&key, &ask, from, most)) {
                Ok((progress, rest)) => (state::follow(progress, &mut on_text).await, rest),
                Err(fault) => (Err(Delivery::Unsent.because(fault)), None),
            };
            if outcome.is_ok() {
                self.0.state.lock().note_fit(ask.effort, most);
            }
            match (outcome, rest) {
                (Ok(_), Some(rest)) => from = rest,
                (Err(failure), _) if failure.reach == Delivery::Unsent => {
                    let is_too_long = failure.fault.cause == Cause::MessageTooLong;
                    let Some(shorter) = parts::halved(&ask, from, most).filter(|_| is_too_long)
                    else {
                        let reach =
                            if from.parts == 0 { Delivery::Unsent } else { Delivery::Begun };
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
        let now = state.now();
        let is_back_soon =
            state.engine.absence().is_some_and(|(since, _)| now < since + CALLER_TIMEOUT);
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
        let now = state.now();
        let value = change(&mut state, now);
        self.advance(&mut state, now);
        self.0.deadline_moved.notify_one();
        value
    }

    fn advance(&self, state: &mut State, now: Millis) {
        state.advance(now);
        if !state.effects.is_empty() {
            self.0.has_effects.notify_one();
        }
    }

    fn now(&self) -> Millis {
        self.0.state.lock().now()
    }

    fn is_busy(&self, conversation: &ConversationId) -> bool {
        self.0.state.lock().engine.is_busy(conversation)
    }

    fn supervise(&self, work: impl Future<Output = ()> + Send + 'static) {
        let chat = self.clone();
        let task = tokio::spawn(work);
        tokio::spawn(async move {
            if task.await.is_err_and(|error| error.is_panic()) {
                chat.0.has_failed.notify_one();
            }
        });
    }

    async fn keep_time(self) {
        loop {
            let wait = {
                let mut state = self.0.state.lock();
                let now = state.now();
                self.advance(&mut state, now);
                state.engine.next_deadline(now).map(|deadline| MAX_SLEEP.min(deadline - now))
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
    pub fn handle_message(&self, message: ToHost) {
        // It changes nothing, and must not wake all who watch.
        if message == ToHost::Pong {
            return;
        }
        self.chat.update(|state, now| match message {
            ToHost::Report(report)
                if state.page_queries.contains_key(&report.ticket.turn)
                    && !matches!(report.event, Event::Picked { .. }) =>
            {
                drop(state.page_queries[&report.ticket.turn].send(report.event));
            }
            message => state.engine.handle_message(message, now),
        });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.chat.update(|state, now| {
            state.browser = None;
            state.page_queries.clear();
            state.engine.disconnect(now);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_the_timer_is_reported() {
        let store = Store::in_memory(&[crate::SCHEMA, crate::ACCOUNT_SCHEMA]).unwrap();
        // The end of a tab's idle time then overflows.
        let settings = Settings { tab_idle: Millis::MAX, ..Settings::default() };
        let chat = Chat::start(store, PathBuf::new(), settings).unwrap();
        let browser = solweb_wire::BrowserState {
            tabs: vec![crate::new_conversation()],
            ..Default::default()
        };
        chat.0.state.lock().engine.connect(browser, crate::wall_clock());
        tokio::time::timeout(Duration::from_secs(30), chat.failed()).await.unwrap();
    }
}
