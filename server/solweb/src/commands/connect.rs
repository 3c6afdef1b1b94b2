//! `solweb connect` adds solweb to a client's own configuration.

mod ccr;
pub mod mcp;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use similar::TextDiff;
use solweb_agents::ccr::database::Database;
use solweb_agents::config_edits::Edit;
use solweb_agents::config_files::{Client, Target};
use solweb_agents::config_removal;
use solweb_agents::launch::{Endpoint, PROVIDER};
use solweb_api::config::Config;
use solweb_core::text::plain;
use solweb_system::home::Home;
use solweb_system::{atomic, instance};

use crate::exit::Exit;

const MAX_BACKUPS_READ: u32 = 1000;
const BOM: &str = "\u{feff}";

#[derive(clap::Args)]
pub struct Options {
    client: Target,
    /// Register the reviewer's MCP server and its skill, in place of the endpoint
    #[arg(long, conflicts_with = "keep_default")]
    mcp: bool,
    /// Replace a different entry or skill of the same name
    #[arg(long, requires = "mcp")]
    force: bool,
    /// Add solweb, but leave the client's default model as it is
    #[arg(long)]
    keep_default: bool,
    /// Remove solweb, and restore the default model that it replaced
    #[arg(long, conflicts_with_all = ["force", "keep_default"])]
    undo: bool,
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// A function that takes a file's text and returns its new text.
type Rewrite<'a> = &'a dyn Fn(&str) -> Result<String>;

pub fn run(home: &Home, options: &Options) -> Result<()> {
    let client = Client::here(options.client);
    if options.undo {
        undo(home, &client, options)?
    } else if options.mcp {
        mcp::register(home, &client, options)?
    } else {
        add_provider(home, &client, options)?
    }
    if options.dry_run {
        println!("This was a dry run, so nothing has been changed.");
    } else if !options.undo {
        client.record(home)?;
    }
    Ok(())
}

/// Removes solweb from every client, except entries that point to another data folder's host. A
/// failure for one client does not stop the others.
pub fn undo_all(home: &Home) -> Result<()> {
    let address = format!("//127.0.0.1:{}/v1", Config::load(home).unwrap_or_default().port);
    let marks = [home.token()?, home.model_token()?, address];
    let is_ours = |text: String| marks.iter().any(|mark| text.contains(mark));
    let undo_one = |client: &Client| {
        let settings = match database_of(client)? {
            Some(database) => database.settings().ok(),
            None => client.provider_file()?.and_then(|path| fs::read_to_string(path).ok()),
        };
        if settings.is_some_and(is_ours) {
            remove_provider(client, false)?;
        }
        if mcp::is_registered_for(home, client) {
            mcp::unregister(home, client, false)?;
        }
        anyhow::Ok(())
    };
    let outcomes: Vec<_> = Client::all(home)?.iter().map(undo_one).collect();
    outcomes.into_iter().collect()
}

fn undo(home: &Home, client: &Client, options: &Options) -> Result<()> {
    let had_provider = !options.mcp && remove_provider(client, options.dry_run)?;
    let had_server = mcp::unregister(home, client, options.dry_run)?;
    if !had_provider && !had_server {
        println!("There is nothing of solweb's to remove.");
    }
    Ok(())
}

fn add_provider(home: &Home, client: &Client, options: &Options) -> Result<()> {
    let config = Config::load(home)?;
    let port = instance::running_port(home).unwrap_or(config.port);
    ensure!(port != 0, "`port` is 0 in config.toml, but a client needs a fixed port");
    let host = Endpoint { url: format!("http://127.0.0.1:{port}"), key: home.model_token()? };
    let edit = Edit { host: &host, catalog: &config.catalog(), as_default: !options.keep_default };
    let Some(path) = client.provider_file()? else {
        return Err(Exit::BadArguments
            .because("that client needs --mcp. To use ChatGPT as its model, run `solweb claude`"));
    };
    let edit_file = |text: &str| match client.target {
        Target::Ccr => edit.ccr(text),
        Target::Codex => edit.codex(text),
        _ => edit.opencode(text),
    };
    let (is_changed, path) = match database_of(client)? {
        Some(database) => (
            ccr::rewrite(&database, &|text| edit.ccr_database(text), options.dry_run)?,
            database.path().into(),
        ),
        None => (rewrite(&path, &edit_file, options.dry_run)?, path),
    };
    if !is_changed {
        println!("{} is set up already.", path.display());
    } else if client.target == Target::Ccr && !options.dry_run {
        println!("{}", ccr::next_step());
    }
    Ok(())
}

/// Removes solweb's provider from the client's configuration. Returns whether there was one.
fn remove_provider(client: &Client, is_dry_run: bool) -> Result<bool> {
    let remove = match client.target {
        Target::Ccr => config_removal::ccr,
        Target::Codex => config_removal::codex,
        _ => config_removal::opencode,
    };
    let edit = |text: &str, stem: &Path| {
        if text.contains(PROVIDER) { remove(text, &read_backups(stem)) } else { Ok(text.into()) }
    };
    if let Some(database) = database_of(client)? {
        let stem = ccr::backup_stem(&database);
        return ccr::rewrite(&database, &|text| edit(text, &stem), is_dry_run);
    }
    let Some(Ok(path)) = client.provider_file()?.map(dunce::canonicalize) else { return Ok(false) };
    rewrite(&path, &|text| edit(text, &path), is_dry_run)
}

/// Returns the database that holds the client's providers, if they are not in a file.
fn database_of(client: &Client) -> Result<Option<Database>> {
    if client.target == Target::Ccr { Database::open() } else { Ok(None) }
}

/// Applies `edit` to a file, prints the diff and keeps a backup. Returns whether the text differs.
fn rewrite(path: &Path, edit: Rewrite, is_dry_run: bool) -> Result<bool> {
    // Write to the link's target, so that a link into the user's dotfiles stays a link.
    let path = dunce::canonicalize(path).unwrap_or(path.into());
    let old = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read.with_context(|| format!("could not read {}", path.display()))?),
    };
    let text = old.as_deref().unwrap_or_default().trim_start_matches(BOM);
    let new = edit(text).with_context(|| format!("{} was left as it is", path.display()))?;
    if new == text {
        return Ok(false);
    }
    show_change(&path, text, &new)?;
    if !is_dry_run {
        if let Some(old) = old {
            println!("Backup: {}", back_up(&path, &old)?.display());
        }
        write_file(&path, &new)?;
        println!("Written.");
    }
    Ok(true)
}

