//! Carries out the engine's decisions: on the store, towards the browser, and for those who wait.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use solweb_store::Error;
use solweb_wire::{Body, Cause, Effort, Event, Fault, Millis, Place, Reply, ToBrowser, TurnId};
use tokio::sync::{mpsc, watch};

use crate::clock::Clock;
use crate::engine::{Effect, Engine, Saved, Turn};
use crate::journal::{Journal, Known};
use crate::markdown::Live;
use crate::parts::{self, Cursor};
use crate::{Answer, Ask, Failure, Outcome, Reach, Reader, Settings, markdown, pictures};

const LOOK_AGAIN_AFTER: Millis = 60_000;
const TIMED_TURNS: usize = 100;

pub struct State {
    pub engine: Engine,
    pub clock: Clock,
    pub settings: Settings,
    /// With the extension's build.
    pub browser: Option<(mpsc::UnboundedSender<ToBrowser>, String)>,
    pub errands: BTreeMap<TurnId, mpsc::UnboundedSender<Event>>,
    pub last_errand: TurnId,
    /// Of the latest answered turns.
    pub durations: VecDeque<Millis>,
    /// The efforts that a lesser model answers now, and that model.
    pub demotions: BTreeMap<Effort, String>,
    waiting: BTreeMap<TurnId, Waiting>,
    /// Where the site has refused what `message_chars` allows.
    message_chars: BTreeMap<Effort, usize>,
    journal: Journal,
    folder: PathBuf,
}

struct Waiting {
    effort: Effort,
    progress: watch::Sender<Progress>,
    live: Option<Live>,
}

#[derive(Default)]
pub struct Progress {
    text: String,
    outcome: Option<Outcome>,
}

pub async fn follow(
    mut progress: watch::Receiver<Progress>,
    mut on_text: impl FnMut(&str),
) -> Outcome {
    loop {
        match &*progress.borrow_and_update() {
            Progress { outcome: Some(outcome), .. } => return outcome.clone(),
            Progress { text, .. } => on_text(text),
        }
        if progress.changed().await.is_err() {
            let fault = Cause::HostStopped.because("The host stopped before the reply came.");
            return Err(Reach::Unknown.because(fault));
        }
    }
}

impl State {
    pub fn recover(journal: Journal, folder: PathBuf, settings: Settings) -> Result<Self, Error> {
        let mut clock = Clock::new();
        let now = clock.now();
        let mut state = Self {
            engine: Engine::new(
                settings.clone(),
                journal.recent_prompts()?,
                journal.pauses()?,
                now,
            )
            .with_account(journal.account()?),
            clock,
            settings,
            browser: None,
            errands: BTreeMap::new(),
            last_errand: 0,
            durations: VecDeque::new(),
            demotions: BTreeMap::new(),
            waiting: BTreeMap::new(),
            message_chars: BTreeMap::new(),
            journal,
            folder,
        };
        for id in state.journal.open_turns()? {
            let (turn, place) = state.journal.load(id, now)?;
            if turn.may_have_been_sent() {
                state.take_on(turn, place);
            } else {
                // Whoever asked may have given up, so it is sent only if asked again.
                let fault = Cause::HostStopped.because("The host stopped before the send.");
                state.journal.record_end(id, &Err(Reach::Unsent.because(fault)), now)?;
            }
        }
        Ok(state)
    }

