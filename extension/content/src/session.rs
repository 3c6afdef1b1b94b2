//! Carries out commands, and remembers the last turn so that a host that was disconnected can ask for
//! it again.

use std::cell::RefCell;

use futures_util::future::{AbortHandle, LocalBoxFuture, abortable};
use solweb_wire::profile::Profile;
use solweb_wire::{
    Action, AttemptId, Cause, Command, Draft, Event, Fault, Fingerprint, FromPage, Millis,
    PageEvent, Sought, ToPage, Vacancy,
};
use wasm_bindgen::prelude::*;

use crate::change_watcher::ChangeWatcher;
use crate::decode::decode;
use crate::dom;
use crate::follow::{Click, Follower, Subject};
use crate::page::Page;
use crate::prepare::{Preparation, Prepared};
use crate::{chat_list, composer, fallback, look, observed_responses, recorder, stop, survey};

#[wasm_bindgen]
extern "C" {
    pub type Port;

    #[wasm_bindgen(method, catch, js_name = postMessage)]
    fn post_message(this: &Port, message: &str) -> Result<(), JsValue>;
}

#[derive(Default)]
struct Session {
    port: Option<Port>,
    profile: Option<Result<&'static Profile, Fault>>,
    /// The message that brought the profile.
    profile_message: String,
    turn: Option<Turn>,
    /// The ids of the prompts that this page has sent, or has shown before a send.
    history: Vec<String>,
    /// The ids of the messages in each reply that this page has streamed. It may be slow to render
    /// them.
    replies: Vec<Vec<String>>,
    own_drafts: Vec<Fingerprint>,
    /// Whether files of ours may be in the composer, or still uploading.
    has_unsent_files: bool,
    awaits_stops_end: bool,
}

struct Turn {
    attempt_id: AttemptId,
    stage: Stage,
    task: AbortHandle,
}

enum Stage {
    Preparing,
    Prepared(Box<Prepared>),
    /// The page is following the reply. It keeps the reported events that may need to be repeated.
    Following(Vec<Event>),
}

thread_local! {
    static SESSION: RefCell<Session> = RefCell::default();
}

pub fn receive(port: Port, text: &str) {
    let Some(message) = decode::<ToPage<Profile>>(text) else { return };
    SESSION.with_borrow_mut(|session| {
        session.port = Some(port);
        match message {
            // A worker that has restarted sends the same profile, and what was found still holds.
            ToPage::Profile(_) if session.profile_message == text => {}
            ToPage::Profile(profile) => {
                text.clone_into(&mut session.profile_message);
                session.profile = Some(checked(profile));
            }
            ToPage::Command(command) => session.handle_command(command),
            ToPage::Vacate => session.vacate(),
        }
    });
}

