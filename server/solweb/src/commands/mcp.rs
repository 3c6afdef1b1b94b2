//! `solweb mcp` serves the operations as MCP tools, over stdio or HTTP.

use std::path::PathBuf;

use anyhow::Result;
use solweb_api::mcp::{Server, public, stdio};
use solweb_system::home::Home;

use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Options {
    /// Comma-separated sets or tools [default: all]. The sets are tasks, shared, interrupts,
    /// graphs, supersteps, checkpoints, steps, transfer, review, consult, swarm, workspace, lanes and host
    #[arg(long, value_name = "NAMES")]
    tools: Vec<String>,
    /// The only folder that the tools may work in [default: the current project]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Serve only the chosen tools, on a loopback port with its own token
    #[arg(long, requires = "tools")]
    http: bool,
    /// The port; 0 picks a free one
    #[arg(long, requires = "http", default_value_t = 8792)]
    port: u16,
}

pub fn run(home: &Home, Options { tools, workspace, http, port }: Options) -> Result<()> {
    let bad = |why: &dyn std::fmt::Display| Exit::BadArguments.because(why);
    let is_unchosen = tools.iter().all(|names| names.trim_matches([',', ' ']).is_empty());
    let workspace = workspace.map(std::path::absolute).transpose()?;
    if let Some(path) = workspace.as_ref().filter(|path| !path.is_dir()) {
        return Err(bad(&format_args!("{} is not a folder", path.display())));
    }
    let server = Server::forwarding(home.clone(), &tools.join(","), workspace)
        .map_err(|error| bad(&error))?;
    if http && (is_unchosen || server.is_unconfined()) {
        return Err(bad(&"--http needs --tools, and --workspace for tools that work on files"));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = if http {
        runtime.block_on(public::serve(server, home, port, announce))
    } else {
        runtime.block_on(stdio::serve(server))
    };
    runtime.shutdown_background();
    served
}

fn announce(address: &str, tools: usize) {
    println!("{address}");
    eprintln!("Whoever has this address can use these {tools} tools. Keep it secret.");
}
