//! Decides what each turn does next. It does no I/O and takes time as an argument.

mod pool;
#[cfg(test)]
mod tests;
mod turn;

use std::collections::{BTreeMap, VecDeque};

use solweb_wire::{
    Action, BrowserState, Cause, ConversationId, Event, Fault, Fingerprint, Order, Place, Reply,
    Report, SITE, Ticket, ToBrowser, ToHost, TurnId,
};

use self::pool::Pool;
pub use self::turn::Turn;
use self::turn::{PREPARE_LIMIT, Phase, STALL_LIMIT};
use crate::{Failure, Settings};

/// Since the host started.
pub type Millis = u64;

/// How long a browser may be away before turns that have not been sent stop waiting for it.
const BROWSER_GRACE: Millis = 5_000;
pub const REMEMBERED_DRAFTS: usize = 64;

/// To be carried out in order.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Tell(ToBrowser),
    /// Record durably that the turn may have been sent, and only then tell the browser.
    Send(Ticket, ToBrowser),
    /// It was not sent after all.
    Unsend(TurnId),
    Accept(TurnId, String),
    Locate(ConversationId, String),
    Text(TurnId, String),
    End {
        turn: TurnId,
        outcome: Result<Reply, Failure>,
        took: Millis,
    },
}

pub struct Engine {
    settings: Settings,
    /// Ids rise, so this is in order of arrival.
    turns: BTreeMap<TurnId, Turn>,
    /// Of the conversations that have a turn.
    places: BTreeMap<ConversationId, Place>,
    pool: Pool,
    browser: Browser,
    next_send: Millis,
    own_drafts: VecDeque<Fingerprint>,
    effects: Vec<Effect>,
}

enum Browser {
    Away { since: Millis, why: Fault },
    Here { paused: bool },
}

impl Engine {
    pub fn new(settings: Settings, own_drafts: Vec<Fingerprint>) -> Self {
        Self {
            settings,
            turns: BTreeMap::new(),
            places: BTreeMap::new(),
            pool: Pool::default(),
            browser: Browser::Away { since: 0, why: no_browser() },
            next_send: 0,
            own_drafts: own_drafts.into(),
            effects: Vec::new(),
        }
    }

    pub fn add(&mut self, turn: Turn, place: Place) {
        self.places.entry(turn.ask.conversation.clone()).or_insert(place);
        self.turns.insert(turn.id, turn);
    }

    pub fn connect(&mut self, state: BrowserState) {
        self.browser = Browser::Here { paused: state.paused };
        self.pool = Pool::new(state.tabs);
    }

    pub fn disconnect(&mut self, now: Millis) {
        self.browser = Browser::Away { since: now, why: no_browser() };
        self.turns.values_mut().for_each(Turn::lose_link);
    }

    /// A browser came and was turned away, which explains why none is connected.
    pub fn note_refusal(&mut self, fault: Fault) {
        if let Browser::Away { why, .. } = &mut self.browser {
            *why = fault;
        }
    }

    pub fn hear(&mut self, message: ToHost, now: Millis) {
        match message {
            ToHost::Report(report) => self.report(report, now),
            ToHost::Paused(paused) => self.browser = Browser::Here { paused },
            ToHost::PageLost(conversation) => self.lose_page(&conversation, now),
            ToHost::TabGone(conversation) => {
                self.pool.remove(&conversation);
                self.lose_page(&conversation, now);
            }
            ToHost::Hello { .. } | ToHost::Proof { .. } | ToHost::Pong => {}
        }
    }

    /// An `Effect::Send` could not be recorded, so the browser was never told.
    pub fn abort_send(&mut self, id: TurnId, fault: Fault, now: Millis) {
        self.change(id, now, |turn| turn.try_again(fault, now));
    }

    /// Does all that is due, and gives what must be carried out.
    pub fn advance(&mut self, now: Millis) -> Vec<Effect> {
        for id in self.turns.keys().copied().collect::<Vec<_>>() {
            self.expire(id, now);
        }
        if let Browser::Here { paused } = self.browser {
            while let Some(id) = self.first(|turn| matches!(turn.phase, Phase::Adrift { .. })) {
                self.capture(id, now);
            }
            while let Some(id) = self.next_to_start(now).filter(|_| !paused) {
                self.prepare(id, now);
            }
            while let Some(id) = self.first(|turn| turn.phase == Phase::Prepared)
                && !paused
                && now >= self.next_send
            {
                self.send(id, now);
            }
        }
        std::mem::take(&mut self.effects)
    }

