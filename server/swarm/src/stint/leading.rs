//! The orchestrator, from one waking to its next sleep.

use futures_util::future::try_join_all;
use solweb_board::events;
use solweb_board::tasks::{Status, reading};

use super::Stint;
use super::talking::{Halt, Part};
use crate::job::Stage;
use crate::kit::{self, Ending};
use crate::{Error, Result, briefs};

const LISTED_TASKS: u32 = 15;
const NEWS_BYTES: usize = 40_000;

impl Stint {
    pub(super) async fn lead(&mut self) -> Result<()> {
        if self.job.standing.spent == 0 {
            let last = events::List { latest: true, limit: Some(1), ..Default::default() };
            self.job.standing.cursor = self.swarm.board.run(last).await?.cursor;
        }
        if self.job.standing.stage == Stage::Rest {
            self.job.reopen();
            self.job.is_due_an_overview = true;
            self.save()?;
        }
        let (role, roles) = (self.role()?, &self.swarm.settings.roles);
        let crew =
            self.run.terms.roles.iter().map(|name| roles.get(name)).collect::<Result<Vec<_>>>()?;
        let part = Part {
            system: briefs::system(&role, &briefs::orchestrator(&self.run, &crew), &self.run),
            kit: kit::for_orchestrator(),
            brief: format!("The goal:\n{}", self.run.terms.goal.as_deref().unwrap_or_default()),
            task: None,
            budget: u32::MAX,
            is_judge: false,
            role,
        };
        let trouble = match self.talk(&part).await? {
            Halt::RunSpent | Halt::JobSpent => return Ok(()),
            Halt::Fault(why) => format!("The orchestrator could get no reply. {why}"),
            Halt::Ended(Ending::ReportBlocker(blocker)) => {
                format!("The orchestrator is blocked: {}", blocker.reason)
            }
            Halt::Ended(ending) => {
                self.job.summary =
                    if let Ending::Final(text) = ending { text } else { String::new() };
                (self.job.standing.stage, self.job.standing.has_rested) = (Stage::Rest, true);
                return self.save();
            }
        };
        self.tell("The run stopped here, and the owner has started it again.".into());
        self.job.is_due_an_overview = true;
        self.save().and(Err(Error::Conflict(trouble)))
    }

    pub(super) async fn gather_board_news(&mut self, is_opening: bool) -> Result<()> {
        let board = self.swarm.board.clone();
        let (mut news, mut room) = (Vec::new(), NEWS_BYTES);
        for event in self.unheard(None).await?.iter().rev() {
            let Some(task_id) = event.task_id.clone() else { continue };
            let Ok(task) = board.run(reading::Get { task_id }).await else { continue };
            let Some(line) = briefs::for_orchestrator(event, &task) else { continue };
            let Some(left) = room.checked_sub(line.len()) else {
                news.push("Earlier news is left out.".into());
                break;
            };
            room = left;
            news.push(line);
        }
        news.reverse();
        if std::mem::take(&mut self.job.is_due_an_overview) || is_opening {
            let statuses =
                [Status::Blocked, Status::Failed, Status::Claimed, Status::Ready, Status::Waiting];
            let list = |status| {
                board.run(reading::Foremost {
                    status: Some(status),
                    limit: Some(LISTED_TASKS),
                    max_bytes: None,
                })
            };
            let mut tasks = try_join_all(statuses.map(list)).await?.concat();
            tasks.retain(|task| self.run.concerns(task));
            news.push(briefs::board(&tasks));
        }
        if !news.is_empty() {
            self.tell(news.join("\n\n"));
        }
        Ok(())
    }
}