    /// The turn for the part of `whole` at `from`, and where the next part begins.
    pub fn begin(
        &mut self,
        key: &str,
        whole: &Ask,
        (from, most_chars): (Cursor, usize),
        now: Millis,
    ) -> Result<(watch::Receiver<Progress>, Option<Cursor>), Fault> {
        let ended =
            |outcome| watch::channel(Progress { outcome: Some(outcome), ..Progress::default() }).1;
        match self.journal.find(key) {
            Ok(Some(known)) => {
                let progress = self
                    .progress_of(known.id)
                    .or_else(|| self.reconcile(&known, now))
                    .or_else(|| known.outcome.map(ended));
                return Ok((progress.expect("an open turn is waited for"), known.rest));
            }
            Ok(None) => {}
            // It is not known that there is no such turn.
            Err(error) => return Ok((ended(Err(Reach::Unknown.because(storage(&error)))), None)),
        }
        // Refused here, a storm of retries leaves nothing in the store.
        self.engine.admit(whole.effort, now)?;
        self.require_room()?;
        let (ask, rest) = parts::part(whole, from, most_chars);
        let previous = self.journal.last_answer(&ask.conversation).map_err(|it| storage(&it))?;
        let entered = self.journal.enter(key, &ask, rest, &self.settings.start, now);
        let (id, place) = entered.map_err(|error| storage(&error))?;
        let mut turn = Turn::new(id, ask, Saved::default(), now);
        turn.previous = previous;
        Ok((self.take_on(turn, place), rest))
    }

    /// Reading costs no message, so whoever asks for an unknown turn again gets a new look.
    fn reconcile(&mut self, known: &Known, now: Millis) -> Option<watch::Receiver<Progress>> {
        let is_unknown = matches!(known.outcome, Some(Err(Failure { reach: Reach::Unknown, .. })));
        let is_due = is_unknown && now >= known.ended_at? as Millis + LOOK_AGAIN_AFTER;
        let (turn, place) = is_due.then(|| self.journal.load(known.id, now))?.ok()?;
        let can_look = place.url.is_some() && !self.engine.is_busy(&turn.ask.conversation);
        can_look.then(|| self.look_again(turn, place, now))?.ok()
    }

    pub fn look_again(
        &mut self,
        mut turn: Turn,
        place: Place,
        now: Millis,
    ) -> Result<watch::Receiver<Progress>, Error> {
        self.journal.reopen(turn.id)?;
        turn.since = now;
        Ok(self.take_on(turn, place))
    }

    pub fn progress_of(&self, id: TurnId) -> Option<watch::Receiver<Progress>> {
        self.waiting.get(&id).map(|waiting| waiting.progress.subscribe())
    }

    fn take_on(&mut self, turn: Turn, place: Place) -> watch::Receiver<Progress> {
        let (progress, receiver) = watch::channel(Progress::default());
        self.waiting.insert(turn.id, Waiting { effort: turn.ask.effort, progress, live: None });
        self.engine.add(turn, place);
        receiver
    }

    /// A shorter limit is kept only once a message under it has been answered.
    pub fn note_fit(&mut self, effort: Effort, most_chars: usize) {
        self.message_chars.insert(effort, most_chars.min(self.most_chars(effort)));
    }

