//! A job's persistent state, which lets it resume in any tab and after any crash.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use solweb_board::tasks::{BlockKind, Task};
use solweb_wire::{ConversationId, File};

use crate::toolset::Ending;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobId {
    Orchestrator,
    Task(String),
    Sidecar { task: String, role: String },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Job {
    pub standing: JobSummary,
    /// The job's task id, set while the swarm may still hold a lease or a lane that it must
    /// release.
    pub holds: Option<String>,
    pub lane: Option<String>,
    pub talk: Session,
    /// The author's session, set aside during a review.
    pub shelved: Option<Session>,
    /// A hash of the task as it was described to the worker.
    pub digest: String,
    pub failed_checks: u32,
    pub summary: String,
    pub verified: Option<Evidence>,
    pub approved: Option<Evidence>,
    /// The outcome still to be reported to the board, with the lease that it applies to.
    pub exit: Option<(String, Exit)>,
    /// Whether the orchestrator's next message should list the open tasks.
    pub is_due_an_overview: bool,
    /// The diff that was published.
    pub diff: String,
}

/// The small part of a job's state that scheduling needs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobSummary {
    pub workspace: PathBuf,
    /// When the task was created, to tell it from a pruned task that had the same id.
    pub born: Option<Timestamp>,
    pub stage: Stage,
    pub spent: u32,
    /// The cursor of the last board event that the job has been told about.
    pub cursor: i64,
    pub has_debugger: bool,
    /// Whether any author has had write access. If so, every later author needs it too.
    pub has_writer: bool,
    /// Whether the job is retrying in a forked lane under its current lease.
    pub is_retrying: bool,
    /// The lane whose claim prevents this job's changes from being published.
    #[serde(default)]
    pub waits_for: Option<String>,
    /// Whether the orchestrator created the job's task.
    pub is_planned: bool,
    /// Whether the orchestrator has finished its first plan. Other jobs do not use this.
    pub has_rested: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Work,
    Check,
    /// Publishing hit a conflict, and the job is waiting for its turn to fork its lane.
    Conflict,
    /// The given lane revision is under review.
    Review(String),
    Rest,
}

/// A record of a passed check or review. It is valid only while the lane is at `revision`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub revision: String,
    /// The command that passed, or the reviewer's comment.
    pub text: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Blocked(BlockKind, String),
    Question(String, Vec<String>),
    Failed(String),
}

/// A job's conversation.
#[derive(Default, Serialize, Deserialize)]
pub struct Session {
    /// The conversation's id, or `None` until the first message is composed.
    pub conversation: Option<ConversationId>,
    /// A hash of the system prompt and the tools.
    pub digest: String,
    pub step: u32,
    pub bytes: usize,
    /// Whether an earlier conversation did part of the work.
    pub is_successor: bool,
    /// The number of conversations that have failed since the last good reply.
    pub faults: u32,
    /// Tool results for the next message, as `(tool name, output)`. Like `notes` and `files`, they
    /// are kept until that message is answered.
    pub results: Vec<(String, String)>,
    pub notes: Vec<String>,
    pub files: Vec<File>,
    pub correction: Option<String>,
    pub phase: Phase,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Composing,
    /// The prompt is final, and may already have been sent.
    Asking(String),
    Calling(Calls),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Calls {
    /// The calls, as `(tool name, arguments)`. Each finished call has an entry in
    /// `Session::results`.
    pub list: Vec<(String, Value)>,
    /// Whether the next call has started, and so may already have taken effect.
    pub is_started: bool,
    pub has_failure: bool,
    pub ending: Option<Ending>,
}

impl JobId {
    pub fn key(&self, run: i64) -> String {
        match self {
            Self::Orchestrator => format!("orchestrator/{run}"),
            Self::Task(task) => format!("task/{task}"),
            Self::Sidecar { task, role } => format!("sidecar/{role}/{task}"),
        }
    }

    pub fn task(&self) -> Option<&str> {
        match self {
            Self::Orchestrator => None,
            Self::Task(task) | Self::Sidecar { task, .. } => Some(task),
        }
    }
}

impl JobSummary {
    pub fn new(workspace: &std::path::Path, task: Option<&Task>) -> Self {
        Self { workspace: workspace.into(), born: task.map(|it| it.created_at), ..Self::default() }
    }

    pub fn is_of(&self, workspace: &std::path::Path, task: Option<&Task>) -> bool {
        self.workspace == workspace && self.born == task.map(|it| it.created_at)
    }
}

impl Job {
    /// Returns the job to its author, whatever stage it was at.
    pub fn reopen(&mut self) {
        self.talk = self.shelved.take().unwrap_or_else(|| std::mem::take(&mut self.talk));
        self.standing.stage = Stage::Work;
    }
}

impl Session {
    /// Resets the session so that the next message opens a new conversation.
    pub fn roll_over(&mut self) {
        self.is_successor |= self.conversation.take().is_some() && self.step > 1;
        (self.step, self.bytes, self.correction) = (0, 0, None);
        self.phase = Phase::Composing;
    }
}
