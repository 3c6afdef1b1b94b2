//! What a model must not read or write.

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::{Error, Result};

const SECRET_NAMES: [&str; 13] = [
    ".ssh",
    ".aws",
    ".gnupg",
    ".kube",
    ".docker",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    "credentials.json",
    "credentials.toml",
];
const SECRET_STARTS: [&str; 5] = [".env", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const SECRET_ENDS: [&str; 8] =
    [".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".tfstate", ".tfstate.backup"];
const SAMPLE_ENDS: [&str; 3] = [".example", ".sample", ".template"];
const GENERATED: [&str; 3] = [".next", ".cache", "__pycache__"];
/// Further down, folders of these names often hold source.
const GENERATED_AT_ROOT: [&str; 3] = ["dist", "build", "coverage"];
/// Too large to copy, so a lane links to the workspace's.
pub const DEPENDENCIES: [&str; 2] = ["node_modules", ".venv"];

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Bar {
    /// Commands see it, but no tool does, and no change to it is published.
    Generated,
    Dependency,
    Credential,
    Git,
}

pub struct Rules(GlobSet);

impl Rules {
    pub fn new(unblock: &[String]) -> Result<Self> {
        let wrong = |error| Error::Invalid(format!("`unblock`: {error}"));
        let mut globs = GlobSetBuilder::new();
        for pattern in unblock.iter().map(|it| it.trim_start_matches("./").trim_end_matches('/')) {
            globs.add(Glob::new(pattern).map_err(wrong)?);
            globs.add(Glob::new(&format!("{pattern}/**")).map_err(wrong)?);
        }
        Ok(Self(globs.build().map_err(wrong)?))
    }

    /// Of a name relative to the root.
    pub fn bar(&self, name: &str) -> Option<Bar> {
        let is_output = name
            .split_once('/')
            .is_some_and(|(top, _)| GENERATED_AT_ROOT.contains(&&*top.to_lowercase()));
        let bar = name
            .split('/')
            .filter_map(bar_of_part)
            .chain(is_output.then_some(Bar::Generated))
            .max()?;
        (bar == Bar::Git || !self.0.is_match(name)).then_some(bar)
    }

    pub fn admit(&self, name: &str) -> Result<()> {
        let why = match self.bar(name) {
            None => return Ok(()),
            Some(Bar::Git) => {
                return Err(Error::Refused(format!("{name} is git's own, and is blocked.")));
            }
            Some(Bar::Credential) => "may hold credentials",
            Some(Bar::Generated | Bar::Dependency) => "is generated or installed",
        };
        Err(Error::Refused(format!(
            "{name} is blocked, as it {why}. The owner can list it under `unblock`."
        )))
    }
}

/// Whether any part of the path is git's own, or may hold credentials.
pub fn is_sensitive(path: &std::path::Path) -> bool {
    path.iter().any(|part| bar_of_part(&part.to_string_lossy()) >= Some(Bar::Credential))
}

fn bar_of_part(part: &str) -> Option<Bar> {
    // Some file systems ignore case, and dots and spaces at the end.
    let part = &*part.trim_end_matches(['.', ' ']).to_lowercase();
    let is_secret = SECRET_NAMES.contains(&part)
        || SECRET_STARTS.iter().any(|start| part.starts_with(start))
        || SECRET_ENDS.iter().any(|end| part.ends_with(end));
    match part {
        ".git" | "git~1" => Some(Bar::Git),
        _ if is_secret && !SAMPLE_ENDS.iter().any(|end| part.ends_with(end)) => {
            Some(Bar::Credential)
        }
        _ if DEPENDENCIES.contains(&part) => Some(Bar::Dependency),
        _ => GENERATED.contains(&part).then_some(Bar::Generated),
    }
}
