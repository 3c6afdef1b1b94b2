//! The workspace tools, and the context in which they run.

pub mod browsing;
pub mod editing;
mod losses;
pub mod notes;
pub mod overview;
pub mod patching;
pub mod reading;
pub mod running;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use solweb_core::text::some_of;
use solweb_core::{Code, LaneId, Result};

use crate::folder::{self, Folder, Kind};
use crate::lanes::{Lane, SCRATCH, Seen};
use crate::{Claims, Permit, Workspace, text};

/// The size limit for a file that is read or edited as text.
const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_WRITE_BYTES: usize = 1 << 20;

/// Calls a generic function once for each tool type, and returns the results as an array.
#[macro_export]
macro_rules! each_tool {
    ($make:ident) => {{
        use $crate::tools::{browsing, editing, notes, overview, patching, reading, running};
        [
            $make::<overview::Summary>(),
            $make::<browsing::Tree>(),
            $make::<browsing::Search>(),
            $make::<reading::Read>(),
            $make::<reading::ViewImage>(),
            $make::<editing::Write>(),
            $make::<editing::Edit>(),
            $make::<patching::ApplyPatch>(),
            $make::<reading::ShowChanges>(),
            $make::<reading::GitStatus>(),
            $make::<reading::GitDiff>(),
            $make::<running::Bash>(),
            $make::<running::BackgroundStart>(),
            $make::<running::BackgroundOutput>(),
            $make::<running::BackgroundStop>(),
            $make::<notes::WriteNote>(),
            $make::<notes::ReadNote>(),
        ]
    }};
}

/// A workspace tool. Its fields are its input, and its doc comments are the descriptions that a
/// model reads.
pub trait Tool: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const ACCESS: Access;

    fn run(self, context: &ToolContext) -> Result<Output>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Reads,
    /// The tool writes only a hand-off note.
    Notes,
    Writes,
    Runs,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ToolOutput")]
pub struct Output {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// Whether the command exited with code 0. It is also false for a `write` that was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<bool>,
    /// The files that the tool changed in the workspace itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub published: Vec<String>,
    /// The part of a file that the caller knows from this call.
    #[serde(skip)]
    pub shown: Option<Shown>,
}

/// A file's lines from `first` on, counting from 1. They end before `next`, or else with the file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    pub name: String,
    pub first: usize,
    pub next: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    pub name: String,
    pub media_type: String,
    pub base64: String,
}

#[derive(Clone)]
pub struct ToolContext {
    pub workspace: Arc<Workspace>,
    /// The lane to work in. If `None`, tools act on the workspace itself.
    pub lane: Option<LaneId>,
    pub permit: Permit,
    /// Whether reads go unrecorded, so that an observer's reads cannot make the lane's commit
    /// conflict.
    pub is_untracked: bool,
    /// The name of the hand-off note to use when a call names none.
    pub note: String,
    /// The files that the caller has seen whole, if that is known. It may overwrite no others.
    pub known_files: Option<BTreeSet<String>>,
}

/// The workspace or a lane, locked and opened for one tool call.
struct Site<'a> {
    context: &'a ToolContext,
    folder: Folder,
    lane: Option<&'a Lane>,
}

/// Each file's name with its new text, or with `None` to remove the file.
type Edits = Vec<(String, Option<String>)>;

impl ToolContext {
    pub fn run<T: Tool>(&self, tool: T) -> Result<Output> {
        // A check in place holds the lock for minutes, and its journal is not an interrupted commit.
        if !self.workspace.index.is_locked() {
            self.workspace.check_open()?;
        }
        tool.run(self)
    }

    fn open<T>(&self, work: impl FnOnce(&Site) -> Result<T>) -> Result<T> {
        match &self.lane {
            Some(id) => {
                let lane = self.workspace.lane(id)?;
                let _busy = lane.busy.lock();
                work(&Site {
                    context: self,
                    folder: self.workspace.lane_folder(&lane)?,
                    lane: Some(&lane),
                })
            }
            None => {
                let _index = self.workspace.lock()?;
                work(&Site { context: self, folder: self.workspace.folder()?, lane: None })
            }
        }
    }

    fn lane(&self) -> Result<Arc<Lane>> {
        let none = || {
            Code::InvalidRequest.because("This tool needs a `lane`. swarm_lane_start makes one.")
        };
        self.workspace.lane(self.lane.as_ref().ok_or_else(none)?)
    }
}

