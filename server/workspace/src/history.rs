//! Keeps what each lane has published, so that it can be shown and undone with or without git.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use solweb_core::text::some_of;
use solweb_core::{Code, LaneId, Result};

use crate::journal::Journal;
use crate::objects::{self, Change, ChangeSet};
use crate::workspace::is_older;
use crate::{About, Changes, Workspace};

const HISTORY: &str = "history";

impl Workspace {
    /// Returns what these lanes have published together, as a diff of about `most` bytes at most.
    /// Where someone else changed a file between two of them, each lane's part is shown apart.
    pub fn published_changes(&self, lanes: &[LaneId], most: usize) -> Result<Changes> {
        let mut parts = vec![ChangeSet::new()];
        for lane in lanes {
            for (name, mut change) in self.published_by(lane)? {
                let mut index = parts.iter().rposition(|it| it.contains_key(&name)).unwrap_or(0);
                match parts[index].get(&name) {
                    Some(last) if last.after == change.before => {
                        change.before = last.before.clone()
                    }
                    Some(_) => index += 1,
                    None => {}
                }
                parts.resize_with(parts.len().max(index + 1), ChangeSet::new);
                parts[index].insert(name, change);
            }
        }
        let files = parts[0].keys().cloned().collect();
        let mut all = Changes { files, is_whole: true, ..Changes::default() };
        for part in &mut parts {
            part.retain(|_, change| change.before != change.after);
            let (diff, is_whole) = self.diff(part, most.saturating_sub(all.diff.len()));
            all.diff += &diff;
            all.is_whole &= is_whole;
        }
        Ok(all)
    }

    /// Takes back what these lanes have published, and keeps all later edits. It changes every file
    /// or none, and none if `is_preview`. Returns the changes that this takes.
    pub fn revert(&self, lanes: &[LaneId], is_preview: bool, most: usize) -> Result<Changes> {
        let mut index = self.lock()?;
        let history = lanes.iter().map(|it| self.published_by(it)).collect::<Result<Vec<_>>>()?;
        let names: BTreeSet<_> = history.iter().flat_map(BTreeMap::keys).collect();
        let (root, start) = (self.folder()?, self.scan(&mut index, names.iter().copied())?);
        let (mut now, mut conflicts) = (start.clone(), BTreeSet::new());
        for published in history.iter().rev() {
            let reversed = published.iter().map(|(name, it)| (name.clone(), it.reversed()));
            let rebased = self.objects.rebase_all(&reversed.collect(), &root, &now);
            conflicts.extend(rebased.conflicts.into_keys());
            for (name, change) in rebased.merged {
                now.remove(&name);
                now.extend(change.after.map(|version| (name, version)));
            }
        }
        require!(
            conflicts.is_empty(),
            Conflict,
            "Later edits to {} overlap the change, so nothing was undone. If a later task made them, undo that first. Otherwise edit by hand.",
            some_of(conflicts)
        );
        let change = |name: &String| Change {
            before: start.get(name).cloned(),
            after: now.get(name).cloned(),
        };
        let mut changes: ChangeSet = names.into_iter().map(|it| (it.clone(), change(it))).collect();
        changes.retain(|_, change| change.before != change.after);
        changes.keys().try_for_each(|name| self.refuse_if_protected(name))?;
        let (diff, is_whole) = self.diff(&changes, most);
        let files = changes.keys().cloned().collect();
        if !is_preview {
            self.publish(&Journal { lane: LaneId::default(), changes })?;
        }
        Ok(Changes { files, diff, is_whole, ..Changes::default() })
    }

    pub(crate) fn keep_in_history(&self, lane: &LaneId, changes: &ChangeSet) -> Result<()> {
        self.objects.flush(changes.values().filter_map(|it| it.after.as_ref()))?;
        self.room(HISTORY)?;
        objects::save(&self.history_path(lane), changes)
    }

    pub(crate) fn published_by(&self, lane: &LaneId) -> Result<ChangeSet> {
        objects::load(&self.history_path(lane)).map_err(|error| match error.code {
            Code::NotFound => Code::NotFound.because("That change is too old: it is not kept."),
            _ => error,
        })
    }

    pub(crate) fn hashes_in_history(&self) -> Result<BTreeSet<String>> {
        let mut hashes = BTreeSet::new();
        for path in self.history_files() {
            let changes = objects::load::<ChangeSet>(&path)?.into_values();
            hashes.extend(changes.flat_map(|it| [it.before, it.after]).flatten().map(|it| it.hash));
        }
        Ok(hashes)
    }

    pub(crate) fn remove_old_history(&self, age: Duration) -> Result<()> {
        let is_old = |path: &PathBuf| {
            fs::metadata(path).and_then(|it| it.modified()).is_ok_and(|at| is_older(at, age))
        };
        self.history_files().filter(is_old).try_for_each(|it| fs::remove_file(&it).about(&it))
    }

    fn history_files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(self.home.join(HISTORY)).into_iter().flatten().flatten();
        entries.map(|it| it.path()).filter(|it| it.extension().is_some_and(|end| end == "json"))
    }

    fn history_path(&self, lane: &LaneId) -> PathBuf {
        self.home.join(HISTORY).join(format!("{lane}.json"))
    }
}
