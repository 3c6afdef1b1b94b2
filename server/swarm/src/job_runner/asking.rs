//! Gets one reply from the model, waiting through pauses and recovering from faults.

use std::time::Duration;

use solweb_chat::{Answer, Ask, Delivery, Failure};
use solweb_toolcall::{Block, Context};
use solweb_wire::{Cause, Effort, Fault, Pick};

use super::JobRunner;
use super::session::{AgentSpec, Halt};
use crate::job::{Calls, Phase};
use crate::toolset::Ending;
use crate::{EntryKind, Result};

/// The maximum number of consecutive retries in a new conversation. Beyond that, the conversation
/// is not the cause of the fault.
const MAX_FRESH_CHATS: u32 = 2;
const MIN_WAIT: Duration = Duration::from_secs(1);

impl JobRunner {
    /// Sends the prompt and handles the reply. Calling this again with the same prompt and step
    /// never sends the prompt twice.
    pub(super) async fn ask(
        &mut self,
        part: &AgentSpec<'_>,
        prompt: String,
    ) -> Result<Option<Halt>> {
        let (talk, effort) = (&self.job.talk, part.role.effort);
        let conversation = talk.conversation.clone().unwrap_or_else(solweb_chat::new_conversation);
        let key = format!("swarm/{}/{}", conversation.0, talk.step);
        let files = if talk.correction.is_some() { Vec::new() } else { talk.files.clone() };
        self.swarm.occupy(
            self.assignment.as_ref().map_or("", |assignment| &assignment.name),
            &conversation,
        );
        let ask = Ask {
            conversation: conversation.clone(),
            prompt,
            files,
            effort,
            pick: Pick::Current,
            must_be_exact: true,
            live: false,
        };
        let Failure { fault, reach } = match self.swarm.chat.ask(&key, ask, |_| {}).await {
            Ok(answer) => return Ok(self.read(part, answer)),
            Err(failure) => failure,
        };
        let is_passing = fault.cause.pauses()
            || matches!(fault.cause, Cause::QueueFull | Cause::NoBrowser | Cause::HostStopped)
            || self.swarm.chat.status().browser.is_err();
        if reach == Delivery::Unknown {
            // A reply that is never read has no effect, so the job can safely continue in another
            // conversation.
            self.swarm.chat.abandon_unknown(&conversation)?;
        }
        if !is_passing {
            let is_hopeless = matches!(fault.cause, Cause::Cancelled | Cause::EffortUnavailable);
            return Ok(self.change_chat(fault.to_string(), is_hopeless));
        }
        if matches!(reach, Delivery::Sent | Delivery::Unknown) {
            self.job.talk.roll_over();
        }
        self.wait_until_resumed(&fault, effort).await;
        Ok(None)
    }

    async fn wait_until_resumed(&self, fault: &Fault, effort: Effort) {
        tracing::debug!(code = fault.cause.code(), "a worker waits");
        let mut changes = self.swarm.chat.changes();
        tokio::time::sleep(MIN_WAIT).await;
        let is_held_up = || {
            let status = self.swarm.chat.status();
            status.browser.is_err() || status.pauses.iter().any(|it| it.fault.covers(effort))
        };
        while is_held_up() && changes.changed().await.is_ok() {}
    }

    fn change_chat(&mut self, why: String, is_hopeless: bool) -> Option<Halt> {
        let talk = &mut self.job.talk;
        talk.roll_over();
        talk.faults += 1;
        if is_hopeless || talk.faults > MAX_FRESH_CHATS {
            talk.faults = 0;
            return Some(Halt::Fault(why));
        }
        self.note(format!("It goes on in a new conversation. {why}"));
        None
    }

    fn read(
        &mut self,
        part: &AgentSpec<'_>,
        Answer { text, used_sandbox, .. }: Answer,
    ) -> Option<Halt> {
        let (talk, offer) = (&mut self.job.talk, &part.offer());
        let results =
            talk.results.iter().map(|(name, content)| Block::Result { name, id: "", content });
        let history = &results.chain([Block::User(&part.brief)]).collect::<Vec<_>>();
        let corrected = talk.correction.is_some();
        let context = Context { offer, system: &part.system, history, used_sandbox, corrected };
        let message = solweb_toolcall::parse(&text, &context);
        talk.bytes += text.len();
        talk.phase = Phase::Composing;
        self.entries.push((EntryKind::Reply, text));
        let message = match message {
            Ok(message) => message,
            Err(violation) if corrected => {
                return self
                    .change_chat(format!("The reply was malformed twice. {violation}"), false);
            }
            Err(violation) => {
                talk.correction = Some(solweb_toolcall::correction(offer, &violation));
                return None;
            }
        };
        (talk.results, talk.notes, talk.files) = Default::default();
        (talk.correction, talk.faults) = (None, 0);
        if message.calls.is_empty() {
            return Some(Halt::Ended(Ending::Final(message.content)));
        }
        let mut list: Vec<_> =
            message.calls.into_iter().map(|it| (it.name, it.arguments)).collect();
        // Run ending calls last, because an ending counts only if the other calls succeeded.
        list.sort_by_key(|(name, _)| part.ends_with(name));
        talk.phase = Phase::Calling(Calls { list, ..Calls::default() });
        None
    }
}
