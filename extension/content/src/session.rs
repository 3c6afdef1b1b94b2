//! Carries out orders, and remembers the last turn so that a host that was away can ask again.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::{AbortHandle, abortable};
use solweb_wire::profile::Profile;
use solweb_wire::{Action, Cause, Event, Fault, Order, Report, Ticket, ToPage};
use wasm_bindgen::prelude::*;

use crate::dom::{self, ElementExt};
use crate::follow::{Follower, Subject};
use crate::prepare::{Preparation, Prepared};

#[wasm_bindgen]
extern "C" {
    pub type Port;

    #[wasm_bindgen(method, catch, js_name = postMessage)]
    fn post_message(this: &Port, message: &str) -> Result<(), JsValue>;
}

#[derive(Default)]
struct Session {
    port: Option<Port>,
    profile: Option<Result<Rc<Profile>, Fault>>,
    turn: Option<Turn>,
    /// Ids of the prompts that this page has shown before a send, or sent.
    history: Vec<String>,
    /// Ids of the answers that it has streamed. It may be slow to draw them.
    answers: Vec<String>,
}

struct Turn {
    ticket: Ticket,
    stage: Stage,
    task: AbortHandle,
}

enum Stage {
    Preparing,
    Prepared(Prepared),
    /// With what has been reported that still matters.
    Following(Vec<Event>),
}

thread_local! {
    static SESSION: RefCell<Session> = RefCell::default();
}

pub fn receive(port: Port, message: &str) {
    let Ok(message) = serde_json::from_str::<ToPage<Profile>>(message) else { return };
    SESSION.with_borrow_mut(|session| {
        session.port = Some(port);
        match message {
            ToPage::Profile(profile) => session.profile = Some(checked(profile)),
            ToPage::Order(order) => session.obey(order),
        }
    });
}

impl Session {
    fn obey(&mut self, Order { ticket, action }: Order) {
        let profile = match self.profile.clone() {
            Some(Ok(profile)) => profile,
            Some(Err(fault)) => return self.post(ticket, Event::Failed(fault)),
            None => return,
        };
        let stage = self.turn.as_mut().filter(|turn| turn.ticket == ticket).map(|it| &mut it.stage);
        match (action, stage) {
            (Action::Prepare { place, prompt, effort, own_drafts }, _) => {
                let history = self.history.clone();
                let preparation = Preparation { place, prompt, effort, own_drafts, history };
                self.start(ticket, Stage::Preparing, prepare(ticket, profile, preparation));
            }
            (Action::Send { live }, Some(stage @ Stage::Prepared(_))) => {
                if let Stage::Prepared(prepared) = std::mem::replace(stage, Stage::Preparing) {
                    let task = send(ticket, profile, prepared, live);
                    self.start(ticket, Stage::Following(Vec::new()), task);
                }
            }
            (Action::Send { .. } | Action::Capture { .. }, Some(Stage::Following(events))) => {
                for event in events.clone() {
                    self.post(ticket, event);
                }
            }
            (Action::Send { .. }, _) | (Action::Capture { .. }, Some(_)) => {
                // Forgetting the preparation means that a Send still on its way cannot click.
                let fault = Cause::TabLost.because("The page was not prepared for the send.");
                if self.turn.as_ref().is_some_and(|turn| turn.ticket == ticket) {
                    let said = vec![Event::NotSent(fault.clone())];
                    self.start(ticket, Stage::Following(said), async {});
                }
                self.post(ticket, Event::NotSent(fault));
            }
            (Action::Capture { fresh: false, .. }, None) => self.post(ticket, Event::NeedsReload),
            (Action::Capture { place, prompt, message, .. }, None) => {
                let subject = Subject {
                    prompt,
                    head: place.head,
                    message,
                    earlier: Vec::new(),
                    clicked_here: false,
                    live: false,
                };
                self.start(ticket, Stage::Following(Vec::new()), async move {
                    follow(ticket, Follower::new(&profile, &subject)).await;
                });
            }
        }
    }

    fn start(&mut self, ticket: Ticket, stage: Stage, work: impl Future<Output = ()> + 'static) {
        let (work, task) = abortable(work);
        self.turn = Some(Turn { ticket, stage, task });
        wasm_bindgen_futures::spawn_local(async { work.await.unwrap_or_default() });
    }

    fn post(&self, ticket: Ticket, event: Event) {
        if let Some(port) = &self.port {
            // It fails while the worker is away. The host asks again when it is back.
            drop(port.post_message(&solweb_wire::encode(&Report { ticket, event })));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn prepare(ticket: Ticket, profile: Rc<Profile>, preparation: Preparation) {
    let outcome = preparation.run(&profile).await;
    SESSION.with_borrow_mut(|session| match (outcome, &mut session.turn) {
        (Ok(prepared), Some(turn)) if turn.ticket == ticket => {
            turn.stage = Stage::Prepared(prepared);
            session.post(ticket, Event::Prepared);
        }
        (Ok(_), _) => {}
        (Err(fault), _) => session.post(ticket, Event::NotSent(fault)),
    });
}

async fn send(ticket: Ticket, profile: Rc<Profile>, prepared: Prepared, live: bool) {
    let (page, button) = match prepared.send_button(&profile) {
        Ok(ready) => ready,
        Err(fault) => return report(ticket, Event::NotSent(fault)),
    };
    let Preparation { place, prompt, mut history, .. } = prepared.preparation;
    let unseen: Vec<_> =
        page.prompts().into_iter().map(|it| it.id).filter(|id| !history.contains(id)).collect();
    history.extend(unseen);
    let earlier = SESSION.with_borrow_mut(|session| {
        session.history = history;
        [&session.history[..], &session.answers, &page.answer_ids()].concat()
    });

    let subject =
        Subject { prompt, head: place.head, message: None, earlier, clicked_here: true, live };
    let follower = Follower::new(&profile, &subject);
    button.click();
    follow(ticket, follower).await;
}

async fn follow(ticket: Ticket, mut follower: Follower<'_>) {
    let end = follower.run(|event| report(ticket, event)).await;
    SESSION.with_borrow_mut(|session| session.answers.extend(follower.answer_ids()));
    report(ticket, end);
}

fn report(ticket: Ticket, event: Event) {
    SESSION.with_borrow_mut(|session| {
        if let Event::Accepted { message } = &event {
            session.history.push(message.clone());
        }
        if let Some(Turn { stage: Stage::Following(events), .. }) = &mut session.turn
            && !matches!(event, Event::Text { .. } | Event::Alive)
        {
            events.push(event.clone());
        }
        session.post(ticket, event);
    });
}

/// Only a browser can tell whether a selector is well formed.
fn checked(profile: Profile) -> Result<Rc<Profile>, Fault> {
    if let Some(bad) = profile.selectors().find(|selector| !dom::is_valid_selector(selector)) {
        return Err(Cause::BadProfile.because(format!("`{bad}` is not a valid CSS selector.")));
    }
    Ok(Rc::new(profile))
}
