//! Records published changes as commits on a branch. `HEAD`, the index and the files stay as they
//! are.

use std::process::Command;

use solweb_core::{Code, LaneId, Result};

use crate::git::{self, ask};
use crate::objects::{Change, Version};
use crate::{About, Workspace};

const EXECUTABLE: u32 = 0o100;
/// The author of a commit in a repository that has none configured.
const FALLBACK_AUTHOR: [&str; 4] = ["-c", "user.name=solweb", "-c", "user.email=solweb@localhost"];

pub struct BranchCommit {
    /// This is `None` if there was nothing to commit.
    pub id: Option<String>,
    /// The files whose change cannot be parted from the owner's uncommitted work, or the branch's.
    pub left_out: Vec<String>,
}

impl Workspace {
    /// Fails unless commits can be put on `branch` without moving any worktree's `HEAD`.
    pub fn check_branch(&self, branch: &str) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        let has_commit = git::head(&self.root)?.is_some();
        require!(has_commit, InvalidRequest, "A branch needs a git repository with a commit.");
        let is_valid = ask(&self.root, &["check-ref-format", &name]).is_ok();
        require!(
            is_valid && !branch.starts_with('-') && branch != "HEAD",
            InvalidRequest,
            "{branch:?} is not a valid name for a branch."
        );
        let worktrees = ask(&self.root, &["worktree", "list", "--porcelain"])?;
        require!(
            !worktrees.lines().any(|line| line.strip_prefix("branch ") == Some(&name)),
            InvalidRequest,
            "The branch {branch} is checked out, so a commit would move HEAD. Name another."
        );
        Ok(())
    }

    /// Commits what a lane has published, or with `is_undo` the reverse. A new branch starts at
    /// `HEAD`.
    pub fn commit_to_branch(
        &self,
        branch: &str,
        lane: &LaneId,
        is_undo: bool,
        message: &str,
    ) -> Result<BranchCommit> {
        self.check_branch(branch)?;
        let _index = self.lock()?;
        let scratch = tempfile::tempdir_in(&self.home).about(&self.home)?;
        let git = || -> Result<Command> {
            let mut git = git::command(&self.root)?;
            git.env("GIT_INDEX_FILE", scratch.path().join("index"));
            git.args(["-c", "core.splitIndex=false", "-c"]);
            git.arg(format!("core.hooksPath={}", scratch.path().display()));
            Ok(git)
        };
        let run = |arguments: &[&str]| {
            git::output_of(git()?.args(arguments)).map(|output| output.trim_end().to_owned())
        };
        let reference = format!("refs/heads/{branch}");
        let tip = run(&["rev-parse", "--verify", &reference]).ok();
        let parent = tip.clone().or(git::head(&self.root)?).unwrap_or_default();
        let prefix = run(&["rev-parse", "--show-prefix"])?;
        run(&["read-tree", &parent])?;
        // Returns a file's mode and blob in a commit.
        let entry_in = |commit: &str, name: &str| {
            let line = run(&["--literal-pathspecs", "ls-tree", commit, "--", name]).ok()?;
            let fields: Vec<_> = line.split([' ', '\t']).map(String::from).collect();
            fields.first().cloned().zip(fields.get(2).cloned())
        };
        let add = |mode: &str, blob: &str, name: &str| {
            let entry = format!("{mode},{blob},{prefix}{name}");
            run(&["update-index", "--add", "--replace", "--cacheinfo", &entry])
        };
        let mut left_out = Vec::new();
        for (name, change) in crate::objects::in_order(&self.published_by(lane)?) {
            let change = if is_undo { change.reversed() } else { change.clone() };
            let hash = |version: &Version, options: &[&str]| {
                let path = version.mode.map(|_| format!("--path={name}"));
                let content = self.objects.reader(version)?;
                git::output_of(
                    git()?.args(["hash-object", "--stdin"]).args(options).args(path).stdin(content),
                )
                .map(|id| id.trim_end().to_owned())
            };
            let Some(after) = &change.after else {
                run(&["update-index", "--force-remove", "--", name])?;
                continue;
            };
            let (committed_mode, committed) = entry_in(&parent, name).unzip();
            // The file that a task deleted may have held the owner's edits, so git's own comes back.
            if is_undo && change.before.is_none() {
                let last = ["--literal-pathspecs", "rev-list", "-1", &parent, "--", name];
                let earlier = entry_in(&format!("{}^", run(&last)?), name);
                if let (None, Some((mode, blob))) = (committed, earlier) {
                    add(&mode, &blob, name)?;
                }
                continue;
            }
            let file = format!("{parent}:./{name}");
            let id_of = |version: &Version| hash(version, &[]);
            // A file that the branch lacks holds nothing to undo.
            if is_undo && committed.is_none() {
                continue;
            }
            let version = match change.before.as_ref().map(id_of).transpose()? {
                before if before == committed || Some(id_of(after)?) == committed => {
                    Some(after.clone())
                }
                _ => self.merge_into_committed(&file, &change),
            };
            let Some(version) = version else {
                left_out.push(name.clone());
                continue;
            };
            let blob = hash(&version, &["-w"])?;
            // Windows has no executable bit, and the owner may have changed it without a commit.
            let keeps_mode = change.before.as_ref().is_some_and(|it| it.mode == after.mode);
            let kept_mode = committed_mode.filter(|_| keeps_mode && after.mode.is_some());
            let mode = match (&kept_mode, version.mode) {
                (Some(mode), _) => mode,
                (_, None) => "120000",
                (_, Some(mode)) if mode & EXECUTABLE != 0 => "100755",
                _ => "100644",
            };
            add(mode, &blob, name)?;
        }
        let tree = run(&["write-tree"])?;
        if tree == run(&["rev-parse", &format!("{parent}^{{tree}}")])? {
            return Ok(BranchCommit { id: None, left_out });
        }
        let author =
            if run(&["var", "GIT_AUTHOR_IDENT"]).is_ok() { &[][..] } else { &FALLBACK_AUTHOR };
        let arguments = ["commit-tree", "--no-gpg-sign", "-p", &parent, "-m", message, &tree];
        let commit = run(&[author, &arguments].concat())?;
        run(&["update-ref", &reference, &commit, &tip.unwrap_or_default()])
            .map_err(|error| Code::Conflict.because(error.message))?;
        Ok(BranchCommit { id: Some(commit), left_out })
    }

    /// Merges a change into a file as git has it, so that the owner's uncommitted edits stay out.
    fn merge_into_committed(&self, file: &str, change: &Change) -> Option<Version> {
        // Text that is not UTF-8 has been altered on its way here.
        let text = ask(&self.root, &["cat-file", "--filters", file])
            .ok()
            .filter(|it| !it.contains('\u{fffd}'))?;
        let theirs = self.objects.add(text.as_bytes(), change.before.as_ref()?.mode).ok()?;
        self.objects.rebase_with(change, Some(&theirs), true)?.after
    }
}
