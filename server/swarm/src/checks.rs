//! Runs checks on the project as it stands: before a run's first message, and after its last change.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_board::tasks::reading::Get;
use solweb_core::Result;
use solweb_core::text::clip;
use solweb_system::threads::blocking;
use solweb_workspace::{CheckResult, CommandEnd, Landing, Sandbox};

use crate::swarm::RunLocks;
use crate::{Run, RunConfig, Swarm};

pub const CHECK_TIMEOUT: Duration = Duration::from_secs(600);
/// The owner waits for the plan, so a slow check is not tried to its end.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TRIED: usize = 10;
const MAX_OUTPUT_BYTES: usize = 2_000;
/// An allowed command with one of these is one that an orchestrator may choose as a check.
const CHECK_WORDS: [&str; 7] = ["test", "check", "lint", "spec", "clippy", "tsc", "mypy"];

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TriedCheck {
    pub command: String,
    pub outcome: CheckOutcome,
    /// What it printed, unless it passes.
    pub output: String,
    /// The files that changed while it ran in the project itself, and where their old versions are.
    pub remarks: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum CheckOutcome {
    Passes,
    Fails,
    CannotRun,
    TooSlow,
    NotTried,
}

impl Swarm {
    /// Tries the tasks' checks, and in a run with a goal the allowed commands that look like checks.
    /// Such a guess may be a formatter, so it is tried only where that happens on a copy.
    pub(crate) async fn try_checks(
        &self,
        config: &RunConfig,
        mut commands: BTreeSet<String>,
    ) -> Result<Vec<TriedCheck>> {
        let guesses =
            config.goal.is_some() && blocking(Sandbox::found).await == Sandbox::Bubblewrap;
        let is_check = |it: &&String| guesses && CHECK_WORDS.iter().any(|word| it.contains(word));
        commands.extend(config.permit.commands.iter().filter(is_check).cloned());
        let mut tried = Vec::new();
        for command in commands {
            let mut remarks = Vec::new();
            let (outcome, output) = if tried.len() < MAX_TRIED {
                let result = self.run_check(config, &command, TRIAL_TIMEOUT).await?;
                remarks = result.remarks;
                let output = clip(&result.transcript, MAX_OUTPUT_BYTES);
                match result.end {
                    CommandEnd::Succeeded => (CheckOutcome::Passes, String::new()),
                    CommandEnd::Failed => (CheckOutcome::Fails, output),
                    CommandEnd::NotRun => (CheckOutcome::CannotRun, output),
                    CommandEnd::Stopped => (CheckOutcome::TooSlow, output),
                }
            } else {
                (CheckOutcome::NotTried, String::new())
            };
            tried.push(TriedCheck { command, outcome, output, remarks });
        }
        Ok(tried)
    }

    /// Runs each check of the run again if a change with another check has landed after it, and
    /// describes those that fail now.
    pub(crate) async fn recheck(&self, run: &Run, locks: &RunLocks) -> Result<Vec<String>> {
        let mut last = locks.rechecked.lock().await;
        let changes = self.repository.changes_of_run(run.id)?;
        if let Some((_, failures)) = last.as_ref().filter(|(count, _)| *count == changes.len()) {
            return Ok(failures.clone());
        }
        let (mut failures, mut seen, mut is_outdated) = (Vec::new(), BTreeSet::new(), false);
        for change in changes.iter().rev() {
            if let Some(command) = &change.check
                && run.config.check_verify(Some(command)).is_ok()
                && self.board.run(Get { task_id: change.task.clone() }).await.is_ok()
                && seen.insert(command)
                && is_outdated
            {
                let result = self.run_check(&run.config, command, CHECK_TIMEOUT).await?;
                locks.recheck_remarks.lock().extend(result.remarks);
                failures.extend((result.end != CommandEnd::Succeeded).then(|| {
                    let output = clip(&result.transcript, MAX_OUTPUT_BYTES);
                    format!(
                        "The check of task {} fails after the later changes.\n{output}",
                        change.task
                    )
                }));
            }
            is_outdated |= change.has_files;
        }
        *last = Some((changes.len(), failures.clone()));
        Ok(failures)
    }

    async fn run_check(
        &self,
        config: &RunConfig,
        command: &str,
        timeout: Duration,
    ) -> Result<CheckResult> {
        let workspace = self.workspaces.get(&config.workspace)?;
        let (command, permit) = (command.to_owned(), config.permit.clone());
        blocking(move || workspace.check(&Landing::default(), &command, &permit, timeout)).await
    }
}
