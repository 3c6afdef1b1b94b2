//! What an agent has changed in the workspace itself, with git or without, for a review.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::folder::Folder;
use crate::git::{self, MAX_DIFFED_FILES};
use crate::objects::{self, Objects, Stamp, Version};
use crate::rules::BlockReason;
use crate::workspace::{MAX_FILES, is_older};
use crate::{About, Result, Workspace, text};

const SNAPSHOTS: &str = "snapshots";
const INDEX: &str = "index.json";
const MAX_FILE_BYTES: usize = 2 << 20;
/// A file that has no copy is shown whole once it changes.
const MAX_COPIED_BYTES: u64 = 256 << 20;

/// Each file's stamp and, where git does not have its content, its copy.
type Snapshot = BTreeMap<String, (Stamp, Option<Version>)>;

#[derive(Debug, Default)]
pub struct Work {
    pub diff: String,
    /// Pictures and documents that have changed, which only an upload can show.
    pub media: Vec<String>,
    /// Changed files that cannot be shown, each with the reason.
    pub unseen: Vec<String>,
}

impl Workspace {
    /// Does nothing if there is one with this id. Files that changed after `since` will count as new.
    pub fn take_snapshot(&self, id: &str, since: SystemTime) -> Result<()> {
        let home = self.room(&format!("{SNAPSHOTS}/{id}"))?;
        if home.join(INDEX).exists() {
            return Ok(());
        }
        let folder = self.folder()?;
        let committed = BTreeSet::from_iter(git::committed_files(&self.root)?);
        let copies = Objects(home.clone());
        let mut room = MAX_COPIED_BYTES;
        let mut snapshot = Snapshot::new();
        for (name, stamp) in stamps(&folder)? {
            if (objects::nanoseconds(since)..=objects::nanoseconds(SystemTime::now()))
                .contains(&stamp.changed)
            {
                continue;
            }
            let needs_copy = !committed.contains(&name)
                && self.rules.block_reason(&name).is_none()
                && stamp.size <= room.min(MAX_FILE_BYTES as u64);
            let copy = needs_copy.then(|| copies.capture(&folder, &name).ok().flatten()).flatten();
            room = room.saturating_sub(copy.as_ref().map_or(0, |it| it.size));
            snapshot.insert(name, (stamp, copy));
        }
        objects::save(&home.join(INDEX), &snapshot)
    }

    /// Committed files are compared with the last commit, and all others with the snapshot.
    pub fn work_since(&self, id: &str) -> Result<Work> {
        let folder = self.folder()?;
        let copies = Objects(self.snapshot_path(id));
        let before: Snapshot = objects::load(&copies.0.join(INDEX))?;
        let now = stamps(&folder)?;
        let is_touched = |name: &str| before.get(name).map(|it| &it.0) != now.get(name);
        let committed = BTreeSet::from_iter(git::committed_files(&self.root)?);
        let mut work = Work::default();
        let mut for_git = Vec::new();
        let mut generated = Vec::new();
        let mut names = BTreeSet::from_iter(before.keys().chain(now.keys()).cloned());
        names.retain(|name| !committed.contains(name) && is_touched(name));
        let tracked = match committed.is_empty() {
            true => BTreeSet::new(),
            false => BTreeSet::from_iter(git::changed_files(&self.root, ".")?),
        };
        names.extend(tracked.iter().cloned());
        for name in names {
            let is_tracked = tracked.contains(&name);
            match self.rules.block_reason(&name) {
                // The owner's own uncommitted change is no reason to hold the review up.
                Some(BlockReason::Credential) if !is_touched(&name) => {}
                Some(BlockReason::Credential) => {
                    work.unseen.push(format!("{name} (it may hold credentials)"))
                }
                Some(_) if !is_tracked => generated.push(name),
                _ if is_tracked && for_git.len() < MAX_DIFFED_FILES && is_plain(&folder, &name) => {
                    for_git.push(name);
                }
                _ if is_tracked && !is_touched(&name) && now.contains_key(&name) => {}
                _ => {
                    let copy = before.get(&name).and_then(|(_, copy)| copy.as_ref());
                    work.add(&folder, &name, copy.map(|copy| (&copies, copy)));
                }
            }
        }
        // Without `--text`, a line in `.gitattributes` would hide a change.
        let (present, deleted): (Vec<_>, _) =
            for_git.into_iter().partition(|name| folder.metadata(name).is_some());
        work.diff += &git::diff_of(&self.root, &["--text"], &present)?;
        work.diff += &git::diff_of(&self.root, &[], &deleted)?;
        if !generated.is_empty() {
            work.diff +=
                &format!("[Generated files that have changed: {}]\n", text::some_of(generated));
        }
        Ok(work)
    }

