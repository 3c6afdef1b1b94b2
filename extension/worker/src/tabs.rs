//! The tabs that solweb manages: one for each conversation, all in one group and in the background.

mod leaving;
mod preloading;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use solweb_wire::{
    Action, Cause, Command, ConversationId, Event, FromPage, Load, PageEvent, SITE, ToHost, ToPage,
    Vacancy,
};
use wasm_bindgen::JsValue;

use crate::chrome::{self, TabId, TabInfo, to_js};
use crate::group;
use crate::inbox::Channel;
use crate::tab::{Role, Tab};
use crate::view::{self, TabView};

#[derive(Default, Serialize, Deserialize)]
pub struct Tabs {
    tabs: Vec<Tab>,
    /// The ids of the groups that have held a tab of ours since the browser started.
    groups: BTreeSet<i32>,
    #[serde(skip)]
    profile: Value,
}

impl Tabs {
    pub fn conversations(&self) -> Vec<ConversationId> {
        self.tabs.iter().filter_map(|tab| tab.conversation().cloned()).collect()
    }

    pub fn len(&self) -> usize {
        self.tabs.len()
    }

    pub fn activities(&self) -> Vec<String> {
        self.tabs.iter().map(|tab| tab.activity.clone()).collect()
    }

    pub fn set_profile(&mut self, profile: Value) {
        for tab in self.tabs.iter_mut().filter(|tab| tab.channel().is_some()) {
            tab.send(&ToPage::Profile(&profile), &profile);
        }
        self.profile = profile;
    }

    pub async fn command(
        &mut self,
        conversation: ConversationId,
        url: Option<String>,
        load: Load,
        mut command: Command,
    ) -> Option<ToHost> {
        if load == Load::Keep {
            self.take_preloaded(&conversation, &mut command);
        }
        let own = self.tabs.iter_mut().find(|tab| tab.conversation() == Some(&conversation));
        match (&command.action, own) {
            (Action::Send { .. } | Action::Probe, Some(tab)) if tab.channel().is_some() => {
                tab.deliver(command, &self.profile);
            }
            (Action::Probe, _) => {}
            // A send never waits for a page, because a newly loaded one was not prepared for it.
            (Action::Send { .. }, _) => {
                let fault = Cause::TabLost.because("The tab went away before the send.");
                let report =
                    PageEvent { attempt_id: command.attempt_id, event: Event::NotSent(fault) };
                return Some(ToHost::PageEvent(report));
            }
            (_, Some(tab)) if load == Load::Keep => match tab.waiting {
                Some(_) => tab.waiting = Some(command),
                None if tab.asleep => return Some(ToHost::PageLost(conversation)),
                None => tab.deliver(command, &self.profile),
            },
            _ => {
                let url = url.filter(|url| url.starts_with(SITE));
                let Some((id, adopted)) = self.load(&conversation, url, load).await else {
                    return Some(ToHost::TabGone(conversation));
                };
                let mut tab = Tab::new(id, Role::Serving(conversation), adopted, view::LOADING);
                tab.waiting = Some(command);
                self.tabs.push(tab);
            }
        }
        None
    }

    pub async fn adopt(&mut self, id: TabId) {
        let on_site = chrome::tab_info(id).await.is_some_and(|info| is_on_site(&info));
        if on_site && self.tabs.iter().all(|tab| tab.id != id) {
            group::enrol(id).await;
            let role = Role::Spare { keep_until: f64::MAX };
            self.tabs.insert(0, Tab::new(id, role, true, view::FREE));
        }
    }

    pub fn page_loaded(&mut self, id: TabId) -> Option<ToHost> {
        let Some(tab) = self.tabs.iter_mut().find(|tab| tab.id == id) else {
            return Some(ToHost::SiteOpened);
        };
        tab.asleep = false;
        let Some(command) = tab.waiting.take() else { return tab.lose_page() };
        tab.deliver(command, &self.profile);
        None
    }

    /// Handles a tab that has finished loading, whose page may never have announced itself because
    /// it is not the site.
    pub async fn settled(&mut self, id: TabId) -> Option<ToHost> {
        let tab = self.tabs.iter_mut().find(|tab| tab.id == id)?;
        let is_loaded = |info: &TabInfo| info.status.as_deref() == Some("complete");
        let info = chrome::tab_info(id).await.filter(is_loaded)?;
        let on_site = is_on_site(&info);
        match tab.waiting.take() {
            // If this is the browser's error page, the port closes and the host is told.
            Some(command) if on_site => tab.deliver(command, &self.profile),
            Some(command) => {
                let fault = Cause::SignedOut.because("chatgpt.com sent the tab to another site.");
                return Some(tab.refuse(command.attempt_id, fault));
            }
            None if on_site => {}
            None => {
                group::hand_over(id).await;
                return self.removed(id);
            }
        }
        None
    }

