//! The board and the jobs as the scheduler sees them, and what they say of the run's end.

use std::collections::BTreeMap;

use solweb_board::events;
use solweb_board::tasks::reading::{Count, Foremost};
use solweb_board::tasks::{BlockKind, Status, Task};

use super::leases::is_ours;
use crate::job::{JobId, Stage, Standing};
use crate::report::Obstacle;
use crate::roles::{DEBUGGER, REVIEWER, SIDECARS};
use crate::scheduler::{Demand, LONG_TASK, Signals, Situation};
use crate::{Result, Run, RunState, Swarm};

/// Of each status.
const LOOKED_AT: u32 = 200;

#[derive(Default)]
pub struct Survey {
    pub situation: Situation,
    /// Those of the demands.
    pub tasks: BTreeMap<String, Task>,
    pub for_debugger: Vec<Task>,
    pub counts: BTreeMap<Status, u32>,
    /// The tasks that the run cannot move by itself.
    pub obstacles: Vec<Obstacle>,
    /// Another agent holds a task.
    has_company: bool,
}

impl Survey {
    pub async fn take(swarm: &Swarm, run: &Run) -> Result<Self> {
        let list = |status| {
            swarm.board.run(Foremost {
                status: Some(status),
                limit: Some(LOOKED_AT),
                max_bytes: None,
            })
        };
        // Asked together, they are mostly answered from one transaction.
        let (claimed, ready, blocked, failed, counts) = tokio::try_join!(
            list(Status::Claimed),
            list(Status::Ready),
            list(Status::Blocked),
            list(Status::Failed),
            swarm.board.run(Count {})
        )?;
        let terms = &run.terms;
        let mut survey = Self { counts: counts.counts, ..Self::default() };
        survey.situation = Situation {
            max_workers: terms.max_workers,
            targets: terms.instances.clone(),
            is_spent: !run.may_spend(),
            ..Situation::default()
        };
        for task in claimed.into_iter().chain(ready) {
            survey.take_in(swarm, run, task)?;
        }
        for task in blocked {
            let Some(block) = task.blocked.clone() else { continue };
            let has_debugger = terms
                .cast(&swarm.settings.roles, &task.spec, Some(DEBUGGER))
                .is_ok_and(|it| it.name == DEBUGGER);
            let is_recoverable =
                block.kind == BlockKind::Recoverable && block.interrupt_id.is_none();
            if is_recoverable
                && has_debugger
                && !standing(swarm, run, JobId::Task(task.id.clone()), Some(&task))?.has_debugger
            {
                survey.for_debugger.push(task);
            } else {
                let obstacle =
                    Obstacle::new(&task, format!("Blocked ({}): {}", block.kind, block.reason));
                survey.obstacles.push(match block.interrupt_id {
                    Some(id) => Obstacle {
                        why: block.reason,
                        interrupt_id: Some(id),
                        options: block.options,
                        ..obstacle
                    },
                    None => obstacle,
                });
            }
        }
        let failure = |task: &Task| {
            Obstacle::new(task, format!("Failed: {}", task.error.as_deref().unwrap_or_default()))
        };
        survey.obstacles.extend(failed.iter().filter(|task| run.concerns(task)).map(failure));
        if survey.tasks.is_empty() {
            let wait = |task: Task| Some(Obstacle::new(&task, task.waiting.clone()?.message));
            survey.obstacles.extend(list(Status::Waiting).await?.into_iter().filter_map(wait));
        }
        if terms.goal.is_some() {
            survey.situation.orchestrator = Some(survey.signals(swarm, run).await?);
        }
        Ok(survey)
    }

    /// How the run ends, now that nothing is running. None while something may yet happen.
    pub fn verdict(
        &self,
        swarm: &Swarm,
        run: &Run,
        will_wake: bool,
    ) -> Result<Option<(RunState, Option<String>)>> {
        let Situation { demands, is_spent, orchestrator, .. } = &self.situation;
        let owes_a_word =
            orchestrator.is_some_and(|it| it.is_awake || it.is_drained || it.has_decisions);
        let last_word = swarm.records.job(&JobId::Orchestrator.key(run.id))?.map(|job| job.summary);
        let last_word = last_word.filter(|it| !it.is_empty());
        if self.open() == 0 && self.obstacles.is_empty() && !owes_a_word {
            return Ok(Some((RunState::Done, last_word)));
        }
        if *is_spent && (owes_a_word || !demands.is_empty() || will_wake) {
            let why = format!(
                "It has spent its {} messages. The same command goes on with as many again.",
                run.terms.max_messages
            );
            return Ok(Some((RunState::Spent, Some(why))));
        }
        let has_question = self.obstacles.iter().any(|it| it.interrupt_id.is_some());
        let may_move = will_wake || has_question || self.has_company || !demands.is_empty();
        Ok((!(run.terms.waits && may_move)).then_some((RunState::Stuck, last_word)))
    }

