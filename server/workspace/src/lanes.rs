//! Lanes are private copies of a workspace. This module creates them and enforces their claims.

mod changes;
mod checking;
mod ignored;
mod landing;
mod publishing;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_core::{Code, Error, Key, LaneId, Result};

pub use self::changes::Changes;
pub use self::checking::CheckResult;
pub use self::ignored::{Mount, is_installed, is_vendored};
pub use self::landing::Landing;
pub use self::publishing::Fork;
use crate::commands::Running;
use crate::folder::{Folder, parents};
use crate::objects::{self, ChangeSet, Stamp, Version};
use crate::rules::path_glob;
use crate::workspace::{Index, is_older};
use crate::{About, Workspace};

/// The folder that is scratch space in every lane.
pub const SCRATCH: &str = ".scratch";
const MAX_CLAIMS: usize = 3000;
const MAX_OPEN_LANES: usize = 200;
const RECORD: &str = "lane.json";
const BASE: &str = "base.json";
/// The folder in a lane's home that holds the work folders of its overlays.
pub const OVERLAYS: &str = "overlays";

/// The paths or named resources that a lane reads and writes. A path covers everything below it. A
/// lane with no claims may write anywhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claims {
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Paths that the lane may write, but that are never published.
    pub scratch: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum LaneState {
    #[default]
    Open,
    Forked,
    Committed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct LaneInfo {
    pub id: LaneId,
    pub state: LaneState,
    /// The lane's copy of the workspace, which exists until the lane is committed.
    pub path: PathBuf,
    pub claims: Claims,
    /// Whether the lane's claims block other lanes and direct writes.
    pub holds: bool,
    pub forked_from: Option<LaneId>,
    /// The files that the lane's commit changed.
    pub published: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub info: LaneInfo,
    pub seen: Seen,
    /// The files that a tool wrote. They are published even if `.gitignore` matches them.
    pub written: BTreeSet<String>,
    /// Whether a fork has all of this lane's changes, so that removing the lane loses nothing.
    #[serde(default)]
    is_carried_over: bool,
    /// The workspace's ignored files and folders that the lane has been given, or `None` until it
    /// first needs them.
    #[serde(default)]
    borrowed: Option<ignored::Borrowed>,
    /// Whether the lane is only a trial, which does not outlive the host.
    #[serde(default)]
    is_temporary: bool,
    /// The system's boot time when this lane was last examined.
    booted: u64,
}

/// What a lane has read, which is what its work depends on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen {
    /// The files that were read and the folders that were searched.
    pub contents: BTreeSet<String>,
    /// The folders that were listed, each with the depth of the listing.
    pub listings: BTreeSet<(String, usize)>,
}

/// Each file's version when the lane started, with the stamp of the lane's copy.
pub type Base = BTreeMap<String, (Version, Option<Stamp>)>;

pub struct Lane {
    pub home: PathBuf,
    pub record: Mutex<Record>,
    /// This lock is held while the lane's files are read or changed.
    pub busy: Mutex<()>,
    pub commands: Mutex<Vec<Arc<Running>>>,
}

impl Claims {
    pub(crate) fn allow_writing(&self, name: &str) -> bool {
        self.is_empty() || names_it(&self.writes, name) || self.is_scratch(name)
    }

    pub(crate) fn is_scratch(&self, name: &str) -> bool {
        names_it(&self.scratch, name) || covers(&[SCRATCH], name)
    }