/// Prints a diff, with every key and token masked.
fn show_change(path: &Path, old: &str, new: &str) -> Result<()> {
    let change = TextDiff::from_lines(old, new)
        .unified_diff()
        .context_radius(0)
        .missing_newline_hint(false)
        .to_string();
    let keys =
        regex::Regex::new(r#"(?i)((?:key|token|secret|authorization)["']?\s*[:=]\s*["'])[^"']+"#)?;
    let change = keys.replace_all(&change, "$1<token>");
    println!("{}\n{}", path.display(), plain(&change.replace('\r', "")));
    Ok(())
}

/// Returns the backups of `path`, newest first.
fn read_backups(path: &Path) -> Vec<String> {
    let read = |number| fs::read_to_string(backup_path(path, number)).ok();
    (1..=MAX_BACKUPS_READ).rev().filter_map(read).map(|it| it.replace(BOM, "")).collect()
}

fn backup_path(path: &Path, number: u32) -> PathBuf {
    path.with_added_extension(format!("solweb-backup-{number}"))
}

/// Writes `text` to the first unused backup name for `path`, and returns that name.
fn back_up(path: &Path, text: &str) -> Result<PathBuf> {
    let named = |number| backup_path(path, number);
    let backup =
        (1..).map(named).find(|it| !it.exists()).context("could not find an unused file name")?;
    atomic::write_new(&backup, text.as_bytes())
        .with_context(|| format!("could not write {}", backup.display()))?;
    Ok(backup)
}

fn write_file(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    fs::create_dir_all(folder)
        .and_then(|()| atomic::write(path, text.as_bytes()))
        .with_context(|| format!("could not write {}", path.display()))
}
