//! Opens and scans workspaces, and manages the data that solweb keeps for each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use rayon::prelude::*;
use solweb_core::{Error, LaneId, Result};

use crate::commands::Running;
use crate::folder::Folder;
use crate::lanes::Lane;
use crate::objects::{self, Objects, Stamp, Version};
use crate::rules::{BlockReason, Rules};
use crate::{About, ProjectSettings, Settings, git, roots};

pub const MAX_FILES: usize = 200_000;
const MAX_BYTES: u64 = 4 << 30;
/// The stamp of a file younger than this is not trusted, because the file might change again within
/// one tick of the file system's clock.
const MIN_SETTLED_AGE: Duration = Duration::from_secs(2);
const KEEP_COPIES: Duration = Duration::from_secs(3600);
const CLOSE_POLL_INTERVAL: Duration = Duration::from_millis(50);
const ROOT: &str = "root.json";

pub struct Workspaces {
    settings: Arc<Settings>,
    open: Mutex<BTreeMap<PathBuf, Arc<Workspace>>>,
}

pub struct Workspace {
    /// The project's folder, with all symbolic links resolved.
    pub root: PathBuf,
    /// The workspace's own folder inside the data folder.
    pub(crate) home: PathBuf,
    pub(crate) settings: Arc<Settings>,
    rules: Mutex<Arc<Rules>>,
    pub(crate) objects: Objects,
    pub(crate) lanes: Mutex<BTreeMap<LaneId, Arc<Lane>>>,
    /// The checks that have been started, each with the lane whose changes it is for.
    pub(crate) checks: Mutex<Vec<(LaneId, Weak<Running>)>>,
    /// This lock is held while the root is copied or changed. Take it after a lane's lock.
    pub(crate) index: Mutex<Index>,
}

/// The results of the last scan, which let the next scan read only the files that have changed.
#[derive(Default)]
pub struct Index {
    settled: BTreeMap<String, (Stamp, Version)>,
    used: Option<SystemTime>,
}

impl Settings {
    pub(crate) fn of_project(&self, root: &Path) -> Result<ProjectSettings> {
        self.project.as_ref().map_or_else(|| Ok(ProjectSettings::default()), |read| read(root))
    }
}

impl Workspaces {
    pub fn new(settings: Settings) -> Result<Self> {
        Rules::new(&settings.of_project(Path::new(""))?.unblock)?;
        let data = dunce::canonicalize(&settings.data).about(&settings.data)?;
        Ok(Self { settings: Arc::new(Settings { data, ..settings }), open: Mutex::default() })
    }

    pub fn get(&self, path: &Path) -> Result<Arc<Workspace>> {
        require!(
            path.is_absolute(),
            InvalidRequest,
            "The workspace must be an absolute path, not {path:?}."
        );
        let (root, data) = (dunce::canonicalize(path).about(path)?, &self.settings.data);
        require!(root.is_dir(), InvalidRequest, "{} is not a folder.", root.display());
        require!(
            !roots::holds_home(&root) && !data.starts_with(&root) && !root.starts_with(data),
            Refused,
            "{} overlaps your home folder or solweb's data. Choose a project's own folder.",
            root.display()
        );
        self.admit(path)?;
        self.load(root)
    }

    /// Fails if `path` is in a private folder that the owner has not named.
    pub fn admit(&self, path: &Path) -> Result<()> {
        roots::admit(&self.settings, path)
    }

    fn load(&self, root: PathBuf) -> Result<Arc<Workspace>> {
        let rules = Rules::new(&self.settings.of_project(&root)?.unblock)?.for_project(&root)?;
        let mut open = self.open.lock();
        if !open.contains_key(&root) {
            let home = (self.settings.data)
                .join("workspaces")
                .join(&solweb_core::text::digest(root.as_os_str().as_encoded_bytes())[..16]);
            let workspace = Workspace {
                objects: Objects(home.join("objects")),
                lanes: Mutex::new(Lane::load_all(&home.join("lanes"))?),
                root: root.clone(),
                home,
                settings: self.settings.clone(),
                rules: Mutex::default(),
                checks: Mutex::default(),
                index: Mutex::default(),
            };
            open.insert(root.clone(), Arc::new(workspace));
        }
        *open[&root].rules.lock() = rules.into();
        Ok(open[&root].clone())
    }

    /// Stops every check, waits until no project holds a change that is only being tried or is half
    /// published, and lets none begin. Call it just before the process exits.
    pub fn close(&self) {
        for workspace in self.open.lock().values() {
            let index = std::iter::repeat_with(|| {
                workspace.stop_checks(None);
                workspace.index.try_lock_for(CLOSE_POLL_INTERVAL)
            });
            std::mem::forget(index.flatten().next());
        }
    }