    fn protects(&self, name: &str) -> bool {
        covers(&self.reads, name) || covers(&self.writes, name)
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn relative_to(mut self, root: &Path) -> Self {
        for claim in [&mut self.reads, &mut self.writes, &mut self.scratch].into_iter().flatten() {
            if let Ok(inside) = Path::new(claim).strip_prefix(root) {
                *claim = Path::new(".").join(inside).to_string_lossy().into();
            }
        }
        self
    }

    /// Returns one of these claims that conflicts with `other`, if there is one.
    fn clash(&self, other: &Self) -> Option<String> {
        let overlap = |mine: &[String], theirs: &[String]| {
            let theirs: Vec<_> = theirs.iter().map(|name| Key::new(name)).collect();
            mine.iter()
                .map(|name| (name, Key::new(name)))
                .find(|(_, key)| theirs.iter().any(|it| it.overlaps(key)))
                .map(|it| it.0.clone())
        };
        overlap(&self.writes, &other.writes)
            .or_else(|| overlap(&self.writes, &other.reads))
            .or_else(|| overlap(&self.reads, &other.writes))
    }
}

impl LaneInfo {
    fn is_holding(&self) -> bool {
        self.holds && self.state == LaneState::Open
    }
}

impl Lane {
    pub fn load_all(folder: &Path) -> Result<BTreeMap<LaneId, Arc<Self>>> {
        let mut lanes = BTreeMap::new();
        for home in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            match objects::load::<Record>(&home.join(RECORD)) {
                // The lane's creation or removal was interrupted.
                Err(error) if error.code == Code::NotFound => remove_leftover(&home),
                Ok(record) if record.is_temporary => remove_leftover(&home),
                record => {
                    let lane = Self::new(home, record?);
                    lanes.insert(lane.info().id, lane);
                }
            }
        }
        Ok(lanes)
    }

    fn new(home: PathBuf, mut record: Record) -> Arc<Self> {
        record.info.path = home.join("tree");
        Arc::new(Self {
            home,
            record: Mutex::new(record),
            busy: Mutex::default(),
            commands: Mutex::default(),
        })
    }

    pub fn info(&self) -> LaneInfo {
        self.record.lock().info.clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.lock();
        let mut changed = record.clone();
        change(&mut changed);
        objects::save(&self.home.join(RECORD), &changed).map(|()| *record = changed)
    }

    pub fn base(&self) -> Result<Base> {
        objects::load(&self.home.join(BASE))
    }

    pub fn require_open(&self) -> Result<()> {
        let LaneInfo { id, state, .. } = self.info();
        require!(
            state == LaneState::Open,
            Conflict,
            "Lane {id} has been committed or forked, so it cannot change."
        );
        Ok(())
    }

    pub fn stop_commands(&self) {
        let commands = self.commands.lock().clone();
        commands.iter().for_each(|command| command.stop());
    }
}

/// A file that another lane's claim keeps from being written.
pub struct ProtectedFile {
    pub name: String,
    pub holder: LaneId,
}

impl From<ProtectedFile> for Error {
    fn from(ProtectedFile { name, holder }: ProtectedFile) -> Self {
        Code::Conflict.because(format!(
            "{name} is protected by lane {holder}. Write in that lane, or wait until it has ended."
        ))
    }
}

impl Workspace {
    /// Starts a lane. If `holds` is set, fails when the claims conflict with those of another
    /// holding lane.
    pub fn start_lane(&self, claims: Claims, holds: bool) -> Result<LaneInfo> {
        let count = claims.reads.len() + claims.writes.len() + claims.scratch.len();
        require!(
            count <= MAX_CLAIMS,
            InvalidRequest,
            "A lane may have {MAX_CLAIMS} claims at most."
        );
        let claims = claims.relative_to(&self.root);
        let record =
            Record { info: LaneInfo { claims, holds, ..LaneInfo::default() }, ..Record::default() };
        Ok(self.copy(&mut *self.lock()?, record, &[], |_, _| Ok(()))?.info())
    }

    pub fn lanes(&self) -> Vec<LaneInfo> {
        let lanes = self.lanes.lock();
        lanes.values().filter(|it| !it.record.lock().is_temporary).map(|it| it.info()).collect()
    }

    pub fn lane_info(&self, id: &LaneId) -> Result<LaneInfo> {
        Ok(self.lane(id)?.info())
    }

    /// Returns whether the lane's claims still block other writers.
    pub fn is_holding(&self, id: &LaneId) -> bool {
        self.lane_info(id).is_ok_and(|info| info.is_holding())
    }

