//! The one binary. It wires the other crates together and holds no rules of theirs.

#![expect(clippy::print_stdout, reason = "this is the command line")]

mod agents;
mod aliases;
mod ask;
mod browser;
mod cli;
mod client;
#[cfg(test)]
mod compatibility;
mod config;
mod connect;
mod dashboard;
mod database;
mod doctor;
mod exit;
mod guard;
mod home;
mod instance;
mod link;
mod mcp;
mod monitor;
mod operations;
mod processes;
mod prompt;
mod relay;
mod review;
mod run;
mod serve;
mod setup;
mod show;
mod swarm;
mod task;
mod version;
mod words;

use std::process::ExitCode;

fn main() -> ExitCode {
    drop(instance::own_program());
    cli::run().unwrap_or_else(|error| {
        eprintln!("solweb: {}", show::plain(&format!("{error:#}")));
        exit::Exit::of(&error).into()
    })
}
