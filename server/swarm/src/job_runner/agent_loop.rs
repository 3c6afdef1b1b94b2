//! A job's agent loop: compose a message, get the reply, and run its tool calls.

use solweb_board::events::{self, EventKind};
use solweb_board::tasks::{Task, reading};
use solweb_chat::{Origin, Purpose};
use solweb_core::text::some_of;
use solweb_core::{Result, TaskId};
use solweb_system::threads::blocking;
use solweb_workspace::tools::{notes, overview};

use super::JobRunner;
use crate::agent::AgentSpec;
use crate::job::JobId;
use crate::repository::Selection;
use crate::session::Next;
use crate::toolset::Ending;
use crate::{EntryKind, Role, prompts};

const RECAP_STEPS: u32 = 30;
pub const MAX_NEW_EVENTS: u32 = 1000;
const NEEDED_TASKS: usize = 50;
/// The limit on the files that a message shows unasked. A small window allows fewer.
const MAX_PRELOADED_BYTES: usize = 60_000;

/// The reason that a session stopped.
pub enum Halt {
    Ended(Ending),
    JobSpent,
    RunSpent,
    /// The model could not be made to give a usable reply.
    Fault(String),
}

impl JobRunner {
    pub(super) fn role(&self) -> Result<Role> {
        self.swarm
            .settings
            .roles
            .get(self.assignment.as_ref().map_or("", |assignment| &assignment.role))
            .cloned()
    }

    /// Runs the agent loop until it halts. The final state is left unsaved, so that the caller can
    /// save it together with the consequences of the halt.
    pub(super) async fn run_agent(&mut self, agent: &AgentSpec<'_>) -> Result<Halt> {
        loop {
            let halt = match self.job.session.next(agent.role.effort) {
                Next::Compose => self.compose(agent).await?,
                Next::Ask { key, mut ask } => {
                    ask.origin = self.origin(agent);
                    self.ask(agent, &key, ask).await?
                }
                Next::Call(call) => self.run_call(agent, call).await.map(|()| None)?,
                Next::End(ending) => Some(Halt::Ended(ending)),
            };
            if let Some(halt) = halt {
                return Ok(halt);
            }
            self.save()?;
        }
    }

    fn origin(&self, agent: &AgentSpec) -> Origin {
        let session = &self.job.session;
        let is_new_chat =
            session.conversation().is_some_and(|it| !self.swarm.chat.knows(it).unwrap_or(true));
        let purpose = if session.owes_correction() {
            Purpose::Correction
        } else if session.is_successor() && is_new_chat {
            Purpose::Replay
        } else {
            Purpose::Prompt
        };
        let title = match agent.task {
            Some(task) if agent.is_judge => format!("Review: {}", task.spec.title),
            Some(task) => task.spec.title.clone(),
            None => "The orchestrator".into(),
        };
        Origin::new("swarm", purpose, &title)
    }

    async fn compose(&mut self, agent: &AgentSpec<'_>) -> Result<Option<Halt>> {
        if self.job.state.spent >= agent.budget {
            return Ok(Some(Halt::JobSpent));
        }
        let window = self.swarm.settings.windows[&agent.role.effort];
        if let Some(conversation) = self.job.session.conversation() {
            let is_full = self.job.session.is_full(window);
            if is_full
                || !self.job.session.was_opened_for(agent)
                || !self.swarm.chat.knows(conversation)?
            {
                self.job.session.roll_over();
                self.note(if is_full {
                    "Its conversation is full, and a new one takes over."
                } else {
                    "It goes on in a new conversation."
                });
            }
        }
        let is_opening = self.job.session.conversation().is_none();
        if !self.job.session.owes_correction() && !agent.is_judge {
            self.gather_news(agent.task, is_opening).await?;
        }
        if is_opening && !self.job.session.has_results() {
            self.show_files(agent.files.clone(), agent.brief.clone(), window).await?;
        }
        let opening = if is_opening { Some(self.opening(agent).await?) } else { None };
        self.save()?;

        let is_last = self.job.state.spent + 1 == agent.budget;
        let said = self.job.session.compose(agent, opening.as_deref(), window, is_last);
        self.job.state.spent += 1;
        self.entries.push((EntryKind::Prompt, said));
        if !self.store(true)? {
            self.job = self.swarm.repository.job(&self.key)?.unwrap_or_default();
            return Ok(Some(Halt::RunSpent));
        }
        self.locks.nudge.notify_one();
        Ok(None)
    }

