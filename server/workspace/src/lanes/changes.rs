//! Finds what has changed in a lane since it started.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_core::{LaneId, Result};

use super::{Base, Lane};
use crate::Workspace;
use crate::objects::{self, Change, ChangeSet, Stamp, Version};
use crate::rules::BlockReason;
use crate::text::{self, OUTPUT_BYTES};

/// The tolerance for comparing boot times, because the time that the system reports drifts a
/// little.
const BOOT_DRIFT_SECONDS: u64 = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    /// A hash of the lane's id and its publishable changes.
    pub revision: String,
    pub files: Vec<String>,
    pub diff: String,
    /// Whether `diff` is complete, with nothing truncated.
    pub is_whole: bool,
}

impl Workspace {
    /// Returns the lane's publishable changes, with the diff truncated to about `most` bytes.
    pub fn changes(&self, id: &LaneId, most: usize) -> Result<Changes> {
        let lane = self.lane(id)?;
        let _busy = lane.busy.lock();
        let changes = self.change_set(&lane, &lane.base()?)?;
        let (diff, is_whole) = self.diff(&changes, most);
        Ok(Changes {
            revision: revision(id, &changes),
            files: changes.into_keys().collect(),
            diff,
            is_whole,
        })
    }

    /// Undoes the changes that commands made where the lane may not write, and returns the names of
    /// those files.
    pub fn undo_out_of_scope(&self, id: &LaneId) -> Result<Vec<String>> {
        let lane = self.lane(id)?;
        let _busy = lane.busy.lock();
        let base = lane.base()?;
        let changes = self.change_set(&lane, &base)?;
        let out_of_scope = self.out_of_scope(&lane, &base, changes.clone())?;
        self.undo(&lane, &out_of_scope)?;
        // Record deleted and emptied files, so that they are not mistaken for power-cut damage.
        let is_emptied = |(name, change): &(String, Change)| {
            change.after.as_ref().is_none_or(|it| it.size == 0) && !out_of_scope.contains_key(name)
        };
        let emptied: Vec<_> =
            changes.into_iter().filter(is_emptied).map(|(name, _)| name).collect();
        if !emptied.is_empty() {
            lane.update(|record| record.written.extend(emptied))?;
        }
        Ok(out_of_scope.into_keys().collect())
    }

    /// Returns the new files that a commit would not publish because they are ignored or blocked.
    pub(crate) fn unpublished(&self, id: &LaneId) -> Result<Vec<String>> {
        let lane = self.lane(id)?;
        let base = lane.base()?;
        self.left_behind(&lane, &base, &self.change_set(&lane, &base)?)
    }

    fn left_behind(&self, lane: &Lane, base: &Base, changes: &ChangeSet) -> Result<Vec<String>> {
        let (folder, record) = (self.lane_folder(lane)?, lane.record.lock().clone());
        let root = self.folder()?;
        let is_owners = |name: &str| record.has_borrowed(name) && root.metadata(name).is_some();
        let mut names: Vec<_> = folder.walk_all("", Some(BlockReason::Credential)).collect();
        names.retain(|name| {
            !base.contains_key(name)
                && !changes.contains_key(name)
                && !record.info.claims.is_scratch(name)
                && !is_owners(name)
                && folder.metadata(name).is_some_and(|it| it.is_file())
        });
        Ok(names)
    }

    /// Returns the files that a command has moved to a path that is ignored, blocked or outside the
    /// claims. Publishing such a move would only delete the file.
    fn moved_out(&self, lane: &Lane, base: &Base, changes: &ChangeSet) -> Result<BTreeSet<String>> {
        let claims = lane.info().claims;
        let written = lane.record.lock().written.clone();
        let hashes = |is_allowed: bool| {
            let those = changes.iter().filter(|(name, _)| claims.allow_writing(name) == is_allowed);
            BTreeSet::from_iter(those.filter_map(|(_, it)| Some(it.after.as_ref()?.hash.clone())))
        };
        let kept = hashes(true);
        let gone: Vec<_> = changes
            .iter()
            .filter(|(name, change)| change.after.is_none() && !written.contains(*name))
            .filter_map(|(name, change)| Some((name, change.before.as_ref()?)))
            .filter(|(_, version)| version.size > 0 && !kept.contains(&version.hash))
            .collect();
        if gone.is_empty() {
            return Ok(BTreeSet::new());
        }
        let (folder, sizes) =
            (self.lane_folder(lane)?, BTreeSet::from_iter(gone.iter().map(|it| it.1.size)));
        let mut suspects = self.left_behind(lane, base, changes)?;
        suspects.retain(|name| folder.metadata(name).is_some_and(|it| sizes.contains(&it.len())));
        let found: BTreeSet<_> = suspects
            .iter()
            .filter_map(|name| Some(self.objects.capture(&folder, name).ok()??.hash))
            .chain(hashes(false))
            .collect();
        Ok(gone
            .into_iter()
            .filter(|(_, version)| found.contains(&version.hash))
            .map(|it| it.0.clone())
            .collect())
    }

