//! The data folder and its secrets. Only the owner can read them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use solweb_core::text::decode;

use crate::atomic;

/// The subfolder that `solweb setup` writes the extension to.
pub const EXTENSION_FOLDER: &str = "extension";
/// The subfolder with the conversations of `ask-gpt`.
pub const QUESTIONS_FOLDER: &str = "questions";
/// The subfolder with the logs and temporary files of `sw`.
pub const RUNS_FOLDER: &str = "runs";
pub const VARIABLE: &str = "SOLWEB_HOME";

#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn open() -> Result<Self> {
        match env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => Self::at(Path::new(&path)),
            None => Self::at(
                &etcetera::base_strategy::choose_native_strategy()?.data_dir().join("solweb"),
            ),
        }
    }

    pub fn at(path: &Path) -> Result<Self> {
        let home = Self(std::path::absolute(path)?);
        home.folder("")?;
        Ok(home)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Returns the path of the subfolder `name`, and creates it if it is missing.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
            .recursive(true)
            .create(&path)
            .with_context(|| format!("could not make {}", path.display()))?;
        Ok(path)
    }

    /// Opens the file `name` for reading and appending, and creates it if it is missing.
    pub fn file(&self, name: &str) -> Result<fs::File> {
        let path = self.path(name);
        let mut options = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.append(true).read(true).create(true);
        options.open(&path).with_context(|| format!("could not open {}", path.display()))
    }

    /// Returns whether a process holds the lock on the file `name`. The system releases a lock
    /// however its process ends.
    pub fn is_locked(&self, name: &str) -> bool {
        self.file(name)
            .is_ok_and(|it| matches!(it.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Reads the file `name` as text. Returns `None` if it does not exist.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        let path = self.path(name);
        match fs::read(&path).and_then(|bytes| decode(&bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some).with_context(|| format!("could not read {}", path.display())),
        }
    }

    /// Returns the files in the subfolder `name` with their ages, the newest first.
    pub fn files_by_age(&self, name: &str) -> Vec<(std::time::Duration, PathBuf)> {
        let with_age = |entry: fs::DirEntry| {
            Some((
                entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default(),
                entry.path(),
            ))
        };
        let mut files: Vec<_> = fs::read_dir(self.path(name))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(with_age)
            .collect();
        files.sort();
        files
    }

    pub fn remove_older(&self, name: &str, max_age: std::time::Duration) -> Result<()> {
        let mut old = self.files_by_age(name).into_iter().filter(|(age, _)| *age > max_age);
        old.try_for_each(|(_, path)| {
            fs::remove_file(&path).with_context(|| format!("could not remove {}", path.display()))
        })
    }

    /// Replaces the file `name` atomically, so that a reader never sees partial contents.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        let path = self.path(name);
        atomic::write(&path, contents)
            .with_context(|| format!("could not write {}", path.display()))
    }

    /// Returns the API key for agents, which opens only `/v1`.
    pub fn model_token(&self) -> Result<String> {
        self.secret("model-token")
    }

    /// Returns the owner's token, which opens every route.
    pub fn token(&self) -> Result<String> {
        self.secret("token")
    }

    /// Returns the token in the URL of `solweb mcp --http`. It opens nothing else.
    pub fn mcp_token(&self) -> Result<String> {
        self.secret("mcp-token")
    }

    /// Returns the secret with which the extension and the host authenticate each other.
    pub fn pairing_secret(&self) -> Result<String> {
        self.secret("pairing-secret")
    }

    fn secret(&self, name: &str) -> Result<String> {
        let path = self.path(name);
        if !path.exists() {
            // If two processes create the secret at once, the first one's is kept.
            match atomic::write_new(&path, random_hex()?.as_bytes()) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(error)
                        .with_context(|| format!("could not write {}", path.display()));
                }
                _ => {}
            }
        }
        let secret = self.read(name)?.unwrap_or_default().trim().to_owned();
        ensure!(
            !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic()),
            "{} must hold one word of plain ASCII; delete it to get a new one",
            path.display()
        );
        Ok(secret)
    }
}

pub fn random_hex() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}
