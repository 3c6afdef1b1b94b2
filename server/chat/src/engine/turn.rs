//! One turn's state, and how each thing that happens moves it.

use serde::{Deserialize, Serialize};
use solweb_wire::{AttemptId, Cause, Effort, Fault, Hint, Load, Millis, TurnId};

use crate::{Ask, Delivery, Failure};

/// An order to send is void after this long, wherever it is held up. Until then a prompt that is
/// not on the page may still come, so nothing is concluded from its absence.
pub const CLICK_WINDOW: Millis = 10_000;
const FIRST_BACK_OFF: Millis = 250;
/// The site limits how often chats are loaded.
const MAX_BACK_OFF: Millis = 60_000;
/// Setbacks in a row before the send: for a page that misbehaves, and for one that goes away.
const MAX_BAD_PAGES: u32 = 3;
const MAX_LOST_PAGES: u32 = 8;
/// After the send. With the back-off they last a quarter of an hour.
const MAX_RELOADS: u32 = 22;
/// The site may be slow to store what it has taken.
const SECOND_LOOK_AFTER: Millis = 5_000;

#[derive(Debug)]
pub struct Turn {
    pub id: TurnId,
    pub ask: Ask,
    pub saved: Saved,
    pub phase: Phase,
    /// Bytes of live text passed on.
    pub streamed: usize,
    /// Its budget counts from here.
    pub since: Millis,
    /// The owner gave its chat's address, and no page has found it there yet.
    pub is_tentative: bool,
    /// The ids of the conversation's last answered prompt and of its answer, when this turn came.
    pub previous: Option<(String, String)>,
    /// The site has ended the reply with no answer.
    pub is_over: bool,
    /// Pages loaded for it since its budget ended.
    pub late_looks: u32,
    /// Since a page last worked for a good while.
    setbacks: u32,
    /// The last page went silent.
    was_silent: bool,
    /// A fresh page has found no reply once.
    was_doubted: bool,
}

