//! The fake browser: it carries out the host's commands against the fake site.

use std::collections::HashMap;
use std::time::Duration;

use solweb_chat::Link;
use solweb_wire::{
    Action, AttemptId, Body, Command, Draft, Event, Markup, PageEvent, PageState, Reply, ToBrowser,
    ToHost, TurnId,
};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::{Prompt, Response, Site};

const ALIVE_INTERVAL: Duration = Duration::from_secs(30);

struct Browser {
    site: Site,
    drafts: HashMap<TurnId, Draft>,
    replies: JoinSet<()>,
}

/// The way back to the host, for one attempt's events.
#[derive(Clone)]
struct Reporter {
    attempt_id: AttemptId,
    events: mpsc::UnboundedSender<PageEvent>,
}

pub async fn serve(mut link: Link, site: Site) {
    let mut browser = Browser { site, drafts: HashMap::new(), replies: JoinSet::new() };
    let (sender, mut events) = mpsc::unbounded_channel();
    loop {
        tokio::select! {
            Some(event) = events.recv() => link.handle_message(ToHost::PageEvent(event)),
            Some(message) = link.outgoing.recv() => {
                if let ToBrowser::Command { command: Command { attempt_id, action }, .. } = message {
                    browser.handle_action(action, Reporter { attempt_id, events: sender.clone() });
                }
            }
        }
    }
}

impl Browser {
    fn handle_action(&mut self, action: Action, reporter: Reporter) {
        let turn = reporter.attempt_id.turn;
        match action {
            Action::Prepare(draft) => {
                self.drafts.insert(turn, *draft);
                reporter.send(Event::Prepared { clock: solweb_core::wall_clock() });
            }
            Action::Send { .. } => {
                let draft = self.drafts.remove(&turn).expect("the page was prepared");
                let (prompt, response) = self.site.receive(draft);
                self.replies.spawn(reporter.follow(prompt, response));
            }
            Action::Capture { sought, stop: false, .. } => {
                let stored = self.site.stored(sought.position.url.as_deref());
                match stored.into_iter().rfind(|(prompt, _)| prompt.text == sought.prompt) {
                    Some((prompt, response)) => {
                        self.replies.spawn(reporter.follow(prompt, response));
                    }
                    None => reporter.send(Event::Absent),
                }
            }
            Action::Look { position, repair: false } => {
                let stored = self.site.stored(position.url.as_deref());
                let prompts = stored.iter().map(|(prompt, _)| prompt.message_id()).collect();
                reporter.send(Event::Seen(PageState { prompts, ..PageState::default() }));
            }
            Action::Probe | Action::CheckAccess(_) => reporter.send(Event::Here),
            action => unimplemented!("the fake browser does not model {action:?}"),
        }
    }
}

impl Reporter {
    fn send(&self, event: Event) {
        // A browser that has been closed reports nothing.
        let _ = self.events.send(PageEvent { attempt_id: self.attempt_id, event });
    }

    async fn follow(self, prompt: Prompt, response: Response) {
        let outcome = match response {
            Response::Refusal(fault) => return self.send(Event::NotSent(fault)),
            Response::Lost => return self.send(Event::Absent),
            Response::Failure(fault) => Err(fault),
            Response::Answer { text, delay } => Ok((text, delay)),
        };
        self.send(Event::Accepted { message: prompt.message_id() });
        self.send(Event::Located { url: prompt.chat.clone() });
        let (text, delay) = match outcome {
            Ok(answer) => answer,
            Err(fault) => return self.send(Event::Failed(fault)),
        };
        let end = prompt.received_at + delay;
        while Instant::now() < end {
            sleep_until(end.min(Instant::now() + ALIVE_INTERVAL)).await;
            self.send(Event::Alive);
        }
        let messages = vec![Markup { text, references: Vec::new() }];
        let reply = Reply::of(Body::Markup { messages, has_components: false });
        self.send(Event::Finished { reply, message: prompt.message_id(), url: Some(prompt.chat) });
    }
}
