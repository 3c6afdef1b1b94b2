//! Runs a sidecar, a helper for another worker's task. Its lane is never published, and its finding
//! is added to the task's history.

use serde_json::json;
use solweb_board::events::Append;
use solweb_board::tasks::Task;
use solweb_core::text::clip;
use solweb_workspace::Claims;

use super::JobRunner;
use super::session::{AgentSpec, Halt};
use crate::job::Stage;
use crate::toolset::{self, Ending};
use crate::{Result, prompts};

/// The limit is low enough that a finding still fits in an event after JSON escaping.
const MAX_FINDING_LENGTH: usize = 7_000;

impl JobRunner {
    pub(super) async fn help(&mut self, task: &Task) -> Result<()> {
        if self.job.lane.as_ref().is_none_or(|id| self.workspace.lane_info(id).is_err()) {
            self.job.lane = Some(
                self.on_lane(|workspace, _| workspace.start_lane(Claims::default(), false))
                    .await?
                    .id,
            );
            self.note(format!("Helps with: {}", task.spec.title));
            self.save()?;
        }
        let role = self.role()?;
        let part = AgentSpec {
            system: prompts::system(&role, prompts::SIDECAR, &self.run),
            toolset: toolset::for_sidecar(&role, &self.run.terms.permit),
            brief: prompts::task(task),
            task: Some(task),
            budget: prompts::SIDECAR_MESSAGES,
            is_judge: false,
            role,
        };
        let finding = match self.talk(&part).await? {
            Halt::RunSpent => return Ok(()),
            Halt::Ended(Ending::Final(text)) => Some(clip(
                &text.replace(|it: char| it.is_control() && it != '\n', " "),
                MAX_FINDING_LENGTH,
            )),
            _ => None,
        };
        self.note(
            finding
                .as_ref()
                .map_or("It ended with no finding.".into(), |text| format!("Found: {text}")),
        );
        if let Some(text) = finding {
            let data = json!({"role": part.role.name, "text": text});
            self.swarm
                .board
                .run(Append { kind: prompts::FINDING.into(), task_id: Some(task.id.clone()), data })
                .await?;
        }
        self.job.standing.stage = Stage::Rest;
        self.save()?;
        Ok(self.on_lane(|workspace, lane| workspace.discard_lane(lane)).await.map(drop)?)
    }
}