    /// Rolls back interrupted commits, and removes lanes that have been unused for `age` and have
    /// no unpublished work. Returns the errors that occurred.
    pub fn tidy(&self, age: Duration) -> Vec<Error> {
        let homes =
            fs::read_dir(self.settings.data.join("workspaces")).into_iter().flatten().flatten();
        let tidy = |home: PathBuf| {
            let root: PathBuf = objects::load(&home.join(ROOT))?;
            // Leave a missing project's data alone: it may be on an unplugged drive.
            if root.exists() { self.load(root)?.tidy(age) } else { Ok(()) }
        };
        homes.filter_map(|home| tidy(home.path()).err()).collect()
    }
}

impl Workspace {
    /// Fails if the workspace is closed because an interrupted commit cannot be rolled back.
    pub fn check_open(&self) -> Result<()> {
        if self.has_journal() { self.lock().map(drop) } else { Ok(()) }
    }

    pub(crate) fn lock(&self) -> Result<MutexGuard<'_, Index>> {
        let index = self.index.lock();
        self.roll_back(false).map(|_| index)
    }

    pub(crate) fn folder(&self) -> Result<Folder> {
        Folder::open(&self.root, self.rules())
    }

    pub(crate) fn rules(&self) -> Arc<Rules> {
        self.rules.lock().clone()
    }

    /// Returns the path of a subfolder of `home`, creating it if necessary.
    pub(crate) fn room(&self, name: &str) -> Result<PathBuf> {
        let path = self.home.join(name);
        fs::create_dir_all(&path).about(&path)?;
        if !self.home.join(ROOT).exists() {
            objects::save(&self.home.join(ROOT), &self.root)?;
        }
        Ok(path)
    }

    /// Stores and returns the current version of every file that a lane gets, and of the `extra`
    /// files even if they are ignored.
    pub(crate) fn scan<'a>(
        &self,
        index: &mut Index,
        extra: impl Iterator<Item = &'a String>,
    ) -> Result<BTreeMap<String, Version>> {
        self.room("objects")?;
        let (folder, now) = (self.folder()?, SystemTime::now());
        let (mut names, tracked): (BTreeSet<_>, _) = rayon::join(
            || folder.walk("", Some(BlockReason::Generated)).take(MAX_FILES + 1).collect(),
            || git::tracked_files(&self.root, "."),
        );
        // A tracked file is no secret of this machine's, so commands see it whatever its name.
        let unlisted = tracked?.into_iter().chain(extra.cloned()).filter(|it| !names.contains(it));
        let unlisted: Vec<_> = unlisted.map(|name| folder.spelling(&name)).collect();
        names.extend(unlisted);
        let found: Vec<_> = names
            .into_par_iter()
            .filter_map(|name| Some((folder.metadata(&name)?, name)))
            .collect();
        require!(
            found.len() <= MAX_FILES
                && found.iter().map(|(metadata, _)| metadata.len()).sum::<u64>() <= MAX_BYTES,
            Refused,
            "The workspace has over {MAX_FILES} files or {} GiB, which is too much to copy. Name what is generated in .gitignore.",
            MAX_BYTES >> 30
        );
        let versions = found.into_par_iter().filter_map(|(metadata, name)| {
            let stamp = Stamp::of(&metadata)?;
            let version = match index.settled.get(&name) {
                Some((known, version)) if *known == stamp => Ok(version.clone()),
                _ => self.objects.capture(&folder, &name).transpose()?,
            };
            Some(version.map(|version| (name, (stamp, version))))
        });
        let mut scanned: BTreeMap<_, _> = versions.collect::<Result<_>>()?;
        let all =
            scanned.iter().map(|(name, (_, version))| (name.clone(), version.clone())).collect();
        scanned.retain(|_, (stamp, _)| stamp.changed < objects::nanoseconds(now - MIN_SETTLED_AGE));
        *index = Index { settled: scanned, used: Some(now) };
        Ok(all)
    }

    fn tidy(&self, age: Duration) -> Result<()> {
        self.check_open()?;
        self.remove_unused_lanes(age)?;
        self.remove_old_snapshots(age)?;
        self.remove_old_history(age)?;
        let mut index = self.lock()?;
        let is_idle = index.used.is_none_or(|at| is_older(at, KEEP_COPIES));
        if is_idle && self.objects.0.exists() {
            *index = Index::default();
            self.objects.keep_only(&(&self.hashes_in_use()? | &self.hashes_in_history()?))?;
        }
        Ok(())
    }
}

pub fn is_older(time: SystemTime, age: Duration) -> bool {
    time.elapsed().is_ok_and(|elapsed| elapsed >= age)
}
