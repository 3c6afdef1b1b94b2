//! Runs the orchestrator from the time it wakes until it next sleeps.

use futures_util::future::try_join_all;
use serde_json::Value;
use solweb_board::events;
use solweb_board::tasks::{Block, BlockKind, Spec, Status, Task, editing, leases, reading};
use solweb_core::{Code, Operation, Result, TaskId};

use super::JobRunner;
use super::agent_loop::{Halt, MAX_NEW_EVENTS};
use super::task::NO_REPLY;
use crate::agent::AgentSpec;
use crate::job::{JobId, Stage};
use crate::prompts;
use crate::roles::ORCHESTRATOR;
use crate::runner::{BoardSnapshot, WORKER_PREFIX};
use crate::toolset::{self, AskOwner, Ending};

const LISTED_TASKS: usize = 15;
/// These say what a project is, and how it is tested.
const OVERVIEW_FILES: [&str; 6] =
    ["package.json", "pyproject.toml", "Cargo.toml", "go.mod", "Makefile", "README*"];
const NEWS_BYTES: usize = 40_000;

impl JobRunner {
    pub(super) async fn lead(&mut self) -> Result<()> {
        if self.job.state.spent == 0 {
            let last = events::List { latest: true, limit: Some(1), ..Default::default() };
            self.job.state.cursor = self.swarm.board.run(last).await?.cursor;
        }
        if self.job.state.stage == Stage::Rest {
            self.job.reopen();
            self.job.is_due_an_overview = true;
            self.save()?;
        }
        let (role, roles) = (self.role()?, &self.swarm.settings.roles);
        let pool =
            self.run.config.roles.iter().map(|name| roles.get(name)).collect::<Result<Vec<_>>>()?;
        let agent = AgentSpec {
            system: prompts::system(&role, &prompts::orchestrator(&self.run, &pool), &self.run),
            toolset: toolset::for_orchestrator(),
            brief: format!("The goal:\n{}", self.run.config.goal.as_deref().unwrap_or_default()),
            task: None,
            files: OVERVIEW_FILES.map(Into::into).into(),
            budget: u32::MAX,
            is_judge: false,
            role,
        };
        self.close_questions().await?;
        let mut may_be_reminded = true;
        let trouble = loop {
            let ending = match self.run_agent(&agent).await? {
                Halt::RunSpent | Halt::JobSpent => return Ok(()),
                Halt::Fault(why) => break format!("The orchestrator could get no reply. {why}"),
                Halt::Ended(ending) => ending,
            };
            let has_open_tasks = BoardSnapshot::take(&self.swarm, &self.run).await?.open() > 0;
            self.job.summary = match ending {
                Ending::ReportBlocker(blocker) => {
                    break format!("The orchestrator is blocked: {}", blocker.reason);
                }
                Ending::AskOwner(asked) => {
                    self.put_question(asked).await.map(|()| String::new())?
                }
                Ending::Final(text) if has_open_tasks || self.has_done_a_task().await? => text,
                Ending::Final(text) => {
                    break format!("No task was done. The orchestrator says: {text}");
                }
                _ if has_open_tasks => String::new(),
                _ if std::mem::take(&mut may_be_reminded) => {
                    self.job.session.tell(prompts::NOTHING_TO_WAIT_FOR.into());
                    continue;
                }
                _ => break "The orchestrator waits, though no task is open.".into(),
            };
            self.job.state.stage = Stage::Rest;
            self.job.state.has_rested = true;
            return self.save();
        };
        self.job.session.tell("The run stopped here, and the owner has started it again.".into());
        self.job.is_due_an_overview = true;
        self.save().and(Err(Code::Conflict.because(trouble)))
    }

    /// Checks that the orchestrator may make this board call. It must not ask for what no
    /// worker can do, weaken the checks on the owner's tasks, or lift a block that needs the
    /// owner.
    pub(super) async fn admit_board_call(&self, name: &str, arguments: &Value) -> Result<()> {
        self.run
            .config
            .check_verify(arguments["verify"].as_str())
            .map_err(|why| Code::InvalidRequest.because(why))?;
        if arguments["capabilities"].is_array() {
            self.require_role_for(arguments)?;
        }
        if let Some(id) = arguments["task_id"].as_str() {
            let task = self.swarm.board.run(reading::Get { task_id: id.into() }).await?;
            let moves =
                arguments["clear"].as_array().is_some_and(|it| it.contains(&"project".into()));
            if !self.run.owns(&task) || moves || !arguments["project"].is_null() {
                return Err(Code::InvalidRequest
                    .because("Only this project's tasks are yours, and they stay in it."));
            }
        }
        // A cancelled task can be retried, which would lift its block too.
        let unblocks = [editing::Resolve::NAME, editing::Cancel::NAME].contains(&name);
        if let Some(id) = arguments["task_id"].as_str().filter(|_| unblocks) {
            let block = self.swarm.board.run(reading::Get { task_id: id.into() }).await?.blocked;
            let needs_owner = |it: Block| {
                it.interrupt_id.is_some()
                    || it.kind == BlockKind::Human && !it.reason.starts_with(NO_REPLY)
            };
            if block.is_some_and(needs_owner) {
                let why = format!("Task {id} waits for the owner, and only they can let it go on.");
                return Err(Code::InvalidRequest.because(why));
            }
        }
        let mut cleared = arguments["clear"].as_array().into_iter().flatten();
        let weakens =
            arguments["verify"].is_string() || cleared.any(|it| it == "verify" || it == "review");
        let Some(id) = arguments["task_id"].as_str().filter(|_| weakens) else { return Ok(()) };
        let state = self.swarm.repository.state(&JobId::Task(id.into()).key(self.run.id))?;
        let refusal = || {
            Code::InvalidRequest.because(format!(
                "Task {id} is not yours, so its `verify` and `review` stay. Ask the owner."
            ))
        };
        state.filter(|it| it.is_planned).map(drop).ok_or_else(refusal)
    }

