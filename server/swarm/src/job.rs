//! What is kept of a piece of work, so that it can go on in any tab and after any crash.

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
    /// Its task, while a lease or a lane of ours may have to be let go.
    pub holds: Option<String>,
    pub lane: Option<String>,
    pub talk: Session,
    /// The author's, during a review.
    pub shelved: Option<Session>,
    /// Of the task as the worker was told it.
    pub digest: String,
    pub failed_checks: u32,
    pub summary: String,
    pub verified: Option<Evidence>,
    pub approved: Option<Evidence>,
    /// What the board is to be told under that lease.
    pub exit: Option<(String, Exit)>,
    /// For the orchestrator: its next message lists the open tasks.
    pub is_due_an_overview: bool,
    /// As it was published.
    pub diff: String,
}

/// The small part of a job, which scheduling needs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobSummary {
    pub workspace: PathBuf,
    /// A task that was pruned may have had the same id.
    pub born: Option<Timestamp>,
    pub stage: Stage,
    pub spent: u32,
    /// The board's events up to here have been told.
    pub cursor: i64,
    pub has_debugger: bool,
    /// An author of it has had the right to change files, so each later one needs that too.
    pub has_writer: bool,
    /// It is in a fork, under the lease that it holds now.
    pub is_retrying: bool,
    /// A lane whose claim keeps this job's changes from being published.
    #[serde(default)]
    pub waits_for: Option<String>,
    /// The orchestrator made its task.
    pub is_planned: bool,
    /// For the orchestrator: it has made its first plan.
    pub has_rested: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Work,
    Check,
    /// It waits for its turn to fork.
    Conflict,
    /// Of that revision.
    Review(String),
    Rest,
}

/// It counts only while the lane is at `revision`.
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
    /// None until its first message is made.
    pub conversation: Option<ConversationId>,
    /// Of its system text and its tools.
    pub digest: String,
    pub step: u32,
    pub bytes: usize,
    /// An earlier conversation has done a part of the work.
    pub is_successor: bool,
    /// Conversations that have failed since the last good reply.
    pub faults: u32,
    /// The next message has these, and they are kept until it is answered.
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
    /// The prompt is fixed, and may have been sent.
    Asking(String),
    Calling(Calls),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Calls {
    /// Names and arguments. Each that has run has its entry in the talk's results.
    pub list: Vec<(String, Value)>,
    /// The next one may have run already.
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
    /// Gives the work back to its author, whatever stage it was at.
    pub fn reopen(&mut self) {
        self.talk = self.shelved.take().unwrap_or_else(|| std::mem::take(&mut self.talk));
        self.standing.stage = Stage::Work;
    }
}

impl Session {
    /// The next message opens a new conversation.
    pub fn roll_over(&mut self) {
        self.is_successor |= self.conversation.take().is_some() && self.step > 1;
        (self.step, self.bytes, self.correction) = (0, 0, None);
        self.phase = Phase::Composing;
    }
}
