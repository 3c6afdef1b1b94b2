//! Takes a worker's final answer through verification and review to publication. All evidence
//! applies to one revision of the lane.

use serde_json::{Map, Value, json};
use solweb_board::resources::Touch;
use solweb_board::tasks::leases::{Release, SetPublishing};
use solweb_board::tasks::{BlockKind, Task};
use solweb_core::text::{clip, some_of};
use solweb_workspace::text::OUTPUT_BYTES;
use solweb_workspace::tools::running::{Bash, MAX_TIMEOUT_SECONDS};
use solweb_workspace::{Changes, LaneState};

use super::{JobRunner, blocking};
use crate::job::{Evidence, Exit, Stage};
use crate::{Error, Result, prompts};

const MAX_FAILED_CHECKS: u32 = 3;
/// The maximum number of runs for a passing check to leave the files unchanged. The first run may
/// format files or write a lock file.
const RUNS_TO_SETTLE: usize = 2;
const NAMED_FILES: usize = 500;

impl JobRunner {
    pub(super) async fn check(&mut self, task: &Task) -> Result<Option<Exit>> {
        self.job.standing.waits_for = None;
        match self.publish(task).await {
            Err(Error::Workspace(solweb_workspace::Error::Protected { name, holder })) => {
                self.note(format!("It waits to publish {name}, which {holder} has claimed."));
                self.job.standing.waits_for = Some(holder);
            }
            Err(Error::Workspace(solweb_workspace::Error::LaneConflict(_))) => {
                self.job.standing.stage = Stage::Conflict
            }
            // The lane changed after it was checked, so it will be checked again.
            Err(Error::Workspace(solweb_workspace::Error::Conflict(_))) => {}
            outcome => return outcome,
        }
        Ok(None)
    }

    async fn publish(&mut self, task: &Task) -> Result<Option<Exit>> {
        let (task_id, lease) = (task.id.clone(), task.lease().unwrap_or_default().to_owned());
        let mut lane = self.on_lane(|workspace, lane| workspace.lane_info(lane)).await?;
        let swarm = self.swarm.clone();
        let mut _publishing = None;
        if lane.state != LaneState::Committed {
            let may_publish = self.job.standing.has_writer;
            let out_of_scope =
                self.on_lane(move |workspace, lane| workspace.settle(lane, may_publish)).await?;
            if !out_of_scope.is_empty() {
                self.note(format!("Undid writes outside its claims: {}.", some_of(out_of_scope)));
            }
            if let Some(command) = &task.spec.verify
                && let Some(failure) = self.verify(command).await?
            {
                return Ok(self.send_back(command, &failure));
            }
            let Changes { revision, diff, .. } = self.changes().await?;
            let counts = |evidence: &Option<Evidence>| {
                evidence.as_ref().is_some_and(|it| it.revision == revision)
            };
            if task.spec.verify.is_some() && !counts(&self.job.verified) {
                return Ok(None);
            }
            if task.spec.review && !counts(&self.job.approved) {
                self.job.shelved = Some(std::mem::take(&mut self.job.talk));
                self.job.standing.stage = Stage::Review(revision);
                return Ok(None);
            }
            self.job.diff = diff;
            self.save()?;
            _publishing = Some(swarm.publishing.read().await);
            let set_publishing = |is_publishing| {
                swarm.board.run(SetPublishing {
                    task_id: task_id.clone(),
                    lease: lease.clone(),
                    is_publishing,
                })
            };
            set_publishing(true).await?;
            if may_publish {
                let committed = self
                    .on_lane(move |workspace, lane| workspace.commit(lane, Some(&revision)))
                    .await;
                if committed.is_err() {
                    set_publishing(false).await?;
                }
                lane = committed?;
            }
        }
        for touch in Touch::all(&lane.published).collect::<Vec<_>>() {
            self.swarm.board.run(touch).await?;
        }
        let result = self.result(&lane.published);
        self.note(match lane.published.is_empty() {
            true => "Done.".into(),
            false => format!("Done. Published {}.", some_of(&lane.published)),
        });
        self.save()?;
        self.swarm.board.run(Release { task_id, lease, result, ..Release::default() }).await?;
        Ok(None)
    }