    fn require_role_for(&self, arguments: &Value) -> Result<()> {
        let list = |name| serde_json::from_value(arguments[name].clone()).unwrap_or_default();
        let spec =
            Spec { capabilities: list("capabilities"), writes: list("writes"), ..Spec::default() };
        let role =
            self.swarm.settings.roles.assign_role(&spec, (None, false), &self.run.config.roles);
        role.map(drop).map_err(|why| {
            Code::InvalidRequest
                .because(format!("{why} Leave `capabilities` out, and name a `role`."))
        })
    }

    /// Marks new tasks as the orchestrator's.
    pub(super) async fn adopt(&self, ids: Vec<TaskId>) -> Result<()> {
        let get = |task_id| self.swarm.board.run(reading::Get { task_id });
        for task in try_join_all(ids.into_iter().map(get)).await? {
            let mut job_runner = JobRunner::open(
                &self.swarm,
                &self.run,
                &self.locks,
                JobId::Task(task.id.clone()),
                Some(&task),
            )?;
            job_runner.job.state.is_planned = true;
            job_runner.save()?;
        }
        Ok(())
    }

    /// Posts the orchestrator's question as an interrupt. An interrupt needs a task, so this
    /// creates one that no worker can claim. After a crash, both may already exist.
    async fn put_question(&self, AskOwner { question, options }: AskOwner) -> Result<()> {
        let board = &self.swarm.board;
        let task_id = TaskId::from(format!("r{}-question-{}", self.run.id, self.job.state.spent));
        let create = editing::Create {
            id: Some(task_id.clone()),
            title: "A question from the orchestrator".into(),
            capabilities: vec![ORCHESTRATOR.into()],
            project: Some(self.run.config.workspace.clone()),
            ..Default::default()
        };
        // The task already exists after a crash, and `adopt` fails if it is missing.
        let _ = board.run(create).await;
        self.adopt(vec![task_id.clone()]).await?;
        match board.run(super::task::interrupt(task_id, None, &question, &options)).await {
            Err(error) if error.code == Code::Conflict => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn close_questions(&self) -> Result<()> {
        let board = &self.swarm.board;
        for task in BoardSnapshot::take(&self.swarm, &self.run).await?.answered {
            let claim = leases::Claim {
                worker: format!("{WORKER_PREFIX}{ORCHESTRATOR}"),
                task_id: Some(task.id.clone()),
                capabilities: task.spec.capabilities.clone(),
                ..Default::default()
            };
            if let Some(lease) = board.run(claim).await?.lease.or(task.lease().cloned()) {
                board
                    .run(leases::Release { task_id: task.id, lease, ..Default::default() })
                    .await?;
            }
        }
        Ok(())
    }

    async fn has_done_a_task(&self) -> Result<bool> {
        let latest = reading::ListTop {
            status: Some(Status::Done),
            project: Some(self.run.config.workspace.clone()),
            limit: LISTED_TASKS,
            ..Default::default()
        };
        let is_work = |task: &Task| {
            task.updated_at >= self.run.started_at && task.spec.capabilities != [ORCHESTRATOR]
        };
        Ok(self.swarm.board.run(latest).await?.iter().any(is_work))
    }

    pub(super) async fn gather_board_news(&mut self, is_opening: bool) -> Result<()> {
        let board = self.swarm.board.clone();
        let (mut news, mut room) = (Vec::new(), NEWS_BYTES);
        let events = self.new_events(None).await?;
        let mut is_cut = events.len() == MAX_NEW_EVENTS as usize;
        for event in events.iter().rev() {
            let Some(task_id) = event.task_id.clone() else { continue };
            let Ok(task) = board.run(reading::Get { task_id }).await else { continue };
            let Some(line) =
                prompts::for_orchestrator(event, &task).filter(|_| self.run.owns(&task))
            else {
                continue;
            };
            let Some(left) = room.checked_sub(line.len()) else {
                is_cut = true;
                break;
            };
            room = left;
            news.push(line);
        }
        news.extend(is_cut.then(|| "Earlier news is left out.".into()));
        news.reverse();
        if std::mem::take(&mut self.job.is_due_an_overview) || is_opening {
            let statuses =
                [Status::Blocked, Status::Failed, Status::Claimed, Status::Ready, Status::Waiting];
            let list = |status| {
                board.run(reading::ListTop {
                    status: Some(status),
                    project: Some(self.run.config.workspace.clone()),
                    limit: LISTED_TASKS,
                    ..Default::default()
                })
            };
            let mut tasks = try_join_all(statuses.map(list)).await?.concat();
            let snapshot = BoardSnapshot::take(&self.swarm, &self.run).await?;
            tasks.retain(|task| match task.status {
                Status::Failed => snapshot.obstacles.iter().any(|it| it.task_id == task.id),
                _ => snapshot.left_alone.iter().all(|it| it.task_id != task.id),
            });
            news.push(prompts::board(&tasks, &snapshot.obstacles));
            if snapshot.open() == 0 {
                news.extend(self.swarm.recheck(&self.run, &self.locks).await?);
            }
        }
        if !news.is_empty() {
            self.job.session.tell(news.join("\n\n"));
        }
        Ok(())
    }
}
