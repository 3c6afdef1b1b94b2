//! The tabs that solweb manages: one for each conversation, in one group, never in front.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use solweb_wire::{
    Action, Cause, ConversationId, Event, Fault, Order, Report, SITE, Ticket, ToHost, ToPage,
};
use wasm_bindgen::JsValue;

use crate::chrome::{self, GroupInfo, Port, TabId, TabInfo, from_js, to_js};
use crate::inbox::{self, Channel, Input};
use crate::view::{self, TabView};

const GROUP_TITLE: &str = "solweb";

#[derive(Default, Serialize, Deserialize)]
pub struct Tabs {
    tabs: Vec<Tab>,
    #[serde(skip)]
    profile: Value,
}

#[derive(Default, Serialize, Deserialize)]
struct Tab {
    id: TabId,
    /// None for a spare tab, which the next new conversation takes.
    conversation: Option<ConversationId>,
    activity: String,
    #[serde(skip)]
    page: Option<(Channel, Port)>,
    /// The order that waits for the page to load.
    #[serde(skip)]
    waiting: Option<Order>,
    /// Of the last order that the page was given.
    #[serde(skip)]
    ticket: Option<Ticket>,
}

impl Tabs {
    pub fn conversations(&self) -> Vec<ConversationId> {
        self.tabs.iter().filter_map(|tab| tab.conversation.clone()).collect()
    }

    pub fn set_profile(&mut self, profile: Value) {
        for (_, port) in self.tabs.iter().filter_map(|tab| tab.page.as_ref()) {
            post(port, &ToPage::Profile(&profile));
        }
        self.profile = profile;
    }

    pub async fn order(
        &mut self,
        conversation: ConversationId,
        url: &str,
        reload: bool,
        order: Order,
    ) -> Option<ToHost> {
        let own = self.tabs.iter().position(|tab| tab.conversation.as_ref() == Some(&conversation));
        if matches!(order.action, Action::Send { .. }) {
            // A click never waits for a page: a later one was not prepared for it.
            let Some(index) = own.filter(|&index| self.tabs[index].page.is_some()) else {
                let fault = Cause::TabLost.because("The tab went away before the send.");
                return Some(report(order.ticket, Event::NotSent(fault)));
            };
            self.tabs[index].deliver(order, &self.profile);
            return None;
        }
        if let Some(tab) = own.filter(|_| !reload).map(|index| &mut self.tabs[index]) {
            match tab.waiting {
                Some(_) => tab.waiting = Some(order),
                None => tab.deliver(order, &self.profile),
            }
            return None;
        }
        let url = if url.starts_with(SITE) { url } else { SITE };
        let Some(id) = self.load(own, url).await else {
            return Some(ToHost::TabGone(conversation));
        };
        self.tabs.push(Tab {
            id,
            conversation: Some(conversation),
            activity: view::LOADING.into(),
            waiting: Some(order),
            ..Tab::default()
        });
        None
    }

    /// Keeps one spare, so that a full pool or a failing request does not open tab after tab.
    pub async fn release(&mut self, conversation: &ConversationId) {
        let Some(Tab { id, .. }) = self.take(|tab| tab.conversation.as_ref() == Some(conversation))
        else {
            return;
        };
        if chrome::tab_info(id).await.is_some_and(|info| info.active) {
            // The owner is looking at it, so it becomes theirs.
            drop(chrome::ungroup_tab(id).await);
        } else if self.tabs.iter().any(|tab| tab.conversation.is_none()) {
            drop(chrome::remove_tab(id).await);
        } else {
            self.tabs.push(Tab::spare(id));
        }
    }

    pub async fn adopt(&mut self, id: TabId) {
        let on_site = chrome::tab_info(id).await.is_some_and(|info| is_on_site(&info));
        if on_site && self.tabs.iter().all(|tab| tab.id != id) {
            enrol(id).await;
            self.tabs.insert(0, Tab::spare(id));
        }
    }

    pub fn page_loaded(&mut self, id: TabId) -> Option<ToHost> {
        let tab = self.tabs.iter_mut().find(|tab| tab.id == id)?;
        let Some(order) = tab.waiting.take() else { return tab.lose_page() };
        tab.deliver(order, &self.profile);
        None
    }

    /// The tab finished loading. If its page never announced itself, it is not the site.
    pub async fn settled(&mut self, id: TabId) -> Option<ToHost> {
        let tab = self.tabs.iter_mut().find(|tab| tab.id == id)?;
        let is_loaded = |info: &TabInfo| info.status.as_deref() == Some("complete");
        let info = chrome::tab_info(id).await.filter(is_loaded)?;
        let on_site = is_on_site(&info);
        match tab.waiting.take() {
            // If this is the browser's error page, the port closes and the host hears of it.
            Some(order) if on_site => tab.deliver(order, &self.profile),
            Some(order) => {
                let fault = Cause::SignedOut.because("chatgpt.com sent the tab to another site.");
                return Some(tab.refuse(order.ticket, fault));
            }
            None if on_site => {}
            None => {
                drop(chrome::ungroup_tab(id).await);
                return self.removed(id);
            }
        }
        None
    }

