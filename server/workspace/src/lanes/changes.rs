//! What has changed in a lane since it began.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Base, Lane};
use crate::objects::{self, Change, ChangeSet, Stamp, Version};
use crate::text::{self, OUTPUT_BYTES};
use crate::{Result, Workspace};

/// The system's own figure for its start drifts by a little.
const BOOT_DRIFT_SECONDS: u64 = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    /// It is another after any change that a commit would publish, and in any other lane.
    pub revision: String,
    pub files: Vec<String>,
    pub diff: String,
    /// Whether `diff` is all of it.
    pub is_whole: bool,
}

impl Workspace {
    /// `most` bounds the diff, in bytes.
    pub fn changes(&self, id: &str, most: usize) -> Result<Changes> {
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

    /// Undoes what commands have written where the lane may not write, and gives those names.
    pub fn undo_strays(&self, id: &str) -> Result<Vec<String>> {
        let lane = self.lane(id)?;
        let _busy = lane.busy.lock();
        let strays = self.strays(&lane, self.change_set(&lane, &lane.base()?)?);
        self.undo(&lane, &strays)?;
        Ok(strays.into_keys().collect())
    }

    pub(super) fn strays(&self, lane: &Lane, mut changes: ChangeSet) -> ChangeSet {
        let claims = lane.info().claims;
        let links_out = |name: &str, version: &Version| {
            version.mode.is_none()
                && self.objects.text(version).is_none_or(|target| leads_out(name, &target))
        };
        changes.retain(|name, change| {
            !claims.allow_writing(name)
                || change.after.as_ref().is_some_and(|it| links_out(name, it))
        });
        changes
    }

    /// Without scratch and what is generated.
    pub(super) fn change_set(&self, lane: &Lane, base: &Base) -> Result<ChangeSet> {
        let (folder, record) = (self.lane_folder(lane)?, lane.record.lock().clone());
        let mut names: BTreeSet<_> = folder.walk("", None).collect();
        names.extend(base.keys().chain(&record.written).cloned());
        // A change within the clock's tick of the last copy would leave that stamp as it was.
        let last_tick = base.values().filter_map(|(_, stamp)| Some((*stamp)?.changed)).max();
        let changes = names.into_par_iter().filter_map(|name| {
            let (before, copied) = base.get(&name).cloned().unzip();
            let stamp = folder.metadata(&name).and_then(|it| Stamp::of(&it));
            let is_untouched =
                stamp.is_some_and(|it| copied == Some(stamp) && Some(it.changed) < last_tick);
            if is_untouched
                || self.rules.bar(&name).is_some()
                || record.info.claims.is_scratch(&name)
            {
                return None;
            }
            let after = self.objects.capture(&folder, &name);
            after
                .map(|after| (after != before).then_some((name, Change { before, after })))
                .transpose()
        });
        let mut changes: ChangeSet = changes.collect::<Result<_>>()?;

        // The copy is not flushed, so a power cut can drop or empty its files. That is no edit.
        let booted = sysinfo::System::boot_time();
        if booted.abs_diff(record.booted) > BOOT_DRIFT_SECONDS {
            let is_lost = |name: &String, change: &mut Change| {
                change.before.is_some()
                    && !record.written.contains(name)
                    && change.after.as_ref().is_none_or(|it| it.size == 0)
            };
            let lost: ChangeSet = changes.extract_if(.., is_lost).collect();
            // The kept copy may be as new as the lane's.
            let root = self.folder()?;
            lost.keys().try_for_each(|name| self.objects.capture(&root, name).map(drop))?;
            self.undo(lane, &lost)?;
            lane.update(|record| record.booted = booted)?;
        }
        Ok(changes)
    }

    /// With whether it is whole.
    pub(super) fn diff(&self, changes: &ChangeSet, most: usize) -> (String, bool) {
        let (mut diff, mut is_whole) = (String::new(), true);
        for (done, (name, Change { before, after })) in changes.iter().enumerate() {
            if diff.len() >= most {
                return (
                    format!("{diff}[Also changed: {}]\n", text::some_of(changes.keys().skip(done))),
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
            diff += &text::clip(&part, room);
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

pub(super) fn revision(id: &str, changes: &ChangeSet) -> String {
    objects::digest(serde_json::json!([id, changes]).to_string())[..16].into()
}

/// Going up after going down could pass through another link, so that counts too.
fn leads_out(link: &str, target: &str) -> bool {
    let parts: Vec<_> =
        Path::new(target).components().filter(|it| *it != Component::CurDir).collect();
    let ups = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    ups > link.matches('/').count()
        || !parts[ups..].iter().all(|part| matches!(part, Component::Normal(_)))
}
