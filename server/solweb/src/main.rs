//! The one binary. It wires the other crates together and holds no rules of theirs.

#![expect(clippy::print_stdout, reason = "this is the command line")]

mod cli;
mod config;
mod guard;
mod home;
mod instance;
mod link;
mod relay;
mod serve;
mod setup;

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
