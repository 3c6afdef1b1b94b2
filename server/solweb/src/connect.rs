//! `solweb connect`: a lasting configuration for a client.

mod edits;
pub mod mcp;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use similar::TextDiff;

use self::edits::Edit;
use crate::agents::{Endpoint, USUAL_EFFORT, ccr};
use crate::config::Config;
use crate::exit::Exit;
use crate::home::Home;
use crate::{instance, show};

const BOM: &str = "\u{feff}";

#[derive(clap::Args)]
pub struct Options {
    client: Target,
    /// Register the reviewer's MCP server and its skill, in place of the endpoint
    #[arg(long, conflicts_with = "keep_default")]
    mcp: bool,
    /// Replace an entry or a skill of that name which is different
    #[arg(long, requires = "mcp")]
    force: bool,
    /// Add solweb, but leave the client's default model as it is
    #[arg(long)]
    keep_default: bool,
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Ccr,
    Claude,
    Codex,
    Opencode,
    Zcode,
}

/// From a file's text to its new text.
type Rewrite<'a> = &'a dyn Fn(&str) -> Result<String>;

pub fn run(home: &Home, options: &Options) -> Result<()> {
    if options.mcp {
        return mcp::register(home, options);
    }
    let config = Config::load(home)?;
    let port = instance::running_port(home).unwrap_or(config.port);
    ensure!(
        port != 0,
        "`port` is 0 in config.toml, and a lasting configuration needs a lasting port"
    );
    let host = Endpoint { url: format!("http://127.0.0.1:{port}"), key: home.token()? };
    let edit = Edit { host: &host, config: &config, as_default: !options.keep_default };
    let user = etcetera::home_dir()?;
    let (path, edit): (_, Rewrite) = match options.client {
        Target::Claude | Target::Zcode => {
            return Err(Exit::BadArguments.because(
                "that client needs --mcp. To use ChatGPT as its model, run `solweb claude`",
            ));
        }
        Target::Ccr => {
            if let Some(database) = ccr_database(&user)? {
                print_for_ccr_3(&database, &host);
                return Ok(());
            }
            (user.join(ccr::FOLDER).join("config.json"), &|text| edit.ccr(text))
        }
        Target::Codex => {
            (folder_in("CODEX_HOME").unwrap_or(user.join(".codex")).join("config.toml"), &|text| {
                edit.codex(text)
            })
        }
        Target::Opencode => {
            let folder =
                folder_in("XDG_CONFIG_HOME").unwrap_or(user.join(".config")).join("opencode");
            let commented = Some(folder.join("opencode.jsonc")).filter(|path| path.exists());
            (commented.unwrap_or(folder.join("opencode.json")), &|text| edit.opencode(text))
        }
    };
    if rewrite(path, edit, options.dry_run)? && matches!(options.client, Target::Ccr) {
        println!("Run `ccr restart`.");
    }
    Ok(())
}

/// Shows the change and keeps a backup. True if the file was written.
fn rewrite(path: PathBuf, edit: Rewrite, is_dry_run: bool) -> Result<bool> {
    // A link into somebody's dotfiles stays a link.
    let path = dunce::canonicalize(&path).unwrap_or(path);
    let old = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read.with_context(|| format!("could not read {}", path.display()))?),
    };
    let text = old.as_deref().unwrap_or_default().trim_start_matches(BOM);
    let new = edit(text).with_context(|| format!("{} was left as it is", path.display()))?;
    if new == text {
        println!("{} is set up already.", path.display());
        return Ok(false);
    }
    let change = TextDiff::from_lines(text, &new)
        .unified_diff()
        .context_radius(0)
        .missing_newline_hint(false)
        .to_string();
    let keys =
        regex::Regex::new(r#"(?i)((?:key|token|secret|authorization)["']?\s*[:=]\s*["'])[^"']+"#)?;
    let change = keys.replace_all(&change, "$1<token>");
    println!("{}\n{}", path.display(), show::plain(&change.replace('\r', "")));
    if !is_dry_run {
        if let Some(old) = old {
            println!("Backup: {}", back_up(&path, &old)?.display());
        }
        draft(&path, &new)?
            .persist(&path)
            .with_context(|| format!("could not write {}", path.display()))?;
        println!("Written.");
    }
    Ok(!is_dry_run)
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(Into::into)
}

fn ccr_database(user: &Path) -> Result<Option<PathBuf>> {
    let on_windows =
        etcetera::base_strategy::choose_native_strategy()?.config_dir().join("claude-code-router");
    let folder = if cfg!(windows) { on_windows } else { user.join(ccr::FOLDER) };
    Ok(Some(folder.join("config.sqlite")).filter(|path| path.exists()))
}

fn print_for_ccr_3(database: &Path, host: &Endpoint) {
    let provider = ccr::provider(host);
    let models: Vec<_> =
        provider["models"].as_array().into_iter().flatten().filter_map(|it| it.as_str()).collect();
    println!(
        "ccr 3 keeps its settings in {} and ignores config.json, so nothing was written.\n\
         Run `ccr ui`, and add a provider:\n\n  \
         Name      solweb\n  Protocol  OpenAI Chat Completions\n  Base URL  {}/v1\n  \
         API key   what `solweb token` prints\n  Models    {}\n\n\
         Then route to {}. `solweb claude` needs no ccr.",
        database.display(),
        host.url,
        models.join(", "),
        solweb_gateway::model_name(USUAL_EFFORT),
    );
}

/// No earlier backup is replaced.
fn back_up(path: &Path, text: &str) -> Result<PathBuf> {
    let named = |number: u32| path.with_added_extension(format!("solweb-backup-{number}"));
    let backup = (1..).map(named).find(|it| !it.exists()).context("every name is taken")?;
    draft(path, text)?
        .persist_noclobber(&backup)
        .with_context(|| format!("could not write {}", backup.display()))?;
    Ok(backup)
}

/// Only its owner can read it, since it holds keys.
fn draft(beside: &Path, text: &str) -> Result<tempfile::NamedTempFile> {
    let folder = beside.parent().context("it has no folder")?;
    let write = || {
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes()).map(|()| draft)
    };
    write().with_context(|| format!("could not write in {}", folder.display()))
}
