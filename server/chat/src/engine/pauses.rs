//! Tracks what keeps the whole account from sending: its limits, a sign-out or a challenge.

use serde::{Deserialize, Serialize};
use solweb_wire::{Cause, Effort, Fault, Limit, Millis};

/// The pause for a usage cap whose end the site has not given. Checking again costs a page load,
/// not a message.
const UNDATED_CAP: Millis = 15 * 60_000;
/// The shortest pause, so that a limit reported as already over is not hit again immediately.
const MIN_PAUSE: Millis = 1_000;
/// The first wait before a request may check the page again. The owner may sign in without a page
/// load that we can see.
const FIRST_OWNER_WAIT: Millis = 10_000;
const MAX_OWNER_WAIT: Millis = 5 * 60_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// The reason for the pause. Its limit is in wall-clock time, which the page and callers use.
    pub fault: Fault,
    /// When the pause ends, by the engine's clock in memory and by the wall clock in the store.
    pub until: Millis,
}

#[derive(Default)]
pub struct Pauses {
    active: Vec<Pause>,
    /// How many pauses have waited for the owner since a page last worked.
    owner_waits: u32,
    /// How far the engine's clock is ahead of the wall clock.
    skew: Millis,
}

impl Pauses {
    pub fn new(active: Vec<Pause>) -> Self {
        Self { active, ..Self::default() }
    }

    pub fn all(&self) -> &[Pause] {
        &self.active
    }

    pub fn to_store(&self) -> Vec<Pause> {
        let by_wall_clock =
            |pause: &Pause| Pause { until: pause.until - self.skew, ..pause.clone() };
        self.active.iter().map(by_wall_clock).collect()
    }

    /// Adjusts the pauses to a new clock skew, and returns whether it changed. A rate limit keeps
    /// its length, and a usage cap keeps the date that the site gave.
    pub fn set_skew(&mut self, skew: Millis) -> bool {
        let step = skew - std::mem::replace(&mut self.skew, skew);
        for Pause { fault, until } in &mut self.active {
            match fault.limit.as_mut().and_then(|limit| limit.until.as_mut()) {
                Some(date) if fault.cause == Cause::RateLimited => *date -= step,
                Some(_) => *until += step,
                None => {}
            }
        }
        step > 0
    }

    /// Starts a pause, and returns whether the owner must be notified.
    pub fn begin(&mut self, mut fault: Fault, rate_limit_pause: Millis, now: Millis) -> bool {
        let told = fault.limit.as_ref().and_then(|limit| limit.until);
        let told = told.map(|until| (until + self.skew).max(now + MIN_PAUSE));
        let until = match fault.cause {
            Cause::UsageCap => told.unwrap_or(now + UNDATED_CAP),
            Cause::RateLimited => {
                let until = told.unwrap_or(now + rate_limit_pause);
                fault.limit = Some(Limit { efforts: Vec::new(), until: Some(until - self.skew) });
                until
            }
            _ if self.for_owner().is_some() => return false,
            _ => {
                self.owner_waits += 1;
                now + MAX_OWNER_WAIT.min(FIRST_OWNER_WAIT << (self.owner_waits - 1).min(8))
            }
        };
        let is_first_for_owner = fault.cause.needs_owner() && self.owner_waits == 1;
        let scope =
            |fault: &Fault| (fault.cause, fault.limit.as_ref().map(|it| it.efforts.clone()));
        let is_same = |other: &Pause| scope(&other.fault) == scope(&fault);
        if !self.active.iter().any(|other| is_same(other) && other.until >= until) {
            self.active.retain(|other| !is_same(other));
            self.active.push(Pause { fault, until });
        }
        is_first_for_owner
    }

    pub fn expire(&mut self, now: Millis) {
        self.active.retain(|pause| pause.until > now);
    }

    /// Ends the pauses that wait for the owner, who has visited the site and may have fixed the
    /// cause.
    pub fn stop_waiting_for_owner(&mut self) {
        self.active.retain(|pause| !pause.fault.cause.needs_owner());
    }

    pub fn note_working_page(&mut self) {
        self.stop_waiting_for_owner();
        self.owner_waits = 0;
    }

    fn for_owner(&self) -> Option<&Pause> {
        self.active.iter().find(|pause| pause.fault.cause.needs_owner())
    }

    /// Returns the pause that blocks sending at this effort. If several do, returns the one that
    /// ends last.
    pub fn on_sending(&self, effort: Effort) -> Option<&Pause> {
        self.active.iter().filter(|pause| pause.fault.covers(effort)).max_by_key(|it| it.until)
    }

    /// Returns a pause that blocks loading chats. A usage cap does not, because stored chats stay
    /// readable.
    pub fn on_loading(&self) -> Option<&Pause> {
        self.active.iter().find(|pause| pause.fault.cause != Cause::UsageCap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Millis = 3_600_000;
    const NOW: Millis = 100 * HOUR;

    fn limit_until(until: Millis) -> Fault {
        let limit = Some(Limit { efforts: Vec::new(), until: Some(until) });
        Fault { limit, ..Cause::RateLimited.because("") }
    }

    #[test]
    fn a_rate_limit_keeps_its_length_whenever_the_clock_is_set_back() {
        let mut earlier = Pauses::default();
        earlier.set_skew(HOUR);
        earlier.begin(limit_until(NOW - HOUR + 60_000), 0, NOW);
        let mut later = Pauses::default();
        later.begin(limit_until(NOW + 60_000), 0, NOW);
        later.set_skew(HOUR);
        for pauses in [earlier, later] {
            let fault = limit_until(NOW - HOUR + 60_000);
            assert_eq!(pauses.all(), [Pause { fault, until: NOW + 60_000 }]);
            assert_eq!(pauses.to_store()[0].until, NOW - HOUR + 60_000);
        }
    }
}