    pub fn open(&self) -> u32 {
        self.counts.iter().filter(|(status, _)| !status.has_ended()).map(|(_, count)| count).sum()
    }

    fn take_in(&mut self, swarm: &Swarm, run: &Run, task: Task) -> Result<()> {
        if self.tasks.contains_key(&task.id) {
            return Ok(());
        }
        if task.lease().is_some() && !is_ours(&task) {
            self.has_company = true;
            let why = format!("It is claimed by {}.", task.worker.as_deref().unwrap_or_default());
            self.obstacles.push(Obstacle::new(&task, why));
            return Ok(());
        }
        let Standing { stage, spent, has_debugger, .. } =
            standing(swarm, run, JobId::Task(task.id.clone()), Some(&task))?;
        let role = match (
            run.terms.cast(&swarm.settings.roles, &task.spec, has_debugger.then_some(DEBUGGER)),
            stage,
        ) {
            (Err(why), _) => {
                self.obstacles.push(Obstacle::new(&task, why));
                return Ok(());
            }
            (_, Stage::Check) => None,
            (_, Stage::Review(_)) => Some(REVIEWER.to_owned()),
            (Ok(role), _) => Some(role.name.clone()),
        };
        if let Some(role) = role.as_ref().filter(|role| run.terms.instances.get(*role) == Some(&0))
        {
            self.obstacles
                .push(Obstacle::new(&task, format!("The target for the role {role} is 0.")));
        }
        let mut sidecars = Vec::new();
        for role in SIDECARS
            .map(String::from)
            .into_iter()
            .filter(|_| run.terms.sidecars && spent >= LONG_TASK)
        {
            let id = JobId::Sidecar { task: task.id.clone(), role: role.clone() };
            if run.terms.roles.contains(&role)
                && standing(swarm, run, id, Some(&task))?.stage != Stage::Rest
            {
                sidecars.push(role);
            }
        }
        self.situation.demands.push(Demand { task: task.id.clone(), role, spent, sidecars });
        self.tasks.insert(task.id.clone(), task);
        Ok(())
    }

    async fn signals(&self, swarm: &Swarm, run: &Run) -> Result<Signals> {
        let Standing { stage, cursor, has_rested, .. } =
            standing(swarm, run, JobId::Orchestrator, None)?;
        let mut signals = Signals {
            is_planning: !has_rested,
            is_awake: stage != Stage::Rest,
            is_unresolved: self.open() > 0 && !self.has_company,
            ..Signals::default()
        };
        if !signals.is_awake {
            let unheard = async |kind: &str| {
                let list = events::List {
                    after: Some(cursor),
                    kind: kind.into(),
                    latest: true,
                    ..Default::default()
                };
                Ok::<_, crate::Error>(swarm.board.run(list).await?.events)
            };
            let (failed, blocked) =
                tokio::try_join!(unheard("task.failed"), unheard("task.blocked"))?;
            let stands = |id: &String| {
                self.obstacles.iter().any(|it| it.task_id == *id && it.interrupt_id.is_none())
            };
            signals.has_decisions =
                failed.iter().chain(&blocked).filter_map(|it| it.task_id.as_ref()).any(stands);
            signals.is_drained = self.open() == 0
                && !(unheard("task.done").await?.is_empty()
                    && unheard("task.cancelled").await?.is_empty());
        }
        Ok(signals)
    }
}

fn standing(swarm: &Swarm, run: &Run, id: JobId, task: Option<&Task>) -> Result<Standing> {
    let stored = swarm.records.standing(&id.key(run.id))?;
    Ok(stored.filter(|it| it.is_of(&run.terms.workspace, task)).unwrap_or_default())
}
