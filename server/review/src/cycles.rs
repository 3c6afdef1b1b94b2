//! The state of a convergence: its contract, its candidates and its progress.

use serde::{Deserialize, Serialize};
use solweb_core::Result;
use solweb_core::text::clip;
use solweb_wire::File;

use crate::agent::Agent;
use crate::verdict;

const MAX_CRITERIA: usize = 50;
const MAX_CONTRACT_LENGTH: usize = 30_000;
/// The number of identical outcomes in a row that counts as stagnation.
pub const STAGNATION: usize = 3;
const MAX_HISTORY: usize = 20;

#[apply(string_enum)]
#[derive(Default)]
pub enum Rollover {
    #[default]
    Auto,
    Manual,
}

#[apply(output)]
#[derive(Default)]
#[serde(deny_unknown_fields)]
pub struct Candidate {
    /// What was done, or the proposal itself.
    pub summary: String,
    /// One entry for each criterion.
    pub evidence: Vec<Evidence>,
}

#[apply(output)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    /// The criterion's number, starting at 1.
    pub criterion: usize,
    pub met: bool,
    /// The proof, such as code, test output or a measurement.
    pub evidence: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    pub target: String,
    pub criteria: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cycles {
    pub contract: Contract,
    pub rollover: Rollover,
    /// The number of cycles that have been reviewed.
    pub reviewed: u32,
    pub max_cycles: Option<u32>,
    /// The outcomes of the latest reviews, used to detect stagnation.
    pub outcomes: Vec<String>,
    /// A short record of each recent cycle, used to brief a successor chat.
    pub history: Vec<String>,
    /// ChatGPT's last reply, to pass on to the implementer.
    pub feedback: Option<String>,
    /// The summary of the implementer's last candidate.
    pub candidate: Option<String>,
    /// The next message to send. It must not change, because it may already have been sent.
    pub message: Option<Message>,
    /// Whether the current chat still needs a summary of the earlier cycles.
    pub owes_summary: bool,
    /// The implementer, or `None` if the caller supplies the candidates.
    pub agent: Option<Agent>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    pub body: String,
    pub files: Vec<File>,
    /// The text files that `body` quotes, as `(name, contents)`.
    #[serde(default)]
    pub texts: Vec<(String, String)>,
    /// The cycle's verdict token, or `None` if the message asks for a change of strategy.
    pub token: Option<String>,
    pub summary: String,
    pub is_compacted: bool,
    /// The names of the changed files that the message could not show.
    #[serde(default)]
    pub unseen: Option<String>,
}

impl Contract {
    pub fn new(target: &str, criteria: &[String]) -> Result<Self> {
        let criteria: Vec<String> = criteria.iter().map(|it| it.trim().into()).collect();
        require!(
            !target.trim().is_empty()
                && (1..=MAX_CRITERIA).contains(&criteria.len())
                && !criteria.contains(&String::new()),
            InvalidRequest,
            "A contract needs a target, and 1 to {MAX_CRITERIA} criteria that are not empty."
        );
        require!(
            target.len() + criteria.concat().len() <= MAX_CONTRACT_LENGTH,
            InvalidRequest,
            "A contract may have {MAX_CONTRACT_LENGTH} bytes. Put the rest in a file."
        );
        Ok(Self { target: target.trim().into(), criteria })
    }

    pub fn text(&self) -> String {
        let criteria =
            (1..).zip(&self.criteria).map(|(number, text)| format!("\n{number}. {text}"));
        format!(
            "The target:\n{}\n\nThe acceptance criteria:{}",
            self.target,
            criteria.collect::<String>()
        )
    }

    pub fn admit(&self, candidate: &Candidate) -> Result<()> {
        let mut numbers: Vec<_> = candidate.evidence.iter().map(|it| it.criterion).collect();
        numbers.sort_unstable();
        let count = self.criteria.len();
        require!(
            !candidate.summary.trim().is_empty(),
            InvalidRequest,
            "The candidate has no summary."
        );
        require!(
            numbers.into_iter().eq(1..=count)
                && candidate.evidence.iter().all(|it| !it.evidence.trim().is_empty()),
            InvalidRequest,
            "The candidate needs evidence for each of the criteria 1 to {count}, once."
        );
        Ok(())
    }
}

impl Cycles {
    /// Records the review of the next cycle.
    pub fn record(&mut self, message: &Message, review: &str) {
        self.reviewed += 1;
        // A packet that stays too large can never settle, so it counts as the same outcome whatever
        // the review says.
        self.outcomes.push(if message.is_compacted {
            "compacted".into()
        } else {
            verdict::outcome(review)
        });
        self.outcomes.drain(..self.outcomes.len().saturating_sub(STAGNATION));
        let blockers = verdict::blockers(review).join(" ");
        let said = clip(if blockers.is_empty() { review } else { &blockers }, 500);
        self.history
            .push(format!("Cycle {}: {}\nIts review: {said}", self.reviewed, message.summary));
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
    }

    pub fn written_folder(&self) -> Option<&std::path::Path> {
        self.agent.as_ref().filter(|it| it.may_write).map(|it| &*it.workspace)
    }

    pub fn is_stagnant(&self) -> bool {
        self.outcomes.len() == STAGNATION && self.outcomes.iter().all(|it| *it == self.outcomes[0])
    }
}