/// All of a turn's progress that must outlive the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub attempt: u32,
    /// Written before the click, so it means "may have been sent".
    pub sent_at: Option<Millis>,
    /// The site's id for the prompt.
    pub message: Option<String>,
    /// Why Stop is to be pressed. What is left after that must never be read as the reply.
    pub ending: Option<Fault>,
    /// How the page altered a prompt that is answered even so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
    /// The effort in the page's request, where that is not the one that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_effort: Option<Effort>,
    /// The site's id for the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Queued {
        not_before: Millis,
        load: Load,
    },
    Preparing(Watch),
    /// Waiting for the gap between sends.
    Prepared {
        at: Millis,
        page_clock: Millis,
    },
    /// It may have been sent, and a page is reading the reply.
    Sent(Watch),
    /// It may have been sent, and no page is known to be reading the reply.
    Detached {
        not_before: Millis,
        load: Load,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Watch {
    pub began: Millis,
    /// When the page last said anything.
    pub heard: Millis,
    /// When the site last showed that it is at work.
    pub alive: Millis,
    pub probed: Option<Millis>,
}

impl Watch {
    pub fn from(now: Millis) -> Self {
        Self { began: now, heard: now, alive: now, probed: None }
    }
}

impl Turn {
    pub fn new(id: TurnId, ask: Ask, saved: Saved, now: Millis) -> Self {
        let (not_before, load) = (0, Load::Keep);
        let phase = match saved.sent_at {
            Some(_) => Phase::Detached { not_before, load },
            None => Phase::Queued { not_before, load },
        };
        let since = saved.sent_at.unwrap_or(now);
        Self {
            id,
            ask,
            saved,
            phase,
            since,
            streamed: 0,
            is_tentative: false,
            previous: None,
            is_over: false,
            late_looks: 0,
            setbacks: 0,
            was_silent: false,
            was_doubted: false,
        }
    }

    pub fn ticket(&self) -> AttemptId {
        AttemptId { turn: self.id, attempt: self.saved.attempt }
    }

    pub fn may_have_been_sent(&self) -> bool {
        self.saved.sent_at.is_some()
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Queued { .. })
    }

    /// From when no click can come any more.
    pub fn settles_at(&self) -> Millis {
        let pending = self.saved.sent_at.filter(|_| self.saved.message.is_none());
        pending.map_or(0, |sent_at| sent_at + CLICK_WINDOW + 1)
    }

    pub fn failure(&self, fault: Fault) -> Failure {
        match &self.saved.ending {
            _ if !self.may_have_been_sent() => Delivery::Unsent.because(fault),
            Some(ending) => Delivery::Sent.because(ending.clone()),
            None if fault.cause == Cause::SendUnknown => Delivery::Unknown.because(fault),
            None => Delivery::Sent.because(fault),
        }
    }

    pub fn handle_message(&mut self, is_alive: bool, now: Millis) {
        if let Phase::Preparing(watch) | Phase::Sent(watch) = &mut self.phase {
            let alive = if is_alive { now } else { watch.alive };
            *watch = Watch { alive, heard: now, probed: None, ..*watch };
            self.was_silent = false;
            if is_alive && now >= watch.began + MAX_BACK_OFF {
                self.setbacks = 0;
            }
        }
    }

    /// The prompt provably did not go out. Gives the fault back where a fresh page would not help.
    pub fn try_again(&mut self, fault: Fault, now: Millis) -> Result<(), Fault> {
        self.saved = Saved { attempt: self.saved.attempt, ..Saved::default() };
        self.setbacks += 1;
        self.phase = Phase::Queued { not_before: now + self.back_off(), load: self.next_load() };
        let most = match fault.cause {
            Cause::TabLost => MAX_LOST_PAGES,
            _ if fault.hint == Some(Hint::Picker) => 0,
            Cause::PageUnknown | Cause::PromptAltered | Cause::WrongSurface => MAX_BAD_PAGES,
            _ => 0,
        };
        if self.setbacks < most { Ok(()) } else { Err(fault) }
    }

    /// The page cannot finish this turn, so a fresh one takes over where the turn stands.
    pub fn change_page(&mut self, detail: &str, now: Millis) -> Result<(), Fault> {
        match self.phase {
            Phase::Queued { .. } | Phase::Detached { .. } => Ok(()),
            Phase::Preparing(_) | Phase::Prepared { .. } => {
                self.try_again(Cause::TabLost.because(detail), now)
            }
            Phase::Sent(_) => {
                let not_before = now + self.back_off();
                self.phase = Phase::Detached { not_before, load: self.next_load() };
                self.setbacks += 1;
                if self.setbacks <= MAX_RELOADS {
                    Ok(())
                } else {
                    Err(Cause::SendUnknown.because(detail))
                }
            }
        }
    }

    pub fn go_silent(&mut self, now: Millis) -> Result<(), Fault> {
        let changed = self.change_page("The tab does not respond.", now);
        self.was_silent = true;
        changed
    }

    /// A fresh page found no reply. That is believed the second time.
    pub fn doubt(&mut self, fault: Fault, now: Millis) -> Result<(), Fault> {
        if std::mem::replace(&mut self.was_doubted, true) {
            return Err(fault);
        }
        self.phase = Phase::Detached { not_before: now + SECOND_LOOK_AFTER, load: Load::Reload };
        Ok(())
    }

    /// The page may well be there still when the link is back.
    pub fn lose_link(&mut self) {
        let (not_before, load) = (0, Load::Keep);
        match self.phase {
            Phase::Preparing(_) | Phase::Prepared { .. } => {
                self.phase = Phase::Queued { not_before, load }
            }
            Phase::Sent(_) => self.phase = Phase::Detached { not_before, load },
            Phase::Queued { .. } | Phase::Detached { .. } => {}
        }
    }

    fn back_off(&self) -> Millis {
        let doubled = |times: u32| MAX_BACK_OFF.min(FIRST_BACK_OFF << times.min(16));
        self.setbacks.checked_sub(1).map_or(0, doubled)
    }

    fn next_load(&self) -> Load {
        if self.was_silent { Load::Replace } else { Load::Reload }
    }
}