impl Site<'_> {
    /// Strips the workspace's root from `path`. A model may use such a path even when it works in a
    /// lane.
    fn relative<'p>(&self, path: &'p str) -> &'p Path {
        Path::new(path).strip_prefix(&self.context.workspace.root).unwrap_or(Path::new(path))
    }

    /// Resolves `path` for reading, and records that the lane depends on everything at or below it.
    fn to_read(&self, path: &str) -> Result<String> {
        let name = self.folder.readable(self.relative(path))?;
        self.borrow_if_missing(&name)?;
        self.note(|seen| _ = seen.contents.insert(name.clone()))?;
        Ok(name)
    }

    fn to_write(&self, path: &str) -> Result<String> {
        let name = self.folder.writable(self.relative(path))?;
        let Some(lane) = self.lane else {
            return self.context.workspace.refuse_if_protected(&name).map(|()| name);
        };
        lane.require_open()?;
        self.borrow_if_missing(&name)?;
        let claims = lane.info().claims;
        require!(
            claims.allow_writing(&name),
            Refused,
            "{name} is outside the lane's claims. It may write only in: {}.",
            some_of(BTreeSet::from_iter(
                claims.writes.iter().chain(&claims.scratch).map(String::as_str).chain([SCRATCH])
            ))
        );
        Ok(name)
    }

    /// Gives the lane the workspace's ignored files, if `name` may be one of them.
    fn borrow_if_missing(&self, name: &str) -> Result<()> {
        let ToolContext { workspace, permit, .. } = self.context;
        let is_missing = self.folder.metadata(name).is_none() && workspace.root.join(name).exists();
        self.lane.filter(|_| is_missing).map_or(Ok(()), |it| workspace.borrow_ignored(it, permit))
    }

    /// Returns whether replacing the file would destroy text that the caller has never seen.
    fn is_unseen(&self, name: &str) -> bool {
        self.context.known_files.as_ref().is_some_and(|known| !known.contains(name))
            && !Claims::default().is_scratch(name)
            && self.folder.metadata(name).is_some_and(|it| it.len() > 0)
    }

    fn note(&self, add: impl FnOnce(&mut Seen)) -> Result<()> {
        self.lane
            .filter(|_| !self.context.is_untracked)
            .map_or(Ok(()), |lane| lane.update(|record| add(&mut record.seen)))
    }

    /// Returns the file's current text, or `None` if it does not exist.
    fn old_text(&self, name: &str) -> Result<Option<String>> {
        self.folder.metadata(name).map(|_| self.folder.text(name, MAX_TEXT_BYTES)).transpose()
    }

    /// Applies all of the edits or none. `mode_of` returns the file whose mode a new file inherits.
    fn apply(
        &self,
        edits: Edits,
        mut text: String,
        mode_of: impl Fn(&str) -> Option<String>,
    ) -> Result<Output> {
        let kind_of =
            |name: &str| Kind::File(self.folder.metadata(name).map(|it| folder::mode(&it)));
        let old = |name: &str| {
            self.folder.metadata(name).map(|_| self.folder.bytes(name, MAX_TEXT_BYTES)).transpose()
        };
        let (mut steps, mut removed) = (Vec::new(), 0);
        for (name, new) in &edits {
            let source = mode_of(name).unwrap_or_else(|| name.clone());
            if let Some(new) = new {
                let old = self.old_text(&source)?.unwrap_or_default();
                require!(
                    new.len() <= old.len() + MAX_WRITE_BYTES,
                    Refused,
                    "One call may add {MAX_WRITE_BYTES} bytes to {name} at most."
                );
                text::refuse_new_key(name, &old, new)?;
                losses::refuse_placeholder(name, &old, new)?;
                removed += text::removed_lines(&old, new);
            } else if !edits.iter().any(|(other, _)| mode_of(other).as_ref() == Some(name)) {
                removed += self.old_text(name).ok().flatten().map_or(0, |old| old.lines().count());
            }
            steps.push((
                name,
                (kind_of(name), old(name)?),
                (kind_of(&source), new.as_ref().map(String::as_bytes)),
            ));
        }
        match removed {
            0 => {}
            1 => text += " 1 old line is gone.",
            _ => text += &format!(" {removed} old lines are gone."),
        }
        let names: Vec<_> = edits.iter().map(|(name, _)| name.clone()).collect();
        if let Some(lane) = self.lane {
            names.iter().try_for_each(|name| self.context.workspace.track_borrowed(lane, name))?;
            lane.update(|record| record.written.extend(names.clone()))?;
        }
        let put = |name: &str, (kind, content): (Kind, Option<&[u8]>)| match content {
            Some(_) if self.folder.false_parent(name).is_some() => {
                Err(Code::InvalidRequest.because(format!("A file is in the way of {name}.")))
            }
            Some(content) => self.folder.replace(name, kind, content),
            None => self.folder.remove(name),
        };
        for (done, (name, _, new)) in steps.iter().enumerate() {
            if let Err(error) = put(name, *new) {
                let mut undoing = steps[..done].iter().rev();
                return undoing
                    .try_for_each(|(name, (kind, old), _)| put(name, (*kind, old.as_deref())))
                    .and(Err(error));
            }
        }
        Ok(Output {
            published: if self.lane.is_none() { names } else { Vec::new() },
            ..text.into()
        })
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}