    pub fn removed(&mut self, id: TabId) -> Option<ToHost> {
        self.take(|tab| tab.id == id)?.conversation().cloned().map(ToHost::TabGone)
    }

    pub fn slept(&mut self, id: TabId) -> Option<ToHost> {
        let tab = self.tabs.iter_mut().find(|tab| tab.id == id)?;
        tab.asleep = true;
        tab.lose_page()
    }

    /// Handles a discarded tab that the browser has given a new id.
    pub fn replaced(&mut self, new: TabId, old: TabId) -> Option<ToHost> {
        self.tabs.iter_mut().find(|tab| tab.id == old)?.id = new;
        self.slept(new)
    }

    pub async fn page_said(&mut self, channel: Channel, message: &JsValue) -> Option<ToHost> {
        let tab = self.on_channel(channel)?;
        let Some(text) = message.as_string() else {
            let reason = chrome::field(message, "refused")?.as_string()?;
            let detail = format!("The page refused solweb's WebAssembly ({reason}).");
            let Some(attempt_id) = tab.attempt_id.take() else {
                let id = tab.id;
                self.vacated(id, Vacancy::Vacant).await;
                return None;
            };
            return Some(tab.refuse(attempt_id, Cause::WasmRefused.because(detail)));
        };
        match serde_json::from_str(&text).ok()? {
            FromPage::PageEvent(report) => {
                if let Some(activity) = view::activity_after(&report.event) {
                    tab.activity = activity;
                }
                if matches!(report.event, Event::Accepted { .. }) {
                    tab.is_composing = false;
                    self.preload().await;
                }
                Some(ToHost::PageEvent(report))
            }
            FromPage::Vacancy(vacancy) => {
                let id = tab.id;
                self.vacated(id, vacancy).await;
                None
            }
        }
    }

    pub async fn page_closed(&mut self, channel: Channel) -> Option<ToHost> {
        let tab = self.on_channel(channel)?;
        let (id, lost) = (tab.id, tab.lose_page());
        self.vacated(id, Vacancy::Vacant).await;
        lost
    }

    pub async fn views(&self) -> Vec<TabView> {
        let mut views = Vec::new();
        for tab in &self.tabs {
            let title = chrome::tab_info(tab.id).await.and_then(|info| info.title);
            let title = title.unwrap_or_else(|| "chatgpt.com".into());
            let activity = if tab.is_spare() { view::FREE } else { &tab.activity }.into();
            views.push(TabView { id: tab.id, title, activity });
        }
        views
    }

    /// Loads the conversation in its own tab, or else a spare one, or else a new one. Returns the
    /// tab's id, and whether the tab is adopted.
    async fn load(
        &mut self,
        conversation: &ConversationId,
        url: Option<String>,
        load: Load,
    ) -> Option<(TabId, bool)> {
        let mut own = self.take(|tab| tab.conversation() == Some(conversation));
        let Some(url) = url else {
            let own = own?;
            return chrome::reload_tab(own.id).await.ok().map(|_| (own.id, own.adopted));
        };
        if let Some(hung) = own.take_if(|_| load == Load::Replace) {
            leaving::dismiss(hung).await;
        }
        if let Some(tab) = own.or_else(|| self.take(Tab::is_spare))
            && chrome::update_tab(tab.id, to_js(&json!({ "url": url }))).await.is_ok()
        {
            return Some((tab.id, tab.adopted));
        }
        let id = group::open(&url).await?;
        group::enrol(id).await;
        Some((id, false))
    }

    fn take(&mut self, wanted: impl Fn(&Tab) -> bool) -> Option<Tab> {
        self.tabs.iter().position(wanted).map(|index| self.tabs.remove(index))
    }

    fn on_channel(&mut self, channel: Channel) -> Option<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.channel() == Some(channel))
    }
}

fn is_on_site(tab: &TabInfo) -> bool {
    tab.url.as_deref().is_some_and(|url| url.starts_with(SITE))
}
