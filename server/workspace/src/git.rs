//! Asking git, which may be missing, and never changing anything through it.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{Error, Result, Workspace};

const MOST_BYTES: u64 = 16 << 20;

const MOST_DIFFED_FILES: usize = 200;

impl Workspace {
    pub fn git_status(&self) -> Result<String> {
        ask(&self.root, &["status", "--short", "--branch", "--ignore-submodules", "--", "."])
    }

    /// The untracked text files written since then that no guard blocks, each with its name, as far as they fit.
    pub fn git_new_files(
        &self,
        since: std::time::SystemTime,
        mut room: u64,
    ) -> Result<Vec<(String, String)>> {
        let names = ask(&self.root, &["ls-files", "--others", "--exclude-standard", "-z"])?;
        let read = |name: &str| {
            let path = self.root.join(name);
            let file =
                path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= room)?;
            let text =
                (file.modified().ok()? >= since).then(|| std::fs::read_to_string(path).ok())??;
            room -= file.len();
            Some((name.to_owned(), text))
        };
        Ok(names
            .split_terminator('\0')
            .filter(|name| self.rules.bar(name).is_none())
            .filter_map(read)
            .collect())
    }

    /// Of the tracked files under `path` that no guard blocks, with the names of those that are too many.
    pub fn git_diff(&self, path: &str) -> Result<(String, Vec<String>)> {
        let under = format!("./{}", self.folder()?.readable(path.as_ref())?);
        let diff = |more: &[&str]| {
            let options = [
                "diff",
                "--relative",
                "--no-renames",
                "--no-color",
                "--no-ext-diff",
                "--no-textconv",
                "--ignore-submodules",
                "HEAD",
            ];
            ask(&self.root, &[&options, more].concat())
        };
        let names = diff(&["--name-only", "-z", "--", &under])?;
        let names: Vec<_> =
            names.split_terminator('\0').filter(|name| self.rules.bar(name).is_none()).collect();
        let (shown, rest) = names.split_at(names.len().min(MOST_DIFFED_FILES));
        let text = if shown.is_empty() { String::new() } else { diff(&[&["--"], shown].concat())? };
        Ok((text, rest.iter().map(|name| name.to_string()).collect()))
    }
}

pub fn ask(root: &Path, arguments: &[&str]) -> Result<String> {
    // git would take the folder itself for a repository, and obey a `config` that a model has written.
    require!(
        root.join(".git").exists() || !root.join("HEAD").exists(),
        Invalid,
        "The workspace has a file named HEAD and no .git, so git is not asked."
    );
    let failed = |error| Error::Io(format!("git could not be run: {error}."));
    let mut git = Command::new("git")
        .args([
            "--no-optional-locks",
            "--literal-pathspecs",
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.quotePath=false",
        ])
        .args(arguments)
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE")
        .current_dir(root)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(failed)?;
    let mut bytes = Vec::new();
    git.stdout
        .take()
        .map(|output| output.take(MOST_BYTES).read_to_end(&mut bytes))
        .transpose()
        .map_err(failed)?;
    require!(
        git.wait().map_err(failed)?.success() || !bytes.is_empty(),
        Invalid,
        "The workspace is not a git repository with a commit."
    );
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Files that git tracks though `.gitignore` names them.
pub fn forced_files(root: &Path) -> Vec<String> {
    let arguments = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
    ask(root, &arguments).unwrap_or_default().split_terminator('\0').map(Into::into).collect()
}
