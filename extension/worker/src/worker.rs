//! The worker's event loop.

use futures_channel::mpsc::UnboundedReceiver;
use futures_util::StreamExt;
use gloo_timers::callback::Timeout;
use serde_json::json;
use solweb_wire::{BrowserState, Cause, Fault, ToBrowser, ToHost};
use wasm_bindgen::JsValue;

use crate::chrome::{self, Storage, to_js};
use crate::inbox::{self, Input};
use crate::link::Link;
use crate::settings::{Settings, manual_pairing};
use crate::tabs::Tabs;
use crate::view::{Request, View};

/// Activities change several times in a turn, and storing each change at once would slow it down.
const REDRAW_DELAY_MS: u32 = 200;

struct Worker {
    /// The tabs' activities as the extension's pages last drew them.
    drawn: Vec<String>,
    redraw: Option<Timeout>,
    owner_needed: Option<Fault>,
    /// The number of tabs that the host knows of.
    told_count: Option<usize>,
    settings: Settings,
    link: Link,
    tabs: Tabs,
}

pub async fn run(mut inbox: UnboundedReceiver<Input>) {
    let mut worker = Worker {
        settings: Settings::load().await,
        link: Link::default(),
        drawn: Vec::new(),
        redraw: None,
        owner_needed: None,
        told_count: None,
        tabs: Storage::session().load().await,
    };
    worker.tabs.close_restored().await;
    worker.connect().await;
    let mut saved = json!(null);
    while let Some(input) = inbox.next().await {
        if let Some(message) = worker.handle(input).await {
            worker.link.send(&message);
        }
        let count = worker.link.status().ok().map(|_| worker.tabs.len());
        if std::mem::replace(&mut worker.told_count, count) != count {
            count.into_iter().for_each(|count| worker.link.send(&ToHost::TabCount(count)));
        }
        if worker.redraw.is_none() && worker.drawn != worker.tabs.activities() {
            worker.redraw = Some(Timeout::new(REDRAW_DELAY_MS, || inbox::post(Input::Redraw)));
        }
        // The next worker restores its tabs from this state, and open extension pages redraw when
        // it changes.
        let mut state = json!(worker.tabs);
        state["shown"] =
            json!((worker.link.status(), worker.settings.paused, worker.owner_needed.is_some()));
        state["drawn"] = json!(worker.drawn);
        if state != saved {
            Storage::session().save(&state);
            saved = state;
        }
    }
}

impl Worker {
    async fn handle(&mut self, input: Input) -> Option<ToHost> {
        match input {
            Input::Link(channel, input) => {
                let state = || BrowserState {
                    profile_id: self.settings.profile_id.clone(),
                    name: chrome::browser_name(),
                    tabs: self.tabs.conversations(),
                    paused: self.settings.paused,
                    build: chrome::build(),
                };
                let message = self.link.handle(channel, input, state)?;
                self.handle_command(message).await
            }
            Input::Reconnect => {
                self.connect().await;
                None
            }
            Input::PageLoaded(tab) => self.tabs.page_loaded(tab),
            Input::PageSaid(channel, message) => self.tabs.page_said(channel, &message).await,
            Input::PageClosed(channel) => self.tabs.page_closed(channel).await,
            Input::TabSettled(tab) => self.tabs.settled(tab).await,
            Input::TabRemoved(tab) => self.tabs.removed(tab),
            Input::TabSlept(tab) => self.tabs.slept(tab),
            Input::TabReplaced { new, old } => self.tabs.replaced(new, old),
            Input::TabShown(tab) => {
                self.tabs.shown(tab).await;
                None
            }
            Input::GroupChanged => {
                self.tabs.close_restored().await;
                None
            }
            Input::Redraw => {
                (self.drawn, self.redraw) = (self.tabs.activities(), None);
                None
            }
            Input::Ask(request, respond) => {
                let error = self.grant(request).await.err();
                // The call fails only if the page that asked has closed.
                let _ = respond.call1(&JsValue::NULL, &to_js(&self.view(error).await));
                None
            }
        }
    }

    async fn handle_command(&mut self, message: ToBrowser) -> Option<ToHost> {
        match message {
            ToBrowser::Command { conversation, url, load, command } => {
                return self.tabs.command(conversation, url, load, command).await;
            }
            ToBrowser::Welcome { profile } => {
                self.owner_needed = None;
                self.tabs.set_profile(profile);
            }
            ToBrowser::Profile(profile) => self.tabs.set_profile(profile),
            ToBrowser::OwnerNeeded(fault) => self.owner_needed = fault,
            ToBrowser::Release { conversation, spare_ms, preload } => {
                self.tabs.release(&conversation, spare_ms, preload);
            }
            ToBrowser::Notify { title, message } => chrome::notify(to_js(&json!({
                "type": "basic", "iconUrl": "icon.png", "title": title, "message": message,
                "requireInteraction": true,
            }))),
            ToBrowser::Ping => {
                self.tabs.sweep().await;
                return Some(ToHost::Pong);
            }
            ToBrowser::Reload => {
                if chrome::is_outdated().await.is_ok_and(|it| it.is_truthy()) {
                    self.tabs.dismiss_all().await;
                    chrome::reload();
                }
            }
            ToBrowser::Challenge { .. } | ToBrowser::Refused(_) | ToBrowser::Goodbye => {}
        }
        None
    }

    async fn grant(&mut self, request: Request) -> Result<(), &'static str> {
        match request {
            Request::View => return Ok(()),
            Request::Pause(paused) => {
                self.settings.paused = paused;
                self.link.send(&ToHost::Paused(paused));
            }
            Request::Adopt(tab) => self.tabs.adopt(tab).await,
            Request::Reconnect => self.connect().await,
            Request::Pair { address, secret } => {
                self.settings.manual = Some(manual_pairing(&address, &secret)?);
                self.link.forget_trouble();
                self.connect().await;
            }
            Request::Unpair => {
                self.settings.manual = None;
                self.link.forget_trouble();
                self.connect().await;
            }
        }
        Storage::local().save(&self.settings);
        Ok(())
    }

    async fn connect(&mut self) {
        self.link.connect(self.settings.pairing().await);
    }

    async fn view(&self, error: Option<&'static str>) -> View<'_> {
        let paused = self.settings.paused;
        let link = self.link.status();
        let (status, advice) = match &link {
            Ok(_) if let Some(fault) = &self.owner_needed => {
                let status =
                    if fault.cause == Cause::SignedOut { "Signed out" } else { "Challenged" };
                (status.into(), fault.remedy())
            }
            Ok(_) if paused => {
                ("Paused".into(), "Requests wait. Replies under way are still read.")
            }
            Ok(transport) => (format!("Connected by {transport}"), ""),
            Err(trouble) => ("Not connected".into(), *trouble),
        };
        View {
            connected: link.is_ok(),
            needs_owner: self.owner_needed.is_some(),
            paused,
            status,
            advice,
            tabs: self.tabs.views().await,
            address: self.settings.manual.as_ref().map(|pairing| pairing.address.as_str()),
            error,
        }
    }
}
