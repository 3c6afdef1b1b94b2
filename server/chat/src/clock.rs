//! The time that deadlines go by.

use std::time::{Instant, SystemTime};

use solweb_wire::Millis;

pub fn wall_clock() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

/// The wall clock, except that it runs on when that is set back. The system's steady clock would
/// not do: it stops while the computer sleeps, and the site's limits do not.
pub struct Clock {
    anchor: Millis,
    anchored_at: Instant,
}

impl Clock {
    pub fn new() -> Self {
        Self { anchor: wall_clock(), anchored_at: Instant::now() }
    }

    pub fn now(&mut self) -> Millis {
        let steady = self.anchor + self.anchored_at.elapsed().as_millis() as Millis;
        if wall_clock() <= steady {
            return steady;
        }
        *self = Self::new();
        self.anchor
    }
}
