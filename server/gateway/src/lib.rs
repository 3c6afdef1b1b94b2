//! Maps the stateless histories of API clients onto live conversations.
//!
//! A dialect turns HTTP into a `Request`. The `ledger` finds its conversation and what is new in
//! it, and the `Gateway` runs the exchange: one turn, and a second if the reply needs correcting.

mod attachment;
mod error;
mod gateway;
mod identity;
mod ledger;
mod openai;
mod request;
mod usage;

pub use crate::error::{Code, Error, iso_time};
pub use crate::gateway::Gateway;
pub use crate::openai::routes;

pub const SCHEMA: &str = include_str!("schema.sql");
