//! A content-addressed store of file versions. Lanes are copied from it, and commits are rolled
//! back from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use solweb_core::{Code, Result};

use crate::About;
use crate::folder::{self, Folder};

/// Files larger than this are not diffed or merged.
const MAX_TEXT_BYTES: u64 = 2 << 20;
/// Files larger than this are copied by the operating system, which may share their blocks.
const MAX_BUFFERED_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct Version {
    pub hash: String,
    pub size: u64,
    /// The permission bits, or `None` for a symbolic link, whose content is its target.
    pub mode: Option<u32>,
}

/// A file's change time and size. The file is assumed unchanged while its stamp is unchanged.
#[derive(Clone, Copy, PartialEq, Serialize, serde::Deserialize)]
pub struct Stamp {
    /// The time of the last change, in nanoseconds since the Unix epoch.
    pub changed: u64,
    pub size: u64,
}

/// A file's versions before and after a change. `None` means that the file does not exist.
#[derive(Clone, Debug, Serialize, serde::Deserialize)]
pub struct Change {
    pub before: Option<Version>,
    pub after: Option<Version>,
}

pub type ChangeSet = BTreeMap<String, Change>;

pub struct Objects(pub PathBuf);

impl Stamp {
    /// Returns the stamp of a file or symbolic link, and `None` for anything else.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        // Unlike the modification time, ctime cannot be set back.
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            metadata.ctime() as u64 * 1_000_000_000 + metadata.ctime_nsec() as u64
        };
        #[cfg(not(unix))]
        let changed = metadata.modified().map_or(0, nanoseconds);
        (metadata.is_file() || metadata.is_symlink())
            .then_some(Self { changed, size: metadata.len() })
    }
}

impl Change {
    pub fn reversed(&self) -> Self {
        Self { before: self.after.clone(), after: self.before.clone() }
    }
}

impl Objects {
    /// Stores the current content of `name` and returns its version, or `None` if there is no such
    /// file.
    pub fn capture(&self, folder: &Folder, name: &str) -> Result<Option<Version>> {
        let metadata = folder.metadata(name).filter(|it| Stamp::of(it).is_some());
        let Some(metadata) = metadata.filter(|_| folder.false_parent(name).is_none()) else {
            return Ok(None);
        };
        let mode = metadata.is_file().then(|| folder::mode(&metadata));
        let content = || -> Result<Box<dyn Read>> {
            Ok(match mode {
                Some(_) => Box::new(folder.reader(name)?),
                None => Box::new(io::Cursor::new(folder.link_target(name)?)),
            })
        };
        let captured = content().and_then(|first| {
            let version = copy(first, io::sink(), mode).about(name)?;
            if self.has(&version) { Ok(version) } else { self.add(content()?, mode) }
        });
        match captured {
            Err(error) if error.code == Code::NotFound => Ok(None),
            captured => captured.map(Some),
        }
    }

    pub fn add(&self, content: impl Read, mode: Option<u32>) -> Result<Version> {
        let add = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            let version = copy(content, &mut draft, mode)?;
            draft.persist(self.0.join(&version.hash))?;
            Ok(version)
        };
        add().map_err(|error: io::Error| {
            Code::FileSystem.because(format!("{}: {error}.", self.0.display()))
        })
    }

    pub fn keep_only(&self, hashes: &BTreeSet<String>) -> Result<()> {
        let all = fs::read_dir(&self.0).about(&self.0)?.flatten();
        all.filter(|it| !hashes.contains(&*it.file_name().to_string_lossy()))
            .try_for_each(|it| fs::remove_file(it.path()).about(it.path()))
    }

    /// Returns whether the version is stored in full. A power cut can truncate a new object.
    pub fn has(&self, version: &Version) -> bool {
        fs::metadata(self.0.join(&version.hash)).is_ok_and(|it| it.len() == version.size)
    }

    pub fn reader(&self, version: &Version) -> Result<File> {
        require!(
            self.has(version),
            FileSystem,
            "A kept copy is missing from {}.",
            self.0.display()
        );
        File::open(self.0.join(&version.hash)).about(&self.0)
    }

    /// Copies a version to a new file and returns its stamp. Filling a lane calls this thousands of
    /// times, so it makes as few system calls as it can.
    pub fn copy_into(
        &self,
        folder: &Folder,
        name: &str,
        version: &Version,
    ) -> io::Result<Option<Stamp>> {
        let mut kept = File::open(self.0.join(&version.hash))?;
        let created = if version.size <= MAX_BUFFERED_BYTES {
            let mut bytes = vec![0; version.size as usize];
            kept.read_exact(&mut bytes)?;
            folder.create(name, version.into(), &bytes[..])?
        } else {
            folder.create(name, version.into(), kept)?
        };
        Ok(created
            .map(|(_, metadata)| metadata)
            .or_else(|| folder.metadata(name))
            .as_ref()
            .and_then(Stamp::of))
    }

    pub fn flush<'a>(&self, versions: impl Iterator<Item = &'a Version>) -> Result<()> {
        for version in versions {
            File::options()
                .write(true)
                .open(self.0.join(&version.hash))
                .and_then(|it| it.sync_all())
                .about(&self.0)?;
        }
        flush_folder(&self.0);
        Ok(())
    }

    /// Returns a version's content as text, or `None` if it is binary or too large.
    pub fn text(&self, version: &Version) -> Option<String> {
        let reader = self.reader(version).ok().filter(|_| version.size <= MAX_TEXT_BYTES)?;
        io::read_to_string(reader).ok().filter(|text| !text.contains('\0'))
    }

    /// Applies changes to a folder that nobody else writes in.
    pub fn install_all(&self, folder: &Folder, changes: &ChangeSet) -> Result<()> {
        in_order(changes).try_for_each(|(name, it)| self.install(folder, name, it.after.as_ref()))
    }

    /// Replaces `name` with `version`, or removes it if `version` is `None`.
    pub fn install(&self, folder: &Folder, name: &str, version: Option<&Version>) -> Result<()> {
        match version {
            Some(version) => folder.replace(name, version.into(), self.reader(version)?),
            None => folder.remove(name),
        }
    }
}

/// Yields removals first and then the other changes, so that a file and a folder can replace each
/// other.
pub fn in_order(changes: &ChangeSet) -> impl DoubleEndedIterator<Item = (&String, &Change)> {
    let with =
        |remains| changes.iter().filter(move |(_, change)| change.after.is_some() == remains);
    with(false).chain(with(true))
}

pub fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

/// Writes `value` as JSON, atomically and durably.
pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let save = || solweb_system::atomic::write(path, &serde_json::to_vec(value)?);
    save().about(path).inspect(|()| flush_folder(folder))
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).about(path)
}

fn flush_folder(path: &Path) {
    // Not every system can flush a folder.
    let _ = File::open(path).and_then(|it| it.sync_all());
}

fn copy(mut from: impl Read, mut to: impl Write, mode: Option<u32>) -> io::Result<Version> {
    let (mut hash, mut size, mut buffer) = (Sha256::new(), 0, [0; 32 << 10]);
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(Version { hash: hex::encode(hash.finalize()), size, mode });
        }
        hash.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        size += count as u64;
    }
}
