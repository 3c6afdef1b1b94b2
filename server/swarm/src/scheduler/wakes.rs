//! Decides when waking the orchestrator is worth a message.

use solweb_wire::Millis;

use crate::job::JobId;

/// Failures and blocks within this interval are reported in one message.
pub const BATCH: Millis = 5_000;
pub const IDLE_WAKE: Millis = 5 * 60_000;
/// The maximum number of idle wakes in a row with no task started. More would only waste messages.
pub const MAX_IDLE_WAKES: u32 = 6;

/// The facts that decide whether to wake the orchestrator. All come from the store, not from a
/// page.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signals {
    /// The orchestrator has not finished its first plan.
    pub is_planning: bool,
    /// The orchestrator is not resting, for example because the run stopped while it was working.
    pub is_awake: bool,
    /// A task has failed or is blocked, and the orchestrator has not been told.
    pub has_decisions: bool,
    /// Every task has ended, and the orchestrator has not been told.
    pub is_drained: bool,
    /// Tasks are open, and no other agent is working on one.
    pub is_unresolved: bool,
}

#[derive(Default)]
pub struct Wakes {
    decisions_since: Option<Millis>,
    quiet_since: Option<Millis>,
    idle_wakes: u32,
}

impl Wakes {
    pub fn due(&mut self, signals: Signals, is_quiet: bool, now: Millis) -> Option<Millis> {
        let since = |held: Option<Millis>, holds: bool| holds.then(|| held.unwrap_or(now));
        self.decisions_since = since(self.decisions_since, signals.has_decisions);
        self.quiet_since = since(self.quiet_since, is_quiet && signals.is_unresolved);
        let has_nothing_to_batch = signals.has_decisions && is_quiet;
        if signals.is_planning || signals.is_awake || signals.is_drained || has_nothing_to_batch {
            return Some(now);
        }
        let idle = self.quiet_since.filter(|_| self.idle_wakes < MAX_IDLE_WAKES);
        self.decisions_since.map(|since| since + BATCH).or(idle.map(|since| since + IDLE_WAKE))
    }

    pub fn note_start(&mut self, job: &JobId, signals: Option<Signals>) {
        let is_for_idleness = *job == JobId::Orchestrator
            && self.quiet_since.take().is_some()
            && signals.is_some_and(|it| !it.has_decisions);
        self.idle_wakes = if is_for_idleness { self.idle_wakes + 1 } else { 0 };
    }
}
