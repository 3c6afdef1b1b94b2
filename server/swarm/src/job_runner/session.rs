//! A job's agent loop: compose a message, get the reply, and run its tool calls.

use solweb_board::events;
use solweb_board::tasks::{Task, reading};
use solweb_core::text::{clip, fair_share};
use solweb_toolcall::{Block, Choice, FollowUp, Offer};
use solweb_workspace::tools::{browsing, notes};

use super::{JobRunner, blocking, digest};
use crate::job::{JobId, Phase};
use crate::repository::Selection;
use crate::toolset::{Ending, Item};
use crate::{EntryKind, Result, Role, prompts};

/// A conservative estimate. Code has fewer bytes per token than prose, and a full conversation
/// silently loses its oldest text.
const BYTES_PER_TOKEN: usize = 3;
/// The limit on tool results per message. It is below `message_chars`, so that results do not need
/// a second message.
const MAX_RESULT_BYTES: usize = 100_000;
const RECAP_STEPS: u32 = 30;
const NEEDED_TASKS: usize = 50;

/// The role, prompts, tools and budget that a model works with.
pub struct AgentSpec<'a> {
    pub role: Role,
    pub system: String,
    pub toolset: Vec<Item>,
    /// The request made in the first message.
    pub brief: String,
    pub task: Option<&'a Task>,
    /// The maximum number of messages that the job may spend in total.
    pub budget: u32,
    /// Whether this is a reviewer, which must give a verdict and leaves no trace in the lane.
    pub is_judge: bool,
}

/// The reason that a session stopped.
pub enum Halt {
    Ended(Ending),
    JobSpent,
    RunSpent,
    /// The model could not be made to give a usable reply.
    Fault(String),
}

