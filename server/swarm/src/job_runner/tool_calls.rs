//! Runs the tool calls in one reply.

use serde_json::{Value, json};
use solweb_wire::File;
use solweb_workspace::tools::browsing::Tree;
use solweb_workspace::tools::{Image, Output, Tool};

use super::session::{AgentSpec, Halt};
use super::{JobRunner, blocking};
use crate::job::{Calls, Phase};
use crate::toolset::{self, Act};
use crate::{EntryKind, Error, Result, prompts};

const MAX_CALLS: usize = 100;
const MAX_IMAGES: usize = 4;
/// The arguments that best identify a call, in order of preference, for its progress line.
const SUBJECTS: [&str; 7] =
    ["command", "pattern", "path", "title", "task_id", "question", "reason"];

impl AgentSpec<'_> {
    fn act(&self, name: &str) -> Option<Act> {
        self.toolset.iter().find(|item| item.tool.name == name).map(|item| item.act)
    }

    pub fn ends_with(&self, name: &str) -> bool {
        matches!(self.act(name), Some(Act::Ends))
    }
}

impl JobRunner {
    pub(super) async fn call_next(&mut self, part: &AgentSpec<'_>) -> Result<Option<Halt>> {
        let place = self.job.talk.results.len();
        let Some((name, mut arguments)) = self.calls().list.get(place).cloned() else {
            let ending = self.calls().ending.take();
            self.job.talk.phase = Phase::Composing;
            return Ok(ending.map(Halt::Ended));
        };
        if let Some(item) = part.toolset.iter().find(|item| item.tool.name == name) {
            item.tool.drop_blanks(&mut arguments);
        }
        let subject = SUBJECTS.iter().find_map(|it| arguments[it].as_str()).unwrap_or_default();
        let line = format!("{name} {subject}").trim_end().to_owned();
        let refusal = |why: &str| Err(Error::Invalid(why.into()));
        let outcome = match part.act(&name) {
            None => refusal("That tool is not on offer now."),
            Some(_) if place >= MAX_CALLS => {
                refusal("A block may have 100 calls. This one was not run.")
            }
            Some(act) if act.is_repeatable() => self.call(part, act, &name, arguments).await,
            Some(_) if self.calls().is_started => refusal(prompts::UNCERTAIN),
            Some(act) => {
                self.calls().is_started = true;
                self.save()?;
                self.call(part, act, &name, arguments).await
            }
        };
        self.calls().is_started = false;
        let (text, line) = match outcome {
            Ok(text) => (text, line),
            Err(
                error @ (Error::Workspace(solweb_workspace::Error::Closed(_))
                | Error::Board(solweb_board::Error::Storage(_))),
            ) => return self.save().and(Err(error)),
            Err(error) => {
                self.calls().has_failure = true;
                (format!("Error: {error}"), format!("{line}: {error}"))
            }
        };
        self.entries.push((EntryKind::Call, line));
        self.job.talk.results.push((name, text));
        Ok(None)
    }

    async fn call(
        &mut self,
        part: &AgentSpec<'_>,
        act: Act,
        name: &str,
        arguments: Value,
    ) -> Result<String> {
        match act {
            Act::InWorkspace(_, run) => {
                // Do not track `tree` as a read: every worker lists the project, and would then
                // conflict with any worker that adds a file.
                let place = self.place(part.is_judge || name == Tree::NAME);
                let Output { text, image, .. } = blocking(move || run(&place, arguments)).await?;
                let files = &mut self.job.talk.files;
                if image.is_some() && files.len() == MAX_IMAGES {
                    return Err(Error::Invalid(format!("A block may view {MAX_IMAGES} images.")));
                }
                files.extend(image.map(|Image { name, media_type, base64 }| File {
                    name,
                    media_type,
                    base64,
                }));
                Ok(text)
            }
            Act::OnBoard(_, run) => {
                self.admit_board_call(name, &arguments).await?;
                let is_creation = arguments.get("task_id").is_none();
                let output = run(self.swarm.board.clone(), arguments).await?;
                if is_creation {
                    let ids =
                        output["task_ids"].as_array().into_iter().flatten().chain([&output["id"]]);
                    self.adopt(ids.filter_map(Value::as_str).map(Into::into).collect()).await?;
                }
                Ok(output.to_string())
            }
            Act::Ends => {
                let ending = toolset::read(json!({"tool": name, "arguments": arguments}))?;
                let calls = self.calls();
                if calls.has_failure || calls.ending.is_some() {
                    calls.ending = None;
                    return Err(Error::Invalid(
                        "It did not count: another call of the block failed, or also ended your turn.".into(),
                    ));
                }
                calls.ending = Some(ending);
                Ok("Done.".into())
            }
        }
    }

    fn calls(&mut self) -> &mut Calls {
        match &mut self.job.talk.phase {
            Phase::Calling(calls) => calls,
            _ => unreachable!("calls are run only in that phase"),
        }
    }
}