    pub fn remove_snapshot(&self, id: &str) -> Result<()> {
        let path = self.snapshot_path(id);
        if path.exists() { fs::remove_dir_all(&path).about(&path) } else { Ok(()) }
    }

    pub(crate) fn remove_old_snapshots(&self, age: Duration) -> Result<()> {
        for entry in fs::read_dir(self.home.join(SNAPSHOTS)).into_iter().flatten().flatten() {
            if entry.metadata().and_then(|it| it.modified()).is_ok_and(|at| is_older(at, age)) {
                fs::remove_dir_all(entry.path()).about(entry.path())?;
            }
        }
        Ok(())
    }

    fn snapshot_path(&self, id: &str) -> PathBuf {
        self.home.join(SNAPSHOTS).join(id)
    }
}

impl Work {
    fn add(&mut self, folder: &Folder, name: &str, copy: Option<(&Objects, &Version)>) {
        let old = copy.and_then(|(copies, version)| fs::read(copies.0.join(&version.hash)).ok());
        let old_text = old.as_deref().and_then(text::decode);
        let content = match folder.metadata(name).filter(|it| !it.is_dir()) {
            None => {
                return self.diff += &text::diff(name, Some(&old_text.unwrap_or_default()), None);
            }
            Some(metadata) if metadata.is_symlink() => {
                let target = folder.link_target(name).unwrap_or_default();
                return self.diff += &format!("{name} is a symbolic link to {target}.\n");
            }
            Some(_) => folder.bytes(name, MAX_FILE_BYTES).ok(),
        };
        match (content.as_deref().and_then(text::decode), &content) {
            (_, Some(_)) if content == old => {}
            _ if text::is_media(name) => self.media.push(name.into()),
            (Some(new), _) => self.diff += &text::diff(name, old_text.as_deref(), Some(&new)),
            (None, Some(_)) => self.unseen.push(format!("{name} (it is binary, or not in UTF-8)")),
            (None, None) => self.unseen.push(format!("{name} (it is too large, or unreadable)")),
        }
    }
}

fn stamps(folder: &Folder) -> Result<BTreeMap<String, Stamp>> {
    let admits =
        |block_reason| !matches!(block_reason, Some(BlockReason::Dependency | BlockReason::Git));
    let stamp = |name: String| Some((Stamp::of(&folder.metadata(&name)?)?, name));
    let found = folder.walk_with("", admits, true).take(MAX_FILES + 1).filter_map(stamp);
    let stamps = BTreeMap::from_iter(found.map(|(stamp, name)| (name, stamp)));
    require!(
        stamps.len() <= MAX_FILES,
        Refused,
        "The workspace has over {MAX_FILES} files, so its changes cannot be followed. Choose a folder in it."
    );
    Ok(stamps)
}

/// Whether git's own diff shows it faithfully.
fn is_plain(folder: &Folder, name: &str) -> bool {
    let is_utf8 = |bytes: Vec<u8>| !bytes.contains(&0) && str::from_utf8(&bytes).is_ok();
    let is_file = folder.metadata(name).is_some_and(|it| it.is_file());
    !is_file || folder.bytes(name, 8 * MAX_FILE_BYTES).is_ok_and(is_utf8)
}