impl Session {
    fn handle_command(&mut self, Command { attempt_id, action }: Command) {
        let profile = match self.profile.clone() {
            Some(Ok(profile)) => profile,
            Some(Err(fault)) => return self.post(attempt_id, Event::Failed(fault)),
            None => return,
        };
        let stage =
            self.turn.as_mut().filter(|turn| turn.attempt_id == attempt_id).map(|it| &mut it.stage);
        match (action, stage) {
            (Action::Probe, _) => self.post(attempt_id, Event::Here),
            (Action::Survey(position), _) => self.start(attempt_id, Stage::Preparing, async move {
                report(attempt_id, Event::Surveyed(survey::run(profile, &position).await.into()));
            }),
            (Action::Look { position, repair }, _) => {
                self.start(attempt_id, Stage::Preparing, async move {
                    report(
                        attempt_id,
                        look::run(profile, &position, repair, &|event| report(attempt_id, event))
                            .await
                            .map_or_else(Event::Failed, Event::Seen),
                    );
                })
            }
            (Action::ListChats(mark), _) => {
                // This attempt has been sent. A page that is preparing would say that it has not.
                self.start(attempt_id, Stage::Following(vec![Event::NeedsReload]), async move {
                    let listed = chat_list::read(profile, &mark).await;
                    report(attempt_id, listed.map_or_else(Event::Failed, Event::Listed));
                })
            }
            (Action::ListModels, _) => self.start(attempt_id, Stage::Preparing, async move {
                let listed = look::list_models(profile, &|event| report(attempt_id, event)).await;
                report(attempt_id, listed.map_or_else(Event::Failed, Event::Models));
            }),
            (Action::Restore { theirs, ours }, _) => {
                self.start(attempt_id, Stage::Preparing, async move {
                    let restored = look::restore(profile, &theirs, &ours).await;
                    report(attempt_id, restored.map_or_else(Event::Failed, |()| Event::Here));
                })
            }
            (Action::CheckAccess(effort), _) => {
                self.start(attempt_id, Stage::Preparing, async move {
                    report(
                        attempt_id,
                        survey::check_access(profile, effort)
                            .await
                            .map_or_else(Event::Failed, |()| Event::Here),
                    );
                })
            }
            (Action::Prepare(_), _) if self.has_unsent_files => {
                let fault = Cause::TabLost.because("The composer holds files from an earlier try.");
                self.post(attempt_id, Event::NotSent(fault));
            }
            (Action::Prepare(draft), _) => {
                self.own_drafts.clone_from(&draft.own_drafts);
                recorder::set_on(draft.is_recorded);
                fallback::report_again();
                self.has_unsent_files = !draft.files.is_empty();
                let preparation = Preparation { draft: *draft, history: self.history.clone() };
                self.start(attempt_id, Stage::Preparing, prepare(attempt_id, profile, preparation));
            }
            (Action::Send { live, not_after }, Some(stage @ Stage::Prepared(_))) => {
                if let Stage::Prepared(prepared) = std::mem::replace(stage, Stage::Preparing) {
                    let task = send(attempt_id, profile, *prepared, live, not_after);
                    self.start(attempt_id, Stage::Following(Vec::new()), task);
                }
            }
            (Action::Capture { sought, stop: true, .. }, Some(Stage::Following(events)))
                if !events.iter().any(is_outcome) =>
            {
                let stage = Stage::Following(std::mem::take(events));
                let is_last =
                    self.history.last() == sought.message.as_ref() || sought.message.is_none();
                self.start(attempt_id, stage, async move {
                    report(attempt_id, stop::press(profile, &sought, is_last).await);
                });
            }
            (Action::Send { .. } | Action::Capture { .. }, Some(Stage::Following(events))) => {
                for event in events.clone() {
                    self.post(attempt_id, event);
                }
            }
            (Action::Send { .. }, _) | (Action::Capture { .. }, Some(_)) => {
                // Discard the preparation, so that a Send still in transit cannot click.
                let fault = Cause::TabLost.because("The page was not prepared for the send.");
                if self.turn.as_ref().is_some_and(|turn| turn.attempt_id == attempt_id) {
                    let said = vec![Event::NotSent(fault.clone())];
                    self.start(attempt_id, Stage::Following(said), async {});
                }
                self.post(attempt_id, Event::NotSent(fault));
            }
            (Action::Capture { fresh: false, .. }, None) => {
                self.post(attempt_id, Event::NeedsReload)
            }
            (Action::Capture { sought, stop: true, .. }, None) => {
                self.start(attempt_id, Stage::Following(Vec::new()), async move {
                    report(attempt_id, stop::press(profile, &sought, false).await);
                });
            }
            (Action::Capture { sought, .. }, None) => {
                let subject = Subject { sought, earlier: Vec::new(), click: None };
                self.start(attempt_id, Stage::Following(Vec::new()), async move {
                    follow(attempt_id, Follower::new(profile, &subject)).await;
                });
            }
        }
    }

    fn vacate(&mut self) {
        self.turn = None;
        let profile = self.profile.clone().and_then(Result::ok);
        let page = profile.and_then(|profile| Page::detect(profile).ok()?);
        let is_ours = |draft: String| {
            !draft.is_empty() && self.own_drafts.contains(&Fingerprint::of_draft(&draft))
        };
        if let Some(page) = page.filter(|page| composer::text(*page).is_some_and(is_ours)) {
            composer::clear_soon(page);
        }
        let vacancy = if dom::window().navigator().user_activation().has_been_active() {
            Vacancy::InUse
        } else if page.is_some_and(|page| page.shows_stop()) {
            Vacancy::Generating
        } else {
            Vacancy::Vacant
        };
        if let Some(profile) =
            profile.filter(|_| vacancy == Vacancy::Generating && !self.awaits_stops_end)
        {
            wasm_bindgen_futures::spawn_local(vacate_after_stop(profile));
            self.awaits_stops_end = true;
        }
        self.say(&FromPage::Vacancy(vacancy));
    }

    fn start(
        &mut self,
        attempt_id: AttemptId,
        stage: Stage,
        work: impl Future<Output = ()> + 'static,
    ) {
        self.start_boxed(attempt_id, stage, Box::pin(work));
    }

    /// Does the work of `start`, which would otherwise be compiled once for each command.
    fn start_boxed(
        &mut self,
        attempt_id: AttemptId,
        stage: Stage,
        work: LocalBoxFuture<'static, ()>,
    ) {
        let (work, task) = abortable(work);
        self.turn = Some(Turn { attempt_id, stage, task });
        wasm_bindgen_futures::spawn_local(async { work.await.unwrap_or_default() });
    }

    fn post(&self, attempt_id: AttemptId, event: Event) {
        if let Some(fallbacks) = fallback::take_news() {
            self.post(attempt_id, Event::FellBack(fallbacks));
        }
        self.say(&FromPage::PageEvent(PageEvent { attempt_id, event }));
    }

