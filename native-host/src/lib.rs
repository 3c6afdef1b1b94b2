//! Native messaging: the relay between a browser's stdio and the host, and its registration.

pub mod confinement;
pub mod registration;
pub mod relay;
