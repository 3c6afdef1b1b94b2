//! The one binary. It wires the other crates together and holds no rules of theirs.

#![expect(clippy::print_stdout, reason = "this is the command line")]

mod cli;
mod client;
mod config;
mod doctor;
mod guard;
mod home;
mod instance;
mod link;
mod operations;
mod relay;
mod serve;
mod setup;
mod show;

use std::process::ExitCode;

fn main() -> ExitCode {
    match cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("solweb: {error:#}");
            ExitCode::FAILURE
        }
    }
}