    fn say(&self, message: &FromPage) {
        if let Some(port) = &self.port {
            // Posting fails while the worker is disconnected. The host asks again once it is back.
            let _ = port.post_message(&solweb_wire::encode(message));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Vacates the page again as soon as Stop disappears. Stop stays for a moment after a reply, and a
/// busy swarm would pile up tabs until the next sweep.
async fn vacate_after_stop(profile: &'static Profile) {
    let change_watcher = ChangeWatcher::new();
    while matches!(Page::detect(profile), Ok(Some(page)) if page.shows_stop()) {
        change_watcher.changed(None).await;
    }
    SESSION.with_borrow_mut(|session| {
        session.awaits_stops_end = false;
        if session.turn.is_none() {
            session.vacate();
        }
    });
}

async fn prepare(attempt_id: AttemptId, profile: &'static Profile, preparation: Preparation) {
    let outcome = preparation.run(profile, &|event| report(attempt_id, event)).await;
    SESSION.with_borrow_mut(|session| match (outcome, &mut session.turn) {
        (Ok(prepared), Some(turn)) if turn.attempt_id == attempt_id => {
            turn.stage = Stage::Prepared(prepared.into());
            session.post(attempt_id, Event::Prepared { clock: dom::clock() });
        }
        (Ok(_), _) => {}
        (Err(fault), _) => session.post(attempt_id, Event::NotSent(fault)),
    });
}

async fn send(
    attempt_id: AttemptId,
    profile: &'static Profile,
    prepared: Prepared,
    live: bool,
    not_after: Millis,
) {
    let (page, button) = match prepared.send_button(profile) {
        Ok(ready) => ready,
        Err(fault) => return report(attempt_id, Event::NotSent(fault)),
    };
    let Preparation { draft: Draft { position, prompt, effort, follows_stop, .. }, mut history } =
        prepared.preparation;
    let unseen: Vec<_> =
        page.prompts().into_iter().map(|it| it.id).filter(|id| !history.contains(id)).collect();
    history.extend(unseen);
    let mut parents = page.answer_ids_of(position.head.as_deref());
    parents.extend(position.head.iter().flat_map(|head| page.stored().ids_beside(head)));
    let earlier = SESSION.with_borrow_mut(|session| {
        session.history = history;
        parents.extend(session.replies.last().into_iter().flatten().cloned());
        [&session.history[..], &session.replies.concat(), &page.answer_ids()].concat()
    });

    if follows_stop {
        parents.clear();
    }
    let sought =
        Sought { position, prompt, effort, message: None, is_over: false, is_tentative: false };
    let click = Some(Click { typed: prepared.typed, parents, live });
    let subject = Subject { sought, earlier, click };
    let follower = Follower::new(profile, &subject);
    if dom::clock() > not_after {
        let fault = Cause::TabLost.because("The command to send reached the page too late.");
        return report(attempt_id, Event::NotSent(fault));
    }
    follower.click(&button).await;
    observed_responses::note_send();
    SESSION.with_borrow_mut(|session| session.has_unsent_files = false);
    follow(attempt_id, follower).await;
}

async fn follow(attempt_id: AttemptId, mut follower: Follower<'_>) {
    let end = follower.run(|event| report(attempt_id, event)).await;
    SESSION.with_borrow_mut(|session| session.replies.push(follower.reply_ids()));
    follower.record_end(&end, &|event| report(attempt_id, event)).await;
    report(attempt_id, end);
}

fn report(attempt_id: AttemptId, event: Event) {
    SESSION.with_borrow_mut(|session| {
        if let Event::Accepted { message } = &event {
            session.history.push(message.clone());
        }
        if let Some(Turn { stage: Stage::Following(events), .. }) = &mut session.turn
            && !matches!(
                event,
                Event::Text { .. }
                    | Event::Reasoning(_)
                    | Event::Alive
                    | Event::Limited(_)
                    | Event::Recorded(_)
            )
        {
            events.push(event.clone());
        }
        session.post(attempt_id, event);
    });
}

fn is_outcome(event: &Event) -> bool {
    matches!(event, Event::Finished { .. } | Event::NotSent(_) | Event::Failed(_) | Event::Absent)
}

/// Validates the profile's selectors, which only a browser can do, and starts watching the page's
/// responses.
fn checked(profile: Profile) -> Result<&'static Profile, Fault> {
    let mut selectors = profile.selectors().into_iter().chain(profile.fallback_selectors());
    let bad = selectors.find(|(_, it)| !dom::is_valid_selector(it));
    if let Some((key, bad)) = bad {
        return Err(
            Cause::BadProfile.because(format!("{key}: `{}` is not a valid CSS selector.", **bad))
        );
    }
    // Work under way keeps the profile that it began with, and the owner seldom changes it.
    let profile = Box::leak(Box::new(profile));
    fallback::reset();
    observed_responses::watch(&profile.stream);
    Ok(profile)
}
