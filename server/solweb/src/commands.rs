//! One module for each command: it parses, calls and prints.

pub mod ask;
pub mod browser;
pub mod connect;
pub mod doctor;
pub mod host;
pub mod launch;
pub mod mcp;
pub mod monitor;
pub mod open;
pub mod review;
pub mod run;
pub mod setup;
pub mod swarm;
pub mod task;
pub mod turns;