    /// Builds the task's result. If the final answer is a JSON object, its fields are included so
    /// that graph conditions can read them.
    fn result(&self, files: &[String]) -> Value {
        let summary = clip(&self.job.summary, 60_000);
        // The model may put a remark before the JSON.
        let answer = summary.find("\n\n{").map_or(&*summary, |start| &summary[start..]);
        let mut result: Map<_, _> = serde_json::from_str(answer).unwrap_or_default();
        result.insert("summary".into(), summary.into());
        result.insert("files".into(), files[..files.len().min(NAMED_FILES)].into());
        for (name, field, evidence) in [
            ("verified", "command", &self.job.verified),
            ("approved", "comment", &self.job.approved),
        ] {
            result.remove(name);
            let entry = |it: &Evidence| {
                (name.into(), json!({"revision": it.revision, field: clip(&it.text, 4000)}))
            };
            result.extend(evidence.as_ref().map(entry));
        }
        result.into()
    }

    /// Runs the verify command unless it has already passed on this revision. Returns the output if
    /// it fails, or `None` if it passes.
    async fn verify(&mut self, command: &str) -> Result<Option<String>> {
        let mut revision = self.changes().await?.revision;
        if self.job.verified.as_ref().is_some_and(|it| it.revision == revision) {
            return Ok(None);
        }
        let swarm = self.swarm.clone();
        let _turn = swarm.verifying.acquire().await;
        for _ in 0..RUNS_TO_SETTLE {
            let (place, timeout_seconds) = (self.place(true), Some(MAX_TIMEOUT_SECONDS));
            let bash = Bash { command: command.into(), timeout_seconds };
            let output = blocking(move || place.run(bash)).await?;
            if output.succeeded != Some(true) {
                return Ok(Some(output.text));
            }
            if std::mem::replace(&mut revision, self.changes().await?.revision) == revision {
                self.note(format!("`{command}` passed on revision {revision}."));
                (self.job.verified, self.job.failed_checks) =
                    (Some(Evidence { revision, text: command.into() }), 0);
                return self.save().map(|()| None);
            }
        }
        Ok(Some(
            "It passes, but changes files each time that it runs. Name those in .gitignore.".into(),
        ))
    }

    fn send_back(&mut self, command: &str, transcript: &str) -> Option<Exit> {
        self.note(format!("`{command}` failed."));
        self.job.reopen();
        self.tell(format!(
            "Nothing was published: the check failed. Fix the cause, then give your final answer again.\n{transcript}"
        ));
        self.job.failed_checks = (self.job.failed_checks + 1) % MAX_FAILED_CHECKS;
        let reason = format!(
            "`{command}` has failed {MAX_FAILED_CHECKS} times.\n{}",
            clip(transcript, 2000)
        );
        (self.job.failed_checks == 0).then_some(Exit::Blocked(BlockKind::Verification, reason))
    }

    pub(super) async fn fork(&mut self) -> Result<()> {
        let fork = self
            .on_lane(|workspace, lane| workspace.let_go(lane).and_then(|()| workspace.fork(lane)))
            .await?;
        self.note(format!(
            "Conflict: others changed {}. It goes on in a fork.",
            some_of(&fork.changed_by_others)
        ));
        self.job.reopen();
        self.tell(prompts::conflict(&fork));
        (self.job.lane, self.job.standing.is_retrying) = (Some(fork.lane.id), true);
        Ok(())
    }

    async fn changes(&self) -> Result<Changes> {
        Ok(self.on_lane(|workspace, lane| workspace.changes(lane, OUTPUT_BYTES)).await?)
    }
}