impl AgentSpec<'_> {
    pub fn offer(&self) -> Offer {
        Offer {
            tools: self.toolset.iter().map(|item| item.tool.clone()).collect(),
            choice: if self.is_judge { Choice::Required } else { Choice::Auto },
            ..Offer::default()
        }
    }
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
    pub(super) async fn talk(&mut self, part: &AgentSpec<'_>) -> Result<Halt> {
        loop {
            let halt = match &self.job.talk.phase {
                Phase::Composing => self.compose(part).await?,
                Phase::Asking(prompt) => self.ask(part, prompt.clone()).await?,
                Phase::Calling(_) => self.call_next(part).await?,
            };
            if let Some(halt) = halt {
                return Ok(halt);
            }
            self.save()?;
        }
    }

    /// Queues text for the next message to the model.
    pub(super) fn tell(&mut self, text: String) {
        self.job.talk.notes.push(text);
    }

    async fn compose(&mut self, part: &AgentSpec<'_>) -> Result<Option<Halt>> {
        if self.job.standing.spent >= part.budget {
            return Ok(Some(Halt::JobSpent));
        }
        let offer = part.offer();
        let room = self.swarm.settings.windows[&part.role.effort] * BYTES_PER_TOKEN;
        let setup = digest(&serde_json::json!([part.system, offer]).to_string());
        let talk = &mut self.job.talk;
        let sizes = || talk.results.iter().map(|(_, text)| text.len());
        let share = fair_share(sizes().collect(), MAX_RESULT_BYTES.min(room / 3));
        let unsaid = sizes().map(|size| size.min(share)).chain(talk.notes.iter().map(String::len));
        let fullness = (talk.bytes + unsaid.sum::<usize>()) as f64 / room as f64;
        if let Some(conversation) = &talk.conversation {
            let is_full = fullness > 0.85;
            if is_full || talk.digest != setup || !self.swarm.chat.knows(conversation)? {
                talk.roll_over();
                self.note(if is_full {
                    "Its conversation is full, and a new one takes over."
                } else {
                    "It goes on in a new conversation."
                });
            }
        }
        let is_opening = self.job.talk.conversation.is_none();
        if self.job.talk.correction.is_none() && !part.is_judge {
            self.gather_news(part.task, is_opening).await?;
        }
        let brief = if is_opening { Some(self.opening(part).await?) } else { None };
        self.save()?;

        let is_last = self.job.standing.spent + 1 == part.budget;
        let talk = &mut self.job.talk;
        let results: Vec<_> = (1..)
            .zip(&talk.results)
            .map(|(place, (name, text))| (name, place.to_string(), clip(text, share)))
            .collect();
        let warnings = [
            (is_last, prompts::LAST_MESSAGE),
            (!is_opening && fullness > 0.7 && !part.is_judge, prompts::NEARLY_FULL),
            (!is_opening && results.is_empty() && talk.notes.is_empty(), prompts::GO_ON),
        ];
        let news: Vec<_> = (brief.iter().map(|text| Block::User(text)))
            .chain(results.iter().map(|(name, id, content)| Block::Result { name, id, content }))
            .chain(talk.notes.iter().map(|text| Block::User(text)))
            .chain(warnings.iter().filter(|it| it.0).map(|it| Block::User(it.1)))
            .collect();
        let said = news.iter().map(Block::to_string).collect::<Vec<_>>().join("\n\n");
        let (prompt, said) = match &talk.correction {
            Some(correction) => (correction.clone(), correction.clone()),
            None if is_opening => (solweb_toolcall::opening(&offer, &part.system, &news), said),
            None => (FollowUp::plain(&offer, &news).render(), said),
        };
        talk.conversation.get_or_insert_with(solweb_chat::new_conversation);
        (talk.digest, talk.step, talk.bytes) = (setup, talk.step + 1, talk.bytes + prompt.len());
        talk.phase = Phase::Asking(prompt);
        self.job.standing.spent += 1;
        self.entries.push((EntryKind::Prompt, said));
        if !self.store(true)? {
            self.job = self.swarm.repository.job(&self.key)?.unwrap_or_default();
            return Ok(Some(Halt::RunSpent));
        }
        self.swarm.nudge.notify_one();
        Ok(None)
    }

    async fn gather_news(&mut self, task: Option<&Task>, is_opening: bool) -> Result<()> {
        match (&self.id, task) {
            (JobId::Task(_), Some(task)) => {
                let events = self.unheard(Some(task.id.clone())).await?;
                let news = events.iter().filter_map(|event| prompts::for_worker(event, is_opening));
                self.job.talk.notes.extend(news);
                Ok(())
            }
            (JobId::Orchestrator, _) => self.gather_board_news(is_opening).await,
            _ => Ok(()),
        }
    }

    /// Returns the latest 1,000 events after the job's cursor, and advances the cursor past them.
    pub(super) async fn unheard(&mut self, task_id: Option<String>) -> Result<Vec<events::Event>> {
        let after = Some(self.job.standing.cursor);
        let list =
            events::List { after, task_id, latest: true, limit: Some(1000), ..Default::default() };
        let events::Events { events, cursor, .. } = self.swarm.board.run(list).await?;
        self.job.standing.cursor = cursor;
        Ok(events)
    }

    async fn opening(&self, part: &AgentSpec<'_>) -> Result<String> {
        let place = self.place(true);
        let (summary, note) = blocking(move || {
            (place.run(browsing::Summary {}), place.run(notes::ReadNote::default()))
        })
        .await;
        let mut parts = vec![summary?.text, part.brief.clone()];
        if let Some(task) = part.task {
            let get = |id: &String| self.swarm.board.run(reading::Get { task_id: id.clone() });
            let needed: Vec<_> = task.spec.depends_on.iter().take(NEEDED_TASKS).map(get).collect();
            parts.extend(prompts::background(
                task,
                &futures_util::future::try_join_all(needed).await?,
            ));
        }
        if self.job.talk.is_successor {
            let diff = match self.job.lane.is_some() && !part.is_judge {
                true => Some(
                    self.on_lane(|workspace, lane| workspace.changes(lane, 16_000)).await?.diff,
                ),
                false => None,
            };
            let steps =
                Selection { job: Some(&self.key), is_brief: true, limit: RECAP_STEPS, after: None };
            let steps = self.swarm.repository.entries(steps)?;
            parts.push(prompts::recap(note.ok().map(|it| it.text), diff, &steps));
        }
        Ok(parts.join("\n\n"))
    }
}