    pub(super) fn out_of_scope(
        &self,
        lane: &Lane,
        base: &Base,
        mut changes: ChangeSet,
    ) -> Result<ChangeSet> {
        let (claims, moved_out) = (lane.info().claims, self.moved_out(lane, base, &changes)?);
        let links_out = |name: &str, version: &Version| {
            version.mode.is_none()
                && self.objects.text(version).is_none_or(|target| leads_out(name, &target))
        };
        changes.retain(|name, change| {
            !claims.allow_writing(name)
                || moved_out.contains(name)
                || change.after.as_ref().is_some_and(|it| links_out(name, it))
        });
        Ok(changes)
    }

    /// Returns the lane's changes against `base`, without scratch, generated or other blocked
    /// files.
    pub(super) fn change_set(&self, lane: &Lane, base: &Base) -> Result<ChangeSet> {
        let (folder, record) = (self.lane_folder(lane)?, lane.record.lock().clone());
        let listed: BTreeSet<_> = folder.walk("", None).collect();
        let mut names = listed.clone();
        names.extend(base.keys().chain(&record.written).cloned());
        names.retain(|name| {
            !record.has_borrowed(name) || base.contains_key(name) || record.written.contains(name)
        });
        // A file changed in the same clock tick as the last copy may keep its stamp, so stamps from
        // that tick are not trusted.
        let last_tick = base.values().filter_map(|(_, stamp)| Some((*stamp)?.changed)).max();
        let changes = names.into_par_iter().filter_map(|name| {
            let (before, copied) = base.get(&name).cloned().unzip();
            let stamp = folder.metadata(&name).and_then(|it| Stamp::of(&it));
            let is_respelled =
                stamp.is_some() && !listed.contains(&name) && folder.spelling(&name) != name;
            let is_untouched = !is_respelled
                && stamp.is_some_and(|it| copied == Some(stamp) && Some(it.changed) < last_tick);
            if is_untouched
                || folder.rules.block_reason(&name).is_some()
                || record.info.claims.is_scratch(&name)
            {
                return None;
            }
            let after = if is_respelled { Ok(None) } else { self.objects.capture(&folder, &name) };
            after
                .map(|after| (after != before).then_some((name, Change { before, after })))
                .transpose()
        });
        let mut changes: ChangeSet = changes.collect::<Result<_>>()?;

        // The lane's copy is never synced, so a power cut can lose or empty its files. That must
        // not count as an edit.
        let booted = sysinfo::System::boot_time();
        if booted.abs_diff(record.booted) > BOOT_DRIFT_SECONDS {
            let is_lost = |name: &String, change: &mut Change| {
                change.before.is_some()
                    && !record.written.contains(name)
                    && change.after.as_ref().is_none_or(|it| it.size == 0)
            };
            let lost: ChangeSet = changes.extract_if(.., is_lost).collect();
            // The stored object may be as recent as the lane's copy, and so lost too.
            let root = self.folder()?;
            lost.keys().try_for_each(|name| self.objects.capture(&root, name).map(drop))?;
            self.undo(lane, &lost)?;
            lane.update(|record| record.booted = booted)?;
        }
        Ok(changes)
    }

    /// Returns a diff of `changes` truncated to about `most` bytes, and whether it is complete.
    pub(crate) fn diff(&self, changes: &ChangeSet, most: usize) -> (String, bool) {
        let (mut diff, mut is_whole) = (String::new(), true);
        for (done, (name, Change { before, after })) in changes.iter().enumerate() {
            if diff.len() >= most {
                return (
                    format!(
                        "{diff}[Also changed: {}]\n",
                        solweb_core::text::some_of(changes.keys().skip(done))
                    ),
                    false,
                );
            }
            let [old, new] =
                [before, after].map(|version| version.as_ref().map(|it| self.objects.text(it)));
            let mut part = match (&old, &new) {
                (Some(None), _) | (_, Some(None)) => {
                    format!("{name} is binary or large, and has changed.\n")
                }
                _ => text::diff(name, old.flatten().as_deref(), new.flatten().as_deref()),
            };
            match (before.as_ref().map(|it| it.mode), after.as_ref().map(|it| it.mode)) {
                (_, Some(None)) => part += &format!("{name} is a symbolic link.\n"),
                (Some(Some(old)), Some(Some(new))) if old != new => {
                    part += &format!("The mode of {name} was {old:o}, and is {new:o}.\n")
                }
                _ => {}
            }
            let room = (most - diff.len()).max(OUTPUT_BYTES / 30);
            is_whole &= part.len() <= room;
            diff += &solweb_core::text::clip(&part, room);
        }
        (diff, is_whole)
    }

    fn undo(&self, lane: &Lane, changes: &ChangeSet) -> Result<()> {
        let folder = self.lane_folder(lane)?;
        objects::in_order(changes).rev().try_for_each(|(name, change)| {
            self.objects.install(&folder, name, change.before.as_ref())
        })
    }
}

pub(super) fn revision(id: &LaneId, changes: &ChangeSet) -> String {
    solweb_core::text::digest(serde_json::json!([id, changes]).to_string())[..16].into()
}

/// Returns whether a symbolic link's target may be outside the tree. A `..` after a normal
/// component counts too, because that component could be another link.
fn leads_out(link: &str, target: &str) -> bool {
    let parts: Vec<_> =
        Path::new(target).components().filter(|it| *it != Component::CurDir).collect();
    let ups = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    ups > link.matches('/').count()
        || !parts[ups..].iter().all(|part| matches!(part, Component::Normal(_)))
}
