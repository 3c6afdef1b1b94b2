//! File access confined to one folder. Names are relative to it and use `/`, and the empty name is
//! the root.

use std::fs::{FileType, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, File, OpenOptions};
use solweb_core::{Code, Error, Result};

use crate::About;
use crate::objects::Version;
use crate::rules::{BlockReason, Rules, is_virtual_environment};

/// The name of the temporary file written beside a file that is being replaced.
const DRAFT: &str = ".solweb-draft";

pub struct Folder {
    pub path: PathBuf,
    pub rules: Arc<Rules>,
    /// Every file is opened through this handle, so that even a symbolic link created later cannot
    /// escape the folder.
    dir: Dir,
}

impl Folder {
    pub fn open(path: &Path, rules: Arc<Rules>) -> Result<Self> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority()).about(path)?;
        Ok(Self { path: path.into(), rules, dir })
    }

    /// Checks that `path` may be read, and returns its name with symbolic links resolved. The file
    /// need not exist.
    pub fn readable(&self, path: &Path) -> Result<String> {
        let name = self.name(path)?;
        match self.dir.canonicalize(Path::new(".").join(&name)) {
            Ok(real) => self.name(&real),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(name),
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    && error.raw_os_error().is_none() =>
            {
                Err(outside(path))
            }
            Err(error) => Err(error).about(&name),
        }
    }

    pub fn writable(&self, path: &Path) -> Result<String> {
        let name = self.name(path)?;
        require!(!name.is_empty(), InvalidRequest, "Give the path of a file.");
        let link = parents(&name).chain([&*name]).find(|part| self.is_link(part));
        match link {
            Some(link) => Err(Code::Refused.because(format!(
                "{link} is a symbolic link, and nothing is written through one."
            ))),
            None => Ok(name),
        }
    }

    /// Returns metadata without following symbolic links.
    pub fn metadata(&self, name: &str) -> Option<Metadata> {
        self.path.join(name).symlink_metadata().ok()
    }

    /// Returns the first ancestor of `name` that exists but is not a folder.
    pub fn false_parent<'a>(&self, name: &'a str) -> Option<&'a str> {
        parents(name).find(|parent| self.metadata(parent).is_some_and(|it| !it.is_dir()))
    }

    /// Returns whether each ancestor of `name` is a real folder, or does not exist yet.
    pub fn has_plain_parents(&self, name: &str) -> bool {
        self.false_parent(name).is_none()
    }

    pub fn is_link(&self, name: &str) -> bool {
        self.metadata(name).is_some_and(|it| it.is_symlink())
    }

    /// Yields the names of all that is directly in a folder.
    pub fn children<'a>(&self, folder: &'a str) -> impl Iterator<Item = String> + use<'a> {
        let entries = std::fs::read_dir(self.path.join(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.map(move |name| if folder.is_empty() { name } else { format!("{folder}/{name}") })
    }

    /// Returns `name` as its folders list it. On macOS and Windows, `readme.md` opens `README.md`.
    pub fn spelling(&self, name: &str) -> String {
        name.split('/').fold(String::new(), |parent, part| {
            let within = |part: &str| format!("{parent}/{part}").trim_start_matches('/').to_owned();
            let [given, lower, upper] =
                [part, &part.to_lowercase(), &part.to_uppercase()].map(within);
            let ignores_case =
                lower != upper && [&lower, &upper].iter().all(|it| self.metadata(it).is_some());
            if !ignores_case || self.children(&parent).any(|it| it == given) {
                return given;
            }
            let wanted = given.to_lowercase();
            self.children(&parent).find(|it| it.to_lowercase() == wanted).unwrap_or(given)
        })
    }

    pub fn reader(&self, name: &str) -> Result<File> {
        // Opening a named pipe would block forever.
        let is_file = self.dir.metadata(Path::new(".").join(name)).about(name)?.is_file();
        require!(is_file, InvalidRequest, "{name:?} is not a file. `tree` lists a folder.");
        self.dir.open(name).about(name)
    }

    pub fn bytes(&self, name: &str, most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader(name)?.take(most as u64 + 1).read_to_end(&mut bytes).about(name)?;
        require!(
            bytes.len() <= most,
            Refused,
            "{name} has over {most} bytes, which is too large for this tool."
        );
        Ok(bytes)
    }

    pub fn text(&self, name: &str, most: usize) -> Result<String> {
        let text = String::from_utf8(self.bytes(name, most)?).ok().filter(|it| !it.contains('\0'));
        text.ok_or_else(|| Code::Refused.because(format!("{name} is binary, or is not in UTF-8.")))
    }

    pub fn link_target(&self, name: &str) -> Result<String> {
        Ok(self.dir.read_link_contents(name).about(name)?.to_string_lossy().into())
    }

    /// Creates a file or symbolic link, and returns the handle and metadata if it is a file. The
    /// parent folder must exist, and `name` must not.
    pub fn create(
        &self,
        name: &str,
        kind: Kind,
        mut content: impl Read,
    ) -> io::Result<Option<(std::fs::File, Metadata)>> {
        let Kind::File(mode) = kind else {
            let target = io::read_to_string(content)?;
            #[cfg(unix)]
            self.dir.symlink_contents(target, name)?;
            #[cfg(windows)]
            self.dir.symlink_file(target, name)?;
            return Ok(None);
        };
        let mut file =
            self.dir.open_with(name, OpenOptions::new().write(true).create_new(true))?.into_std();
        io::copy(&mut content, &mut file)?;
        let metadata = file.metadata()?;
        match mode.filter(|wanted| *wanted != self::mode(&metadata)) {
            #[cfg(unix)]
            Some(mode) => {
                file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
                file.metadata().map(|metadata| Some((file, metadata)))
            }
            _ => Ok(Some((file, metadata))),
        }
    }

    pub fn make_folder(&self, name: &str) -> Result<()> {
        self.dir.create_dir_all(name).about(name)
    }

    pub fn make_parent(&self, name: &str) -> Result<()> {
        parents(name).last().map_or(Ok(()), |parent| self.make_folder(parent))
    }

    /// Replaces a file atomically and durably: a reader sees either the old content or the new.
    pub fn replace(&self, name: &str, kind: Kind, content: impl Read) -> Result<()> {
        self.make_parent(name)?;
        self.remove_draft(name);
        let draft = draft_of(name);
        let written = self.create(&draft, kind, content).and_then(|file| {
            file.map_or(Ok(()), |(file, _)| file.sync_all())?;
            // An empty folder may still have this name.
            let _ = self.dir.remove_dir(name);
            self.dir.rename(&draft, &self.dir, name)
        });
        written.inspect_err(|_| self.remove_draft(name)).about(name)?;
        self.flush_parent(name);
        Ok(())
    }

    /// Removes a file, and any parent folders that this leaves empty.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.dir.remove_file(name).about(name)?;
        self.flush_parent(name);
        self.remove_empty_parents(name);
        Ok(())
    }

    pub fn remove_empty_parents(&self, name: &str) {
        parents(name).rev().try_for_each(|parent| self.dir.remove_dir(parent)).ok();
    }

    pub fn remove_draft(&self, name: &str) {
        // The temporary file exists only after a crash.
        let _ = self.dir.remove_file(draft_of(name));
    }

    /// Yields the files and symbolic links at or below `under`, in sorted order. Skips those that
    /// `.gitignore` matches and those whose block reason is more severe than `worst`.
    pub fn walk(
        &self,
        under: &str,
        worst: Option<BlockReason>,
    ) -> impl Iterator<Item = String> + use<> {
        self.entries(under, move |reason| reason <= worst, true).filter_map(file_name)
    }

    /// Works like `walk`, but includes the files that `.gitignore` matches.
    pub fn walk_all(
        &self,
        under: &str,
        worst: Option<BlockReason>,
    ) -> impl Iterator<Item = String> + use<> {
        self.entries(under, move |reason| reason <= worst, false).filter_map(file_name)
    }

    /// Yields each name at or below `under` with its type, folders included.
    pub fn entries<F: Fn(Option<BlockReason>) -> bool + Send + Sync + 'static>(
        &self,
        under: &str,
        admits: F,
        ignores: bool,
    ) -> impl Iterator<Item = (String, FileType)> + use<F> {
        let (root, rules, target) = (self.path.clone(), self.rules.clone(), self.path.join(under));
        let relative = move |path: &Path| {
            Some(path.strip_prefix(&root).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/"))
        };
        let name_of = relative.clone();
        ignore::WalkBuilder::new(&self.path)
            .standard_filters(false)
            .git_ignore(ignores)
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| {
                let is_folder = entry.file_type().is_some_and(|it| it.is_dir());
                let is_ignored = |name: &str| {
                    rules.is_ignored_from_outside(name, is_folder)
                        || is_folder && is_virtual_environment(entry.path())
                };
                let is_wanted = |name: String| {
                    admits(rules.block_reason(&name)) && !(ignores && is_ignored(&name))
                };
                (entry.path().starts_with(&target) || target.starts_with(entry.path()))
                    && entry.file_name() != DRAFT
                    && relative(entry.path()).is_some_and(is_wanted)
            })
            .build()
            .flatten()
            .filter_map(move |entry| name_of(entry.path()).zip(entry.file_type()))
    }

    fn name(&self, path: &Path) -> Result<String> {
        let mut parts = Vec::new();
        for part in path.strip_prefix(&self.path).unwrap_or(path).components() {
            match part {
                Component::CurDir => {}
                Component::Normal(part) => parts.push(part.to_string_lossy()),
                Component::ParentDir if parts.pop().is_some() => {}
                _ => return Err(outside(path)),
            }
        }
        let name = parts.join("/");
        let is_odd = name.contains(char::is_control) || (cfg!(windows) && name.contains(':'));
        require!(
            !is_odd && !name.ends_with(DRAFT),
            InvalidRequest,
            "{name:?} is not a name that a file may have."
        );
        if let Some(short) = parents(&name).chain([&*name]).find(|it| self.is_short_name(it)) {
            return Err(Code::Refused
                .because(format!("{short} is a Windows 8.3 short name. Use the full name.")));
        }
        let name = self.spelling(&name);
        self.rules.admit(&name).map(|()| name)
    }

    /// Returns whether `name` is a Windows short name. On a Windows drive, `ENV~1` opens `.env`,
    /// although no listing shows it.
    fn is_short_name(&self, name: &str) -> bool {
        let (parent, last) = name.rsplit_once('/').unwrap_or((".", name));
        last.contains('~')
            && self.metadata(name).is_some()
            && self.dir.read_dir(parent).is_ok_and(|entries| {
                entries.flatten().all(|entry| !entry.file_name().eq_ignore_ascii_case(last))
            })
    }

    /// Syncs the folder that contains `name`. Errors are ignored: not every system can sync a
    /// folder, and then its own write ordering has to suffice.
    fn flush_parent(&self, name: &str) {
        // Not every system can flush a folder.
        let _ = self.dir.open(parents(name).last().unwrap_or(".")).and_then(|it| it.sync_all());
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// A regular file with these permission bits, or with the default ones if `None`.
    File(Option<u32>),
    Link,
}

impl From<&Version> for Kind {
    fn from(version: &Version) -> Self {
        version.mode.map_or(Self::Link, |mode| Self::File(Some(mode)))
    }
}

pub fn mode(metadata: &Metadata) -> u32 {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::mode(metadata) & 0o777;
    #[cfg(not(unix))]
    return u32::from(metadata.permissions().readonly());
}

/// Yields the ancestors of `name`, outermost first.
pub fn parents(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}

pub fn is_under(name: &str, folder: &str) -> bool {
    Path::new(name).starts_with(folder)
}

fn file_name((name, kind): (String, FileType)) -> Option<String> {
    (kind.is_file() || kind.is_symlink()).then_some(name)
}

fn draft_of(name: &str) -> String {
    parents(name).last().map_or(DRAFT.into(), |parent| format!("{parent}/{DRAFT}"))
}

fn outside(path: &Path) -> Error {
    Code::Refused
        .because(format!("{} leads out of the workspace. Give a path inside it.", path.display()))
}