    /// Makes the lane hold `claims`, without checking for conflicts. This is for a caller that
    /// keeps its own lanes apart, and whose claims may have been edited.
    pub fn hold(&self, id: &LaneId, claims: Claims) -> Result<()> {
        let (lane, claims) = (self.lane(id)?, claims.relative_to(&self.root));
        match lane.info() {
            info if info.holds && info.claims == claims => Ok(()),
            _ => lane.update(|record| (record.info.holds, record.info.claims) = (true, claims)),
        }
    }

    /// Releases the lane's claims and stops its commands.
    pub fn let_go(&self, id: &LaneId) -> Result<()> {
        let lane = self.lane(id)?;
        lane.stop_commands();
        self.stop_checks(Some(id));
        lane.update(|record| record.info.holds = false)
    }

    pub fn discard_lane(&self, id: &LaneId) -> Result<LaneInfo> {
        let lane = self.lane(id)?;
        lane.stop_commands();
        let _busy = lane.busy.lock();
        self.check_open()?;
        fs::remove_file(lane.home.join(RECORD)).about(&lane.home)?;
        self.lanes.lock().remove(id);
        remove_leftover(&lane.home);
        Ok(lane.info())
    }

    pub(crate) fn lane(&self, id: &LaneId) -> Result<Arc<Lane>> {
        let lane = self.lanes.lock().get(id).cloned();
        lane.ok_or_else(|| {
            Code::NotFound.because(format!("There is no lane {id:?} in this workspace."))
        })
    }

    pub(crate) fn lane_folder(&self, lane: &Lane) -> Result<Folder> {
        let LaneInfo { id, state, path, .. } = lane.info();
        require!(
            state != LaneState::Committed,
            Conflict,
            "Lane {id} has been committed. Start another."
        );
        Folder::open(&path, self.rules())
    }

    pub(crate) fn refuse_if_protected(&self, name: &str) -> Result<()> {
        for lane in self.lanes.lock().values() {
            let Record { info, written, .. } = &*lane.record.lock();
            if info.is_holding() && (info.claims.protects(name) || written.contains(name)) {
                return Err(ProtectedFile { name: name.into(), holder: info.id.clone() }.into());
            }
        }
        Ok(())
    }

    /// Returns a changed file that another holding lane has claimed. A lane may always publish the
    /// files that it holds for writing, so two lanes cannot deadlock.
    fn find_protected(&self, own: &LaneInfo, changes: &ChangeSet) -> Option<ProtectedFile> {
        let is_own = |name: &str| own.holds && names_it(&own.claims.writes, name);
        for other in self.lanes().into_iter().filter(|it| it.is_holding() && it.id != own.id) {
            let is_claimed = |name: &&String| other.claims.protects(name) && !is_own(name);
            if let Some(name) = changes.keys().find(is_claimed) {
                return Some(ProtectedFile { name: name.clone(), holder: other.id });
            }
        }
        None
    }

    /// Returns the hashes of the files that uncommitted lanes started with, which their diffs and
    /// merges need.
    pub(crate) fn hashes_in_use(&self) -> Result<BTreeSet<String>> {
        let lanes: Vec<_> = self.lanes.lock().values().cloned().collect();
        let mut hashes = BTreeSet::new();
        for lane in lanes.iter().filter(|lane| lane.info().state != LaneState::Committed) {
            hashes.extend(lane.base()?.into_values().map(|(version, _)| version.hash));
        }
        Ok(hashes)
    }

    pub(crate) fn remove_unused_lanes(&self, age: Duration) -> Result<()> {
        let lanes: Vec<_> = self.lanes.lock().values().cloned().collect();
        for lane in lanes {
            let LaneInfo { id, holds, state, claims, .. } = lane.info();
            let is_old = fs::metadata(lane.home.join(RECORD))
                .and_then(|it| it.modified())
                .is_ok_and(|at| is_older(at, age));
            let is_reserved = holds && state == LaneState::Open && !claims.is_empty();
            if is_old && !is_reserved && !self.has_unpublished_work(&lane)? {
                self.discard_lane(&id)?;
            }
        }
        Ok(())
    }

