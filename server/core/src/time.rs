//! The wall clock.

use std::time::SystemTime;

use solweb_wire::Millis;

/// Returns the milliseconds since 1970.
pub fn wall_clock() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}
