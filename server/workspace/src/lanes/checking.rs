//! Runs a check on the tree that the owner would have after publishing.
//!
//! Installed packages often point back at the project by its absolute path. bubblewrap can put a
//! copy at that path. Without it, only the workspace itself gives the owner's result.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use solweb_core::text::some_of;
use solweb_core::{LaneId, Result};

use super::{Landing, Record};
use crate::commands::{CommandEnd, Place, Running};
use crate::folder::Folder;
use crate::journal::{Journal, Step};
use crate::objects::{self, ChangeSet, Version};
use crate::{About, Permit, Sandbox, Workspace};

pub struct CheckResult {
    pub end: CommandEnd,
    pub transcript: String,
    /// Where files were put that someone edited while the check ran in place.
    pub remarks: Vec<String>,
}

impl Workspace {
    /// Runs `command` on the workspace's files with the landing's changes, and keeps nothing of
    /// either. The default landing has no changes. Letting the landing's lane go stops the check.
    pub fn check(
        &self,
        landing: &Landing,
        command: &str,
        permit: &Permit,
        timeout: Duration,
    ) -> Result<CheckResult> {
        let run = |place: Place| {
            let running = Running::start(self, place, command, permit, timeout)?;
            let mut checks = self.checks.lock();
            checks.retain(|(_, check)| check.strong_count() > 0);
            checks.push((landing.lane.clone(), Arc::downgrade(&running)));
            drop(checks);
            let end = running.wait(Duration::MAX).expect("it has ended");
            Ok(CheckResult { end, transcript: running.transcript(), remarks: Vec::new() })
        };
        if Sandbox::found() != Sandbox::Bubblewrap {
            return self.check_in_place(&landing.changes, run);
        }
        let record = Record { is_temporary: true, ..Record::default() };
        let extra: Vec<_> = landing.changes.keys().collect();
        let install = |folder: &Folder, _: &_| self.objects.install_all(folder, &landing.changes);
        let trial = self.copy(&mut *self.lock()?, record, &extra, install)?;
        let result = self.place_of(&trial, permit).and_then(run);
        self.discard_lane(&trial.info().id).and(result)
    }

    /// Stops the checks that run with no lane's changes.
    pub fn stop_project_checks(&self) {
        self.stop_checks(Some(&LaneId::default()));
    }

    /// Stops the checks of one lane's changes, or all checks.
    pub(crate) fn stop_checks(&self, lane: Option<&LaneId>) {
        let checks = self.checks.lock().clone();
        let own = checks.iter().filter(|(id, _)| lane.is_none_or(|lane| lane == id));
        own.filter_map(|(_, check)| check.upgrade()).for_each(|check| check.stop());
    }

    /// Applies the changes under the journal, so that even a crash takes them out again.
    fn check_in_place(
        &self,
        changes: &ChangeSet,
        run: impl FnOnce(Place) -> Result<CheckResult>,
    ) -> Result<CheckResult> {
        let mut index = self.lock()?;
        let mut others = self.scan(&mut index, [].iter())?;
        others.retain(|name, _| !changes.contains_key(name));
        let home = tempfile::tempdir_in(&self.home).about(&self.home)?;
        let journal = Journal { lane: LaneId::default(), changes: changes.clone() };
        let is_applying = |step: &Step| matches!(step, Step::Begin | Step::Apply(..));
        self.take_steps(&journal, journal.steps().filter(is_applying))?;
        let result =
            run(Place { tree: self.root.clone(), home: home.path().into(), mounts: Vec::new() });
        let mut remarks = self.take_out(changes)?;
        self.take_step(&journal, Step::End)?;
        let now = self.scan(&mut index, others.keys())?;
        others.retain(|name, version| now.get(name) != Some(version));
        remarks.extend(self.rescue(&others)?);
        result.map(|it| CheckResult { remarks, ..it })
    }

    /// Saves the earlier versions of files that have changed during a check. A deleted file is put
    /// back. An edited one is not, since the edit may be the owner's.
    fn rescue(&self, earlier: &BTreeMap<String, Version>) -> Result<Vec<String>> {
        let root = self.folder()?;
        let is_deleted = |name: &str| root.metadata(name).is_none() && root.has_plain_parents(name);
        let (deleted, edited): (BTreeMap<_, _>, BTreeMap<_, _>) =
            earlier.iter().partition(|(name, _)| is_deleted(name));
        let mut remarks = Vec::new();
        if !deleted.is_empty() {
            deleted
                .iter()
                .try_for_each(|(name, it)| self.objects.install(&root, name, Some(it)))?;
            remarks.push(format!(
                "Deleted during the check, and put back: {}.",
                some_of(deleted.keys())
            ));
        }
        if !edited.is_empty() {
            let kept = self.displaced_folder()?;
            edited.iter().try_for_each(|(name, it)| self.objects.install(&kept, name, Some(it)))?;
            let (names, path) = (some_of(edited.keys()), kept.path.display());
            remarks.push(format!(
                "Edited during the check: {names}. The earlier versions are in {path}."
            ));
        }
        Ok(remarks)
    }

    /// Makes a new folder for versions of the owner's files. It is never cleaned up.
    fn displaced_folder(&self) -> Result<Folder> {
        let parent = self.room("displaced")?;
        let folder = tempfile::TempDir::with_prefix_in("check-", &parent).about(&parent)?;
        Folder::open(&folder.keep(), self.rules())
    }

    /// Takes changes out of the workspace, and keeps what has been edited meanwhile. Returns a
    /// remark on each file where that could not be done in place.
    fn take_out(&self, changes: &ChangeSet) -> Result<Vec<String>> {
        let (root, mut remarks) = (self.folder()?, Vec::new());
        for (name, change) in objects::in_order(changes).rev() {
            let now = self.objects.capture(&root, name)?;
            let merged = self.objects.rebase(name, &change.reversed(), now.as_ref());
            if let (None, Some(now)) = (&merged, &now) {
                let kept = self.displaced_folder()?;
                self.objects.install(&kept, name, Some(now))?;
                let path = kept.path.join(name).display().to_string();
                remarks.push(format!(
                    "{name} was edited during the check. That version is kept as {path}."
                ));
            }
            let restored = merged.map_or(change.before.clone(), |it| it.after);
            if restored != now {
                self.objects.install(&root, name, restored.as_ref())?;
            }
        }
        Ok(remarks)
    }
}