    /// When `advance` next has something to do, if nothing happens before.
    pub fn next_deadline(&self, now: Millis) -> Option<Millis> {
        let of_phase = |turn: &Turn| match (turn.phase, &self.browser) {
            (Phase::Queued { .. }, Browser::Away { since, .. }) => Some(since + BROWSER_GRACE),
            (Phase::Queued { not_before, .. }, _) => Some(not_before),
            (Phase::Preparing { deadline } | Phase::Sent { deadline }, _) => Some(deadline),
            (Phase::Prepared, _) => Some(self.next_send),
            (Phase::Adrift { .. }, _) => None,
        };
        let deadlines = self.turns.values().flat_map(|turn| [of_phase(turn), turn.expiry()]);
        deadlines.flatten().filter(|deadline| *deadline > now).min()
    }

    /// Since when no browser has been connected, and why.
    pub fn absence(&self) -> Option<(Millis, &Fault)> {
        match &self.browser {
            Browser::Away { since, why } => Some((*since, why)),
            Browser::Here { .. } => None,
        }
    }

    pub fn tab_count(&self) -> usize {
        self.pool.len()
    }

    pub fn queue_length(&self) -> usize {
        self.turns.values().filter(|turn| turn.is_queued()).count()
    }

    fn report(&mut self, Report { ticket, event }: Report, now: Millis) {
        let id = ticket.turn;
        let Some(turn) = self.turns.get_mut(&id).filter(|turn| turn.ticket() == ticket) else {
            return;
        };
        if let Phase::Sent { deadline } = &mut turn.phase {
            *deadline = now + STALL_LIMIT;
        }
        match (turn.phase, event) {
            (Phase::Preparing { .. }, Event::Prepared) => turn.phase = Phase::Prepared,
            (Phase::Preparing { .. }, Event::NotSent(fault) | Event::Failed(fault)) => {
                self.change(id, now, |turn| turn.try_again(fault, now));
            }
            (Phase::Sent { .. }, Event::NotSent(fault)) if turn.message.is_none() => {
                self.effects.push(Effect::Unsend(id));
                self.change(id, now, |turn| turn.try_again(fault, now));
            }
            (Phase::Sent { .. }, Event::Accepted { message }) => {
                turn.message = Some(message.clone());
                self.effects.push(Effect::Accept(id, message));
            }
            (Phase::Sent { .. }, Event::Located { url }) if url.starts_with(SITE) => {
                let place = self.places.entry(turn.ask.conversation.clone()).or_default();
                if place.url.replace(url.clone()).as_ref() != Some(&url) {
                    self.effects.push(Effect::Locate(turn.ask.conversation.clone(), url));
                }
            }
            // After a gap the rest comes with the finished reply.
            (Phase::Sent { .. }, Event::Text { from, text }) if from == turn.streamed => {
                turn.streamed += text.len();
                self.effects.push(Effect::Text(id, text));
            }
            (Phase::Sent { .. }, Event::NeedsReload) => {
                let fault = Cause::Unreadable.because("The page never showed the whole reply.");
                self.change(id, now, |turn| turn.change_page(fault, now));
            }
            (Phase::Sent { .. }, Event::Finished(reply)) => self.end(id, Ok(reply), now),
            (Phase::Sent { .. }, Event::Failed(fault)) => self.end(id, Err(fault), now),
            _ => {}
        }
    }

    fn lose_page(&mut self, conversation: &ConversationId, now: Millis) {
        if let Some(id) = self.first(|turn| turn.ask.conversation == *conversation) {
            let fault =
                Cause::TabLost.because("The tab was closed, or its page would not stay open.");
            self.change(id, now, |turn| turn.change_page(fault, now));
        }
    }

    fn expire(&mut self, id: TurnId, now: Millis) {
        let turn = &self.turns[&id];
        match (turn.phase, &self.browser) {
            _ if turn.expiry().is_some_and(|expiry| now >= expiry) => {
                let fault = Cause::Stalled.because("No whole reply came in the time allowed.");
                self.end(id, Err(fault), now);
            }
            (Phase::Queued { .. }, Browser::Away { since, why })
                if now >= since + BROWSER_GRACE =>
            {
                self.end(id, Err(why.clone()), now);
            }
            (Phase::Preparing { deadline }, _) if now >= deadline => {
                let fault = Cause::TabLost.because("The tab does not respond.");
                self.change(id, now, |turn| turn.change_page(fault, now));
            }
            (Phase::Sent { deadline }, _) if now >= deadline => {
                let fault = Cause::Stalled.because("The reply shows no sign of life.");
                self.change(id, now, |turn| turn.change_page(fault, now));
            }
            _ => {}
        }
    }

    /// The oldest turn that is due and is first in its own conversation, if there is room.
    fn next_to_start(&self, now: Millis) -> Option<TurnId> {
        if self.turns.len() - self.queue_length() >= self.settings.parallel {
            return None;
        }
        self.first(|turn| {
            matches!(turn.phase, Phase::Queued { not_before, .. } if now >= not_before)
                && self.first(|it| it.ask.conversation == turn.ask.conversation) == Some(turn.id)
        })
    }

