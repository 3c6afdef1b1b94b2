//! Runs a convergence's cycles, rolling over to a new chat when one is full or has lost a prompt.

use solweb_chat::Answer;
use solweb_core::Code;
use solweb_wire::Cause;

use super::{Driver, Step};
use crate::cycles::{Cycles, Message, STAGNATION};
use crate::judge::{self, Judgments};
use crate::workflow::{Halt, Work};
use crate::{Rollover, Status, verdict};

const MAX_GENERATIONS: u32 = 32;
/// Limits re-anchoring, because a chat in which others keep writing is not ours to use.
const MAX_REANCHORS: u32 = 3;

impl Driver {
    pub(super) async fn converge(&mut self) -> Step<Status> {
        loop {
            let Some(message) = self.cycles().message.clone() else {
                self.implement().await?;
                continue;
            };
            let answer = self.deliver(&message).await?;
            let cycles = self.cycles();
            let previous = cycles.feedback.replace(answer.text.clone());
            cycles.message = None;
            cycles.owes_summary = false;
            if let Some(token) = &message.token
                && let Some(status) = self.evaluate(&message, token, &answer, previous).await?
            {
                return Ok(status);
            }
            self.save()?;
        }
    }

    pub(super) fn cycles(&mut self) -> &mut Cycles {
        match &mut self.progress.work {
            Work::Cycles(cycles) => cycles,
            _ => unreachable!("only a convergence has cycles"),
        }
    }

    /// Records and evaluates a review. Returns the workflow's final status, or `None` if the
    /// implementer should continue.
    async fn evaluate(
        &mut self,
        message: &Message,
        token: &str,
        answer: &Answer,
        previous: Option<String>,
    ) -> Step<Option<Status>> {
        self.cycles().record(message, &answer.text);
        let cycles = self.cycles().clone();
        // A caller's candidate has now been reviewed, so there is nothing to resume.
        let pause = if cycles.agent.is_some() { Status::Paused } else { Status::Stopped };
        let view = &mut self.record.view;
        view.cycle = Some(cycles.reviewed);
        view.next_cycle = Some(cycles.reviewed + 1);
        view.compacted = message.is_compacted;
        self.check_model(answer, pause)?;
        if verdict::settles(&answer.text, token) && !message.is_compacted {
            self.record.view.next_cycle = None;
            self.remove_snapshot().await;
            return Ok(Some(Status::Settled));
        }
        if let Some(why) = verdict::slip(&answer.text, token) {
            self.alert(format!("Cycle {}: the review says SETTLED, but {why}.", cycles.reviewed));
        }
        if message.is_compacted {
            let (why, remedy) = match &message.unseen {
                Some(names) => (
                    format!("the reviewer could not be shown {names}"),
                    "Undo those changes, save the files as UTF-8, or name what is generated in .gitignore.",
                ),
                None => ("the packet was compacted".into(), "Show less."),
            };
            self.alert(format!("Cycle {}: {why}, so it could not settle.", cycles.reviewed));
            let note = format!("[From solweb: {why}, so it could not settle. {remedy}]");
            self.cycles().feedback = Some(format!("{}\n\n{note}", answer.text));
        }
        if cycles.is_stagnant() {
            return Err(Halt::new(
                Status::Stopped,
                Code::ConvergenceStagnant,
                format!(
                    "{STAGNATION} cycles in a row had the same outcome{}.",
                    if message.is_compacted {
                        ": a packet that could not show everything"
                    } else {
                        ""
                    }
                ),
            ));
        }
        if cycles.max_cycles.is_some_and(|most| cycles.reviewed >= most) {
            return Err(Halt::new(
                Status::Stopped,
                Code::CycleLimitReached,
                format!("It is not settled after cycle {}.", cycles.reviewed),
            ));
        }
        let review = self.review.clone();
        let judged = judge::of_review(
            &review.settings,
            &answer.text,
            previous.as_deref(),
            &cycles.contract.criteria,
        )
        .await;
        judged.iter().for_each(|text| self.alert(format!("Cycle {}: {text}", cycles.reviewed)));
        if !judged.is_empty() && review.settings.judgments == Judgments::Pause {
            return Err(Halt::new(pause, Code::Judged, judged.join(" ")));
        }
        Ok(cycles.agent.is_none().then_some(Status::Completed))
    }

    async fn deliver(&mut self, message: &Message) -> Step<Answer> {
        let (mut reanchors, mut was_lost) = (0, false);
        loop {
            let is_long = self.binding.messages >= self.review.settings.rollover_messages.get();
            if !self.progress.is_sending
                && (is_long || self.binding.is_full || self.binding.successor.is_some())
            {
                self.roll_over()?;
                continue;
            }
            let cycles = self.cycles();
            let summary = (cycles.owes_summary && !cycles.history.is_empty())
                .then(|| cycles.summary() + "\n\n");
            match self
                .send(
                    summary.unwrap_or_default() + &message.body,
                    message.files.clone(),
                    &message.texts,
                )
                .await
            {
                Err(halt) if halt.status == Status::Unknown => return Err(halt),
                // If a chat is full before its first message, something else is wrong, so do not
                // roll over.
                Err(_) if self.binding.is_full && self.binding.messages > 0 => {
                    self.progress.is_sending = false
                }
                Err(halt)
                    if halt.error.code == Code::Turn(Cause::HeadChanged)
                        && reanchors < MAX_REANCHORS =>
                {
                    reanchors += 1;
                    self.progress.is_sending = false;
                    self.anchor_on_finished_reply().await?;
                    self.alert(
                        "Someone else has added to the chat. The review goes on after that.".into(),
                    );
                }
                // A prompt never goes into the same chat twice, since the site may yet store the first.
                Err(halt)
                    if halt.error.code == Code::Turn(Cause::PromptLost)
                        && self.cycles().rollover == Rollover::Auto
                        && !was_lost =>
                {
                    was_lost = true;
                    self.alert("The prompt did not reach the chat.".into());
                    self.roll_over()?;
                }
                outcome => {
                    self.binding.is_full = false;
                    return outcome;
                }
            }
        }
    }

    fn roll_over(&mut self) -> Step<()> {
        let review = self.review.clone();
        let (_drivers, rollover) = (review.lock_drivers(), self.cycles().rollover);
        let mut successor = match &self.binding.successor {
            Some(name) => review.repository.binding(name)?,
            None if rollover == Rollover::Manual => {
                return Err(Halt::new(
                    Status::Paused,
                    Code::SuccessorRequired,
                    "The chat is full.",
                ));
            }
            None => self.binding.next_generation(),
        };
        if successor.generation > MAX_GENERATIONS {
            return Err(Halt::new(
                Status::Stopped,
                Code::GenerationLimitReached,
                format!("It has filled {MAX_GENERATIONS} chats."),
            ));
        }
        review.require_free(&successor.name)?;
        successor.last_review = self.binding.last_review.take();
        self.binding.successor = Some(successor.name.clone());
        let full = std::mem::replace(&mut self.binding, successor);
        self.record.view.binding = self.binding.name.clone();
        self.cycles().owes_summary = true;
        self.alert(format!(
            "The review has left {}, and goes on in {}.",
            full.name, self.binding.name
        ));
        Ok(self.save_with(Some(&full))?)
    }
}
