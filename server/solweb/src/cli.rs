//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

use crate::config::Config;
use crate::home::Home;
use crate::{instance, relay, serve, setup};

const EXAMPLES: &str = "\
Examples:
  solweb setup     Write the extension and register it with your browsers
  solweb serve     Serve http://127.0.0.1:8791/v1/chat/completions
  curl -H \"Authorization: Bearer $(solweb token)\" http://127.0.0.1:8791/healthz

Files are kept in $SOLWEB_HOME, or else in the system's usual data folder.";

/// Puts your signed-in chatgpt.com tabs to work for local programs. Unofficial.
#[derive(Parser)]
#[command(name = "solweb", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write the extension, paired with this host, and register the native host
    #[command(
        after_help = "Examples:\n  solweb setup\n  solweb setup --profile ~/browser-data\n  solweb setup --undo"
    )]
    Setup {
        /// Register only in this user-data folder of a browser
        #[arg(long, value_name = "DIR")]
        profile: Option<PathBuf>,
        /// Remove the registration and the extension's files; keep all other data
        #[arg(long)]
        undo: bool,
    },
    /// Run the host on 127.0.0.1
    #[command(after_help = "Examples:\n  solweb serve\n  solweb serve --port 9000")]
    Serve {
        /// [default: `port` in config.toml, or 8791; 0 takes a free one]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Stop the running host
    Stop,
    /// Print the token that clients use as their API key
    Token,
    /// Print the address and the secret for the extension's options page
    Pairing {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(solweb completions bash)")]
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> Result<()> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let program = PathBuf::from(arguments.first().cloned().unwrap_or_default());
    let first = arguments.get(1).and_then(|first| first.to_str());
    if let Some(origin) = first.filter(|first| first.starts_with("chrome-extension://")) {
        return relay::run(&program, origin);
    }
    if program.file_stem().is_some_and(|name| name == "solwebd") {
        arguments.insert(1, "serve".into());
    }
    match Cli::parse_from(arguments).command {
        Command::Setup { profile, undo: false } => {
            setup::install(&Home::open()?, profile.as_deref())
        }
        Command::Setup { profile, undo: true } => setup::undo(&Home::open()?, profile.as_deref()),
        Command::Serve { port } => serve::run(&Home::open()?, port),
        Command::Stop => instance::stop(&Home::open()?),
        Command::Token => {
            println!("{}", Home::open()?.token()?);
            Ok(())
        }
        Command::Pairing { json } => print_pairing(&Home::open()?, json),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "solweb", &mut std::io::stdout());
            Ok(())
        }
    }
}

fn print_pairing(home: &Home, as_json: bool) -> Result<()> {
    let config = Config::load(home)?;
    let pairing =
        setup::pairing(home, &config, instance::running_port(home).unwrap_or(config.port))?;
    if as_json {
        println!("{}", json!({"address": pairing.address, "secret": pairing.secret}));
    } else {
        println!("Address:         {}\nPairing secret:  {}", pairing.address, pairing.secret);
    }
    Ok(())
}