    fn prepare(&mut self, id: TurnId, now: Millis) {
        let Some(turn) = self.turns.get_mut(&id) else { return };
        let reload = matches!(turn.phase, Phase::Queued { reload: true, .. });
        turn.phase = Phase::Preparing { deadline: now + PREPARE_LIMIT };
        turn.attempt += 1;
        turn.started = Some(now);
        self.own_drafts.push_front(Fingerprint::of(&turn.ask.prompt));
        self.own_drafts.truncate(REMEMBERED_DRAFTS);
        let action = Action::Prepare {
            place: self.places[&turn.ask.conversation].clone(),
            prompt: turn.ask.prompt.clone(),
            effort: turn.ask.effort,
            own_drafts: self.own_drafts.iter().copied().collect(),
        };
        let order = self.order(id, reload, action);
        self.effects.push(Effect::Tell(order));
    }

    fn send(&mut self, id: TurnId, now: Millis) {
        let Some(turn) = self.turns.get_mut(&id) else { return };
        turn.phase = Phase::Sent { deadline: now + STALL_LIMIT };
        self.next_send = now + self.settings.send_gap_ms;
        let (ticket, live) = (turn.ticket(), turn.ask.live);
        let order = self.order(id, false, Action::Send { live });
        self.effects.push(Effect::Send(ticket, order));
    }

    fn capture(&mut self, id: TurnId, now: Millis) {
        let Some(turn) = self.turns.get_mut(&id) else { return };
        let place = self.places[&turn.ask.conversation].clone();
        let reload = turn.phase == Phase::Adrift { reload: true };
        let fresh = reload || !self.pool.has(&turn.ask.conversation);
        if fresh && place.url.is_none() {
            let detail = "The tab was lost before the site had given the new chat an address.";
            return self.end(id, Err(Cause::SendUnknown.because(detail)), now);
        }
        turn.phase = Phase::Sent { deadline: now + STALL_LIMIT };
        let (prompt, message) = (turn.ask.prompt.clone(), turn.message.clone());
        let order = self.order(id, reload, Action::Capture { place, prompt, message, fresh });
        self.effects.push(Effect::Tell(order));
    }

    fn order(&mut self, id: TurnId, reload: bool, action: Action) -> ToBrowser {
        let turn = &self.turns[&id];
        let conversation = turn.ask.conversation.clone();
        let is_busy = |other: &ConversationId| self.places.contains_key(other);
        let released = self.pool.acquire(&conversation, self.settings.max_tabs, is_busy);
        self.effects
            .extend(released.into_iter().map(|idle| Effect::Tell(ToBrowser::Release(idle))));
        let url = self.places[&conversation].url.clone().unwrap_or_else(|| SITE.into());
        ToBrowser::Order {
            conversation,
            url,
            reload,
            order: Order { ticket: turn.ticket(), action },
        }
    }

    /// Applies a change to a turn, and ends the turn if the change gives a fault.
    fn change(
        &mut self,
        id: TurnId,
        now: Millis,
        change: impl FnOnce(&mut Turn) -> Result<(), Fault>,
    ) {
        if let Some(Err(fault)) = self.turns.get_mut(&id).map(change) {
            self.end(id, Err(fault), now);
        }
    }

    fn end(&mut self, id: TurnId, outcome: Result<Reply, Fault>, now: Millis) {
        let Some(turn) = self.turns.remove(&id) else { return };
        let conversation = &turn.ask.conversation;
        let place = self.places.entry(conversation.clone()).or_default();
        if outcome.is_ok() {
            place.head.clone_from(&turn.message);
        } else if self.pool.has(conversation) {
            // The page is in no known state. Its tab serves the next chat, loaded afresh.
            self.pool.remove(conversation);
            self.effects.push(Effect::Tell(ToBrowser::Release(conversation.clone())));
        }
        if self.first(|other| other.ask.conversation == *conversation).is_none() {
            self.places.remove(conversation);
        }
        let may_have_been_sent = turn.may_have_been_sent();
        self.effects.push(Effect::End {
            turn: id,
            outcome: outcome.map_err(|fault| Failure { fault, may_have_been_sent }),
            took: now - turn.started.unwrap_or(now),
        });
    }

    fn first(&self, wanted: impl Fn(&Turn) -> bool) -> Option<TurnId> {
        self.turns.values().find(|turn| wanted(turn)).map(|turn| turn.id)
    }
}

fn no_browser() -> Fault {
    Cause::NoBrowser.because("No browser is connected.")
}
