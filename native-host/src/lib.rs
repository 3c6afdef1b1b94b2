//! Relays native messages between a browser's stdio and the host, and registers the relay with
//! browsers. This crate does not know what the messages mean.

pub mod confinement;
pub mod registration;
pub mod relay;
