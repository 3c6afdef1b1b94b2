//! Decides which folders tools may work in, and which folders attachments may come from.
//!
//! The checks inside a workspace see only names relative to its root, so the root itself must be
//! checked too.

use std::fs;
use std::path::{Path, PathBuf};

use solweb_core::{Code, Result};

use crate::rules::{DEPENDENCIES, is_sensitive};
use crate::{About, Settings};

/// The subfolder of the data folder that has one file for each folder that the owner has named.
const NAMED_ROOTS: &str = "roots";
/// Folders in the home that hold application data although their names do not begin with a dot.
const APPLICATION_FOLDERS: [&str; 3] = ["appdata", "library", "snap"];

/// Records that the owner has chosen `folder`, which lets tools use it even if it is private.
pub fn name(data: &Path, folder: &Path) -> Result<()> {
    let records = data.join(NAMED_ROOTS);
    for path in spellings(folder).iter().filter(|path| private_part(path).is_some()) {
        fs::create_dir_all(&records).about(&records)?;
        fs::write(record(data, path), path.as_os_str().as_encoded_bytes()).about(&records)?;
    }
    Ok(())
}

/// Returns the root of the git worktree that holds `folder`.
pub fn worktree(folder: &Path) -> Option<&Path> {
    folder.ancestors().take_while(|it| !holds_home(it)).find(|it| it.join(".git").exists())
}

/// Returns the project that this process runs in: its git worktree, or else its folder. The home
/// folder and those above it are none.
pub fn current_project() -> Option<PathBuf> {
    let folder = dunce::canonicalize(".").ok()?;
    Some(worktree(&folder).unwrap_or(&folder)).filter(|it| !holds_home(it)).map(Into::into)
}

pub fn holds_home(folder: &Path) -> bool {
    homes().iter().any(|home| home.starts_with(folder))
}

/// Fails if `path` is in a private folder that the owner has not named.
pub fn admit(settings: &Settings, path: &Path) -> Result<()> {
    let configured: Vec<_> = settings.roots.iter().flat_map(|root| spellings(root)).collect();
    let is_named =
        |it: &Path| configured.iter().any(|root| root == it) || record(&settings.data, it).exists();
    for path in spellings(path) {
        let Some(private) = private_part(&path) else { continue };
        // Naming a project does not grant access to its `.git`.
        if !path.ancestors().take_while(|it| it.starts_with(private)).any(is_named) {
            return Err(Code::Refused.because(format!(
                "{} is blocked, as it may hold credentials or an application's data. The owner can \
                 name it with --workspace, or under `workspace.roots` in config.toml.",
                private.display()
            )));
        }
    }
    Ok(())
}

/// Returns the innermost ancestor that is private.
fn private_part(path: &Path) -> Option<&Path> {
    let homes = homes();
    path.ancestors().find(|ancestor| {
        let name = ancestor.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        // Under WSL, the Windows home folder is outside the Linux one.
        let is_windows_data = name == "appdata"
            && ancestor.ancestors().nth(2).is_some_and(|it| it.ends_with("Users"));
        let is_in_home = homes.iter().any(|home| ancestor.parent() == Some(home));
        is_sensitive(name.as_ref())
            || is_windows_data
            || path.is_dir() && DEPENDENCIES.contains(&&*name)
            || is_in_home && (name.starts_with('.') || APPLICATION_FOLDERS.contains(&&*name))
    })
}

/// Returns both the absolute and the canonical form of `path`. A hidden folder is often a link into
/// a dotfiles folder, so both must be checked.
fn spellings(path: &Path) -> Vec<PathBuf> {
    let given = std::path::absolute(path).ok().map(|it| it.components().collect::<PathBuf>());
    let is_plain = |it: &PathBuf| it.iter().all(|part| part != "..");
    given.filter(is_plain).into_iter().chain(dunce::canonicalize(path)).collect()
}

fn homes() -> Vec<PathBuf> {
    std::env::home_dir().map(|home| spellings(&home)).unwrap_or_default()
}

fn record(data: &Path, folder: &Path) -> PathBuf {
    data.join(NAMED_ROOTS)
        .join(&solweb_core::text::digest(folder.as_os_str().as_encoded_bytes())[..32])
}

/// Returns a project with the other worktrees of its repository, in which agents often share work.
pub fn with_worktrees(project: PathBuf) -> Vec<PathBuf> {
    let listed =
        crate::git::ask(&project, &["worktree", "list", "--porcelain"]).unwrap_or_default();
    let others =
        listed.lines().filter_map(|line| dunce::canonicalize(line.strip_prefix("worktree ")?).ok());
    others.filter(|it| *it != project).chain([project.clone()]).collect()
}
