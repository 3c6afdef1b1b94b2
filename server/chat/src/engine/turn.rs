//! One turn's state, and how each thing that happens moves it.

use solweb_wire::{Cause, Fault, Ticket, TurnId};

use super::Millis;
use crate::Ask;

/// The page gives itself a minute to load, so this is only for one that has gone silent.
pub const PREPARE_LIMIT: Millis = 150_000;
/// A reply with no sign of life for this long has its tab reloaded.
pub const STALL_LIMIT: Millis = 10 * 60_000;
pub const BUDGET: Millis = 2 * 60 * 60_000;
const MOST_FAILED_TRIES: u32 = 3;
const FIRST_BACK_OFF: Millis = 250;
/// The site limits how often chats are loaded.
const MOST_RELOADS: u32 = 12;

#[derive(Debug)]
pub struct Turn {
    pub id: TurnId,
    pub ask: Ask,
    pub phase: Phase,
    pub attempt: u32,
    pub message: Option<String>,
    /// Bytes of live text passed on.
    pub streamed: usize,
    /// When its first order went out.
    pub started: Option<Millis>,
    failed_tries: u32,
    reloads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Queued {
        not_before: Millis,
        reload: bool,
    },
    Preparing {
        deadline: Millis,
    },
    /// Waiting for the gap between sends.
    Prepared,
    /// It may have been sent, and a page is reading the reply.
    Sent {
        deadline: Millis,
    },
    /// It may have been sent, and no page is known to be reading the reply.
    Adrift {
        reload: bool,
    },
}

impl Turn {
    pub fn queued(id: TurnId, ask: Ask) -> Self {
        Self {
            id,
            ask,
            phase: Phase::Queued { not_before: 0, reload: false },
            attempt: 0,
            message: None,
            streamed: 0,
            started: None,
            failed_tries: 0,
            reloads: 0,
        }
    }

    /// A turn that an earlier host may have sent.
    pub fn recovered(id: TurnId, ask: Ask, attempt: u32, message: Option<String>) -> Self {
        let phase = Phase::Adrift { reload: false };
        Self { phase, attempt, message, started: Some(0), ..Self::queued(id, ask) }
    }

    pub fn ticket(&self) -> Ticket {
        Ticket { turn: self.id, attempt: self.attempt }
    }

    pub fn may_have_been_sent(&self) -> bool {
        matches!(self.phase, Phase::Sent { .. } | Phase::Adrift { .. })
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Queued { .. })
    }

    /// When it has been in flight too long.
    pub fn expiry(&self) -> Option<Millis> {
        self.started.filter(|_| self.may_have_been_sent()).map(|started| started + BUDGET)
    }

    /// The prompt provably did not go out. Gives the fault back where a fresh page would not help.
    pub fn try_again(&mut self, fault: Fault, now: Millis) -> Result<(), Fault> {
        let not_before = now + (FIRST_BACK_OFF << self.failed_tries);
        self.phase = Phase::Queued { not_before, reload: true };
        self.failed_tries += 1;
        let may_pass =
            matches!(fault.cause, Cause::TabLost | Cause::PageUnknown | Cause::PromptAltered);
        if may_pass && self.failed_tries < MOST_FAILED_TRIES { Ok(()) } else { Err(fault) }
    }

    /// The page cannot finish this turn, so a fresh one takes over where the turn stands.
    pub fn change_page(&mut self, fault: Fault, now: Millis) -> Result<(), Fault> {
        match self.phase {
            Phase::Queued { .. } | Phase::Adrift { .. } => Ok(()),
            Phase::Preparing { .. } | Phase::Prepared => self.try_again(fault, now),
            Phase::Sent { .. } => {
                self.phase = Phase::Adrift { reload: true };
                self.reloads += 1;
                if self.reloads <= MOST_RELOADS { Ok(()) } else { Err(fault) }
            }
        }
    }

    /// The page may well be there still when the link is back.
    pub fn lose_link(&mut self) {
        match self.phase {
            Phase::Preparing { .. } | Phase::Prepared => {
                self.phase = Phase::Queued { not_before: 0, reload: false };
            }
            Phase::Sent { .. } => self.phase = Phase::Adrift { reload: false },
            Phase::Queued { .. } | Phase::Adrift { .. } => {}
        }
    }
}