    pub fn advance(&mut self, now: Millis) {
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

    pub fn tell(&self, message: ToBrowser) {
        // With the link gone, the engine asks again when it is back.
        if let Some((browser, _)) = &self.browser {
            drop(browser.send(message));
        }
    }

    fn carry_out(&mut self, effect: Effect, now: Millis) -> Result<(), Error> {
        match effect {
            Effect::Tell(message) => self.tell(message),
            Effect::Commit(turn, saved, order) => {
                let room = if saved.ending.is_some() { Ok(()) } else { self.require_room() };
                match room
                    .and_then(|()| self.journal.commit(turn, &saved).map_err(|it| storage(&it)))
                {
                    Ok(()) => self.tell(order),
                    Err(fault) => self.engine.withdraw(turn, fault, now),
                }
            }
            Effect::Save(turn, saved) => self.journal.save(turn, &saved)?,
            Effect::Locate(conversation, url) => self.journal.record_url(&conversation, &url)?,
            Effect::Pauses(pauses) => self.journal.record_pauses(&pauses)?,
            Effect::Account(account) => self.journal.record_account(&account)?,
            Effect::Text { turn, text, has_components } => {
                if let Some(waiting) = self.waiting.get_mut(&turn) {
                    let live = waiting.live.get_or_insert_with(|| Live::new(has_components));
                    waiting.progress.send_modify(|progress| progress.text += live.push(&text));
                }
            }
            Effect::End { turn, mut outcome, saved, url, took } => {
                if let Ok(reply) = &mut outcome {
                    self.note_model(turn, reply, saved.sent_effort);
                }
                let outcome =
                    outcome.and_then(|reply| self.answer(turn, reply, saved.difference, url.as_deref()));
                self.end(turn, outcome, took, now)?;
            }
        }
        Ok(())
    }

    fn end(
        &mut self,
        turn: TurnId,
        outcome: Outcome,
        took: Millis,
        now: Millis,
    ) -> Result<(), Error> {
        match &outcome {
            Ok(answer) => {
                tracing::info!(turn, ms = took, model = answer.model, "answered");
                self.durations.push_front(took);
                self.durations.truncate(TIMED_TURNS);
            }
            Err(Failure { fault, .. }) => {
                tracing::warn!(turn, code = fault.cause.code(), "{fault}")
            }
        }
        let recorded = self.journal.record_end(turn, &outcome, now);
        if let Some(waiting) = self.waiting.get(&turn) {
            waiting.progress.send_modify(|progress| progress.outcome = Some(outcome));
        }
        // What the store would not take stays here for whoever asks again.
        recorded.map(|()| drop(self.waiting.remove(&turn)))
    }

    fn answer(
        &self,
        turn: TurnId,
        reply: Reply,
        difference: Option<String>,
        url: Option<&str>,
    ) -> Outcome {
        let Reply { body, model, demoted, used_sandbox, .. } = reply;
        let reader = if matches!(body, Body::Html(_)) { Reader::Page } else { Reader::Stream };
        let text = markdown::from_body(body, url).map_err(|fault| Reach::Sent.because(fault))?;
        if text.trim().is_empty() && reply.pictures.is_empty() {
            return Err(Reach::Sent.because(Cause::Unreadable.because("The reply has no text.")));
        }
        let pictures = pictures::save(&self.folder, turn, &reply.pictures).map_err(|error| {
            let detail = format!("A generated image could not be saved: {error}.");
            Reach::Unknown.because(Cause::Storage.because(detail))
        })?;
        let note =
            |difference| format!("\n\n[solweb: ChatGPT got an altered prompt. {difference}]");
        let text = text + &difference.as_ref().map(note).unwrap_or_default();
        Ok(Answer {
            turn,
            text: pictures::with_links(text, &pictures),
            difference,
            pictures,
            model,
            demoted,
            reader,
            used_sandbox,
        })
    }

    /// Tells the owner once, and marks the reply where it is of less than was asked for.
    fn note_model(&mut self, turn: TurnId, reply: &mut Reply, sent_effort: Option<Effort>) {
        let Some(effort) = self.waiting.get(&turn).map(|waiting| waiting.effort) else { return };
        reply.demoted |= sent_effort.is_some_and(|sent| sent < effort);
        let (instead, why) = match (sent_effort, &reply.model) {
            (Some(sent), _) => (format!("the effort {sent}"), "which the page sent in its place"),
            (None, Some(model)) if reply.demoted => (model.clone(), "a lesser model"),
            (None, Some(_)) => return drop(self.demotions.remove(&effort)),
            (None, None) => return,
        };
        if self.demotions.insert(effort, instead.clone()).is_none() {
            let message = format!("The effort {effort} is being answered by {instead}, {why}.");
            tracing::warn!(turn, "{message}");
            self.tell(ToBrowser::Notify { title: "ChatGPT changed the model".into(), message });
        }
    }

    pub fn most_chars(&self, effort: Effort) -> usize {
        self.message_chars.get(&effort).copied().unwrap_or(self.settings.message_chars)
    }

    /// A reply that could not be stored would be a message spent for nothing.
    fn require_room(&self) -> Result<(), Fault> {
        match fs4::available_space(&self.folder) {
            Ok(free) if free < self.settings.min_free_bytes => {
                let detail =
                    format!("Only {} MiB of the disk is free, so nothing was sent.", free >> 20);
                Err(Cause::Storage.because(detail))
            }
            _ => Ok(()),
        }
    }
}

pub fn storage(error: &Error) -> Fault {
    Cause::Storage.because(format!("The database failed: {error}."))
}