    fn has_unpublished_work(&self, lane: &Lane) -> Result<bool> {
        let _busy = lane.busy.lock();
        if lane.info().state == LaneState::Committed || lane.record.lock().is_carried_over {
            return Ok(false);
        }
        Ok(!self.change_set(lane, &lane.base()?)?.is_empty())
    }

    /// Copies the workspace into a new lane. `prepare` runs on the copy before the lane is
    /// recorded.
    fn copy(
        &self,
        index: &mut Index,
        mut record: Record,
        extra: &[&String],
        prepare: impl FnOnce(&Folder, &Base) -> Result<()>,
    ) -> Result<Arc<Lane>> {
        let open: Vec<_> =
            self.lanes().into_iter().filter(|lane| lane.state == LaneState::Open).collect();
        require!(
            record.is_temporary || open.len() < MAX_OPEN_LANES,
            Conflict,
            "{MAX_OPEN_LANES} lanes are open. Commit or discard some; swarm_lane_list names them."
        );
        let rivals = open.iter().filter(|it| {
            record.info.holds && it.holds && Some(&it.id) != record.info.forked_from.as_ref()
        });
        for rival in rivals {
            if let Some(claim) = record.info.claims.clash(&rival.claims) {
                return Err(Code::Conflict
                    .because(format!("Lane {} holds a claim that overlaps {claim}.", rival.id)));
            }
        }
        let versions = self.scan(index, extra.iter().copied())?;
        let random =
            getrandom::u64().map_err(|error| Code::FileSystem.because(error.to_string()))?;
        record.info.id = format!("lane-{:010x}", random >> 24).into();
        record.booted = sysinfo::System::boot_time();
        let lane = Lane::new(self.room("lanes")?.join(&*record.info.id), record);
        let fill = || {
            fs::create_dir_all(lane.info().path).about(&lane.home)?;
            let folder = self.lane_folder(&lane)?;
            let by_parent: BTreeMap<_, _> =
                versions.keys().map(|name| (parents(name).last(), name)).collect();
            by_parent.values().try_for_each(|name| folder.make_parent(name))?;
            let copies = Vec::from_iter(&versions).into_par_iter().map(|(name, version)| {
                let stamp = self.objects.copy_into(&folder, name, version).about(name)?;
                Ok((name.clone(), (version.clone(), stamp)))
            });
            let base: Base = copies.collect::<Result<_>>()?;
            objects::save(&lane.home.join(BASE), &base)?;
            prepare(&folder, &base)?;
            lane.update(|_| {})
        };
        fill().inspect_err(|_| remove_leftover(&lane.home))?;
        self.lanes.lock().insert(lane.info().id, lane.clone());
        Ok(lane)
    }
}

fn covers<T: AsRef<str>>(claims: &[T], name: &str) -> bool {
    let name = Key::new(name);
    claims.iter().any(|claim| Key::new(claim.as_ref()).contains(&name))
}

/// Works like [`covers`], but a wildcard claim covers only what it matches, not its whole folder.
pub fn names_it(claims: &[String], name: &str) -> bool {
    claims.iter().filter(|claim| covers(&[claim], name)).any(|claim| {
        let pattern = claim.trim().replace('\\', "/");
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        let glob = || path_glob(pattern, |glob| _ = glob.case_insensitive(true));
        !claim.contains(['*', '?', '{'])
            || glob().is_ok_and(|glob| parents(name).chain([name]).any(|it| glob.is_match(it)))
    })
}

/// Removes a folder that is no longer needed. If that fails, a later clean-up removes it.
pub fn remove_leftover(folder: &Path) {
    // The kernel leaves a folder with no permissions in each overlay's work folder.
    #[cfg(unix)]
    for overlay in fs::read_dir(folder.join(OVERLAYS)).into_iter().flatten().flatten() {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let _ = fs::set_permissions(overlay.path().join("work"), permissions);
    }
    let _ = fs::remove_dir_all(folder);
}