    async fn gather_news(&mut self, task: Option<&Task>, is_opening: bool) -> Result<()> {
        match (&self.id, task) {
            (JobId::Task(_), Some(task)) => {
                let events = self.new_events(Some(task.id.clone())).await?;
                let news =
                    events.iter().filter_map(|event| prompts::for_worker(event, task, is_opening));
                news.for_each(|text| self.job.session.tell(text));
                Ok(())
            }
            (JobId::Orchestrator, _) => self.gather_board_news(is_opening).await,
            _ => Ok(()),
        }
    }

    /// Returns the latest events after the job's cursor, and advances the cursor past them.
    pub(super) async fn new_events(
        &mut self,
        task_id: Option<TaskId>,
    ) -> Result<Vec<events::Event>> {
        let after = Some(self.job.state.cursor);
        let list = events::List {
            after,
            task_id,
            latest: true,
            limit: Some(MAX_NEW_EVENTS),
            ..Default::default()
        };
        let events::Events { events, cursor, .. } = self.swarm.board.run(list).await?;
        self.job.state.cursor = cursor;
        Ok(events)
    }

    /// Returns what the owner has said about a task since the event `after`.
    pub(super) async fn owners_words(&self, task: &Task, after: i64) -> Result<Vec<String>> {
        let (task_id, kind) = (Some(task.id.clone()), EventKind::TaskTold.into());
        let list =
            events::List { after: Some(after), task_id, kind, latest: true, ..Default::default() };
        Ok(self.swarm.board.run(list).await?.events.iter().map(prompts::owners_words).collect())
    }

    /// Adds files to the next message: those under `paths`, and those that `text` names.
    pub(super) async fn show_files(
        &mut self,
        paths: Vec<String>,
        text: String,
        window: usize,
    ) -> Result<()> {
        let (context, budget) = (self.context(), MAX_PRELOADED_BYTES.min(window * 2 / 3));
        let preloaded = blocking(move || context.preload(&paths, &text, budget)).await?;
        preloaded.files.into_iter().for_each(|file| self.job.session.show_file(file));
        if !preloaded.left_out.is_empty() {
            let names = some_of(preloaded.left_out);
            self.job
                .session
                .tell(format!("These did not fit here. Read those that you need: {names}."));
        }
        Ok(())
    }

    async fn opening(&self, agent: &AgentSpec<'_>) -> Result<String> {
        let context = self.context();
        let (summary, note) = blocking(move || {
            (context.run(overview::Summary {}), context.run(notes::ReadNote::default()))
        })
        .await;
        let mut parts = vec![summary?.text];
        parts.extend(agent.task.and(self.run.config.goal.as_deref()).map(prompts::goal));
        parts.push(agent.brief.clone());
        if let Some(task) = agent.task {
            let get = |id: &TaskId| self.swarm.board.run(reading::Get { task_id: id.clone() });
            let needed: Vec<_> = task.spec.depends_on.iter().take(NEEDED_TASKS).map(get).collect();
            parts.extend(prompts::background(
                task,
                &futures_util::future::try_join_all(needed).await?,
            ));
            parts.extend(self.owners_words(task, 0).await?);
        }
        if self.job.session.is_successor() {
            let diff = if self.job.lane.is_some() && !agent.is_judge {
                Some(self.on_lane(|workspace, lane| workspace.changes(lane, 16_000)).await?.diff)
            } else {
                None
            };
            let steps = Selection {
                job: Some(&self.key),
                is_brief: true,
                limit: RECAP_STEPS,
                ..Default::default()
            };
            let steps = self.swarm.repository.entries(steps)?;
            parts.push(prompts::recap(note.ok().map(|it| it.text), diff, &steps));
        }
        Ok(parts.join("\n\n"))
    }
}