    pub fn removed(&mut self, id: TabId) -> Option<ToHost> {
        self.take(|tab| tab.id == id)?.conversation.map(ToHost::TabGone)
    }

    pub fn page_said(&mut self, channel: Channel, message: &JsValue) -> Option<ToHost> {
        let tab = self.on_channel(channel)?;
        let Some(text) = message.as_string() else {
            let reason = chrome::field(message, "refused")?.as_string()?;
            let detail = format!("The page refused solweb's WebAssembly ({reason}).");
            let ticket = tab.ticket.take()?;
            return Some(tab.refuse(ticket, Cause::WasmRefused.because(detail)));
        };
        let report: Report = serde_json::from_str(&text).ok()?;
        if let Some(activity) = view::activity_after(&report.event) {
            tab.activity = activity;
        }
        Some(ToHost::Report(report))
    }

    pub fn page_closed(&mut self, channel: Channel) -> Option<ToHost> {
        self.on_channel(channel)?.lose_page()
    }

    pub async fn views(&self) -> Vec<TabView> {
        let mut views = Vec::new();
        for tab in &self.tabs {
            let title = chrome::tab_info(tab.id).await.and_then(|info| info.title);
            let title = title.unwrap_or_else(|| "chatgpt.com".into());
            views.push(TabView { id: tab.id, title, activity: tab.activity.clone() });
        }
        views
    }

    /// Loads `url` in the conversation's own tab, else in a spare one, else in a new one.
    async fn load(&mut self, own: Option<usize>, url: &str) -> Option<TabId> {
        let reused = own.or_else(|| self.tabs.iter().position(|tab| tab.conversation.is_none()));
        if let Some(id) = reused.map(|index| self.tabs.remove(index).id)
            && chrome::update_tab(id, to_js(&json!({ "url": url }))).await.is_ok()
        {
            return Some(id);
        }
        let id = open(url).await?;
        enrol(id).await;
        Some(id)
    }

    fn take(&mut self, wanted: impl Fn(&Tab) -> bool) -> Option<Tab> {
        self.tabs.iter().position(wanted).map(|index| self.tabs.remove(index))
    }

    fn on_channel(&mut self, channel: Channel) -> Option<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.page.as_ref().is_some_and(|page| page.0 == channel))
    }
}

impl Tab {
    fn spare(id: TabId) -> Self {
        Self { id, activity: view::FREE.into(), ..Self::default() }
    }

    fn deliver(&mut self, order: Order, profile: &Value) {
        self.ticket = Some(order.ticket);
        self.activity = view::activity_of_order(&order.action).into();
        let (_, port) = self.page.get_or_insert_with(|| {
            let channel = inbox::new_channel();
            let port = Port::new(
                chrome::connect_tab(self.id),
                move |message| inbox::post(Input::PageSaid(channel, message)),
                move |_| inbox::post(Input::PageClosed(channel)),
            );
            post(&port, &ToPage::Profile(profile));
            (channel, port)
        });
        post(port, &ToPage::Order(order));
    }

    fn refuse(&mut self, ticket: Ticket, fault: Fault) -> ToHost {
        let event = Event::Failed(fault);
        self.activity = view::activity_after(&event).unwrap_or_default();
        report(ticket, event)
    }

    fn lose_page(&mut self) -> Option<ToHost> {
        self.page.take()?;
        self.activity = view::IDLE.into();
        self.conversation.clone().map(ToHost::PageLost)
    }
}

fn post(port: &Port, message: &ToPage<&Value>) {
    port.post(&solweb_wire::encode(message).into());
}

fn report(ticket: Ticket, event: Event) -> ToHost {
    ToHost::Report(Report { ticket, event })
}

fn is_on_site(tab: &TabInfo) -> bool {
    tab.url.as_deref().is_some_and(|url| url.starts_with(SITE))
}

async fn group() -> Option<GroupInfo> {
    let groups = chrome::query_groups(to_js(&json!({ "title": GROUP_TITLE }))).await.ok()?;
    from_js::<Vec<GroupInfo>>(&groups)?.into_iter().next()
}

async fn open(url: &str) -> Option<TabId> {
    let mut properties = json!({ "url": url, "active": false });
    if let Some(group) = group().await {
        properties["windowId"] = group.window_id.into();
    }
    let mut tab = chrome::create_tab(to_js(&properties)).await;
    if tab.is_err() {
        // On macOS a browser runs on with no window.
        chrome::create_window(to_js(&json!({ "state": "minimized" }))).await.ok()?;
        tab = chrome::create_tab(to_js(&properties)).await;
    }
    Some(from_js::<TabInfo>(&tab.ok()?)?.id)
}

/// A tab works the same if any of this fails, as it does while the owner drags tabs about.
async fn enrol(id: TabId) -> Option<()> {
    chrome::update_tab(id, to_js(&json!({ "autoDiscardable": false }))).await.ok()?;
    let mut options = json!({ "tabIds": [id] });
    if let Some(group) = group().await {
        options["groupId"] = group.id.into();
    }
    let group = from_js(&chrome::group_tabs(to_js(&options)).await.ok()?)?;
    let look = json!({ "title": GROUP_TITLE, "color": "yellow" });
    chrome::update_group(group, to_js(&look)).await.ok().map(drop)
}
