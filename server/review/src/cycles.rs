//! A convergence: its contract, its candidates, and how far it has come.

use serde::{Deserialize, Serialize};
use solweb_core::text::clip;
use solweb_wire::File;

use crate::agent::Agent;
use crate::{Result, verdict};

const MAX_CRITERIA: usize = 50;
const MAX_CONTRACT_LENGTH: usize = 30_000;
/// This many of one outcome in a row are stagnation.
pub const STAGNATION: usize = 3;
const MAX_CYCLES: usize = 20;

word! {
    pub enum Rollover {
        #[default]
        Auto,
        Manual,
    }
}

data! {
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Candidate {
        /// What was done, or the proposal itself.
        pub summary: String,
        /// One for each criterion.
        pub evidence: Vec<Evidence>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Evidence {
        /// Its number, from 1.
        pub criterion: usize,
        pub met: bool,
        /// What shows it: code, a test's output, a measurement.
        pub evidence: String,
    }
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
    /// How many have been reviewed.
    pub reviewed: u32,
    pub max_cycles: Option<u32>,
    /// Of the latest reviews.
    pub outcomes: Vec<String>,
    /// A line for each of the latest cycles, for a successor chat.
    pub history: Vec<String>,
    /// ChatGPT's last words, for the implementer.
    pub feedback: Option<String>,
    /// The summary of the implementer's last one.
    pub candidate: Option<String>,
    /// What is to be sent next. It is fixed, as it may have been.
    pub message: Option<Message>,
    /// The chat has not been told what went before.
    pub owes_summary: bool,
    /// None where the caller makes the candidates.
    pub agent: Option<Agent>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    pub body: String,
    pub files: Vec<File>,
    /// None where it asks for a change of strategy.
    pub token: Option<String>,
    pub summary: String,
    pub is_compacted: bool,
    /// Names the changed files that it could not show.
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
            Invalid,
            "A contract needs a target, and 1 to {MAX_CRITERIA} criteria that are not empty."
        );
        require!(
            target.len() + criteria.concat().len() <= MAX_CONTRACT_LENGTH,
            Invalid,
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
        require!(!candidate.summary.trim().is_empty(), Invalid, "The candidate has no summary.");
        require!(
            numbers.into_iter().eq(1..=count)
                && candidate.evidence.iter().all(|it| !it.evidence.trim().is_empty()),
            Invalid,
            "The candidate needs evidence for each of the criteria 1 to {count}, once."
        );
        Ok(())
    }
}

impl Cycles {
    /// Takes in the review of the next cycle.
    pub fn record(&mut self, message: &Message, review: &str) {
        self.reviewed += 1;
        // A packet that stays too large could never settle, whatever is said of it.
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
        self.history.drain(..self.history.len().saturating_sub(MAX_CYCLES));
    }

    pub fn written_folder(&self) -> Option<&std::path::Path> {
        self.agent.as_ref().filter(|it| it.may_write).map(|it| &*it.workspace)
    }

    pub fn is_stagnant(&self) -> bool {
        self.outcomes.len() == STAGNATION && self.outcomes.iter().all(|it| *it == self.outcomes[0])
    }
}
