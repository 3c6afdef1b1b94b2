//! Every message between the extension and the host. Both sides compile this crate; it does no I/O.

mod account;
pub mod chunk;
mod effort;
mod fault;
mod link;
mod order;
pub mod pairing;
pub mod profile;
mod survey;
pub mod unlinking;

pub use account::{Choice, Control, Findings};
pub use effort::Effort;
pub use fault::{Cause, Fault, Hint, Limit};
pub use link::{BrowserState, ConversationId, Load, ToBrowser, ToHost};
pub use order::{
    Action, AttemptId, Body, Draft, Event, File, Fingerprint, FromPage, Markup, Order, Pick, Place,
    Reply, Report, Sought, Start, ToPage, TurnId, Vacancy,
};
pub use survey::{Finding, PageState, Survey};

/// A duration, or a time since 1970.
pub type Millis = u64;

/// Raised whenever a message changes shape. The two ends must agree on it exactly.
pub const PROTOCOL: u32 = 4;

/// In bytes, on the link. A turn's files travel in one message.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Follows from the `key` in the extension's manifest.
pub const EXTENSION_ID: &str = "iklmphlcgfbcnoobhdaniobhikjabbpe";

/// The name under which browsers know the native messaging host.
pub const NATIVE_HOST: &str = "dev.solweb.host";

/// The host's WebSocket route.
pub const LINK_PATH: &str = "/link";

/// The only site that the extension may touch, and the address of a new chat.
pub const SITE: &str = "https://chatgpt.com/";

/// The text form of a message, the same on every transport.
pub fn encode(message: &impl serde::Serialize) -> String {
    serde_json::to_string(message).expect("messages have only string keys")
}
