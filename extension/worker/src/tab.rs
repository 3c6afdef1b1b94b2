//! One managed tab, and the port to its page.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use solweb_wire::{
    Action, AttemptId, Command, ConversationId, Event, Fault, PageEvent, ToHost, ToPage,
};

use crate::chrome::{self, Port, TabId};
use crate::inbox::{self, Channel, Input};
use crate::view;

#[derive(Serialize, Deserialize)]
pub struct Tab {
    pub id: TabId,
    pub role: Role,
    /// Whether the owner lent this tab, in which case it is never closed.
    pub adopted: bool,
    /// Whether the tab is frozen or discarded. It then takes no commands until it is reloaded.
    pub asleep: bool,
    /// What the popup shows. After a restart of the worker, the next command sets it again.
    #[serde(skip, default = "idle")]
    pub activity: String,
    #[serde(skip)]
    page: Option<(Channel, Port)>,
    /// The command to deliver once the page has loaded.
    #[serde(skip)]
    pub waiting: Option<Command>,
    /// The command to carry out on a new chat's page, if this tab becomes the spare.
    #[serde(skip)]
    pub preload: Option<Command>,
    /// The address that a spare tab has loaded ahead, and when.
    #[serde(skip)]
    pub preloaded: Option<(String, f64)>,
    /// Whether the page is preparing a prompt, or has one that the site has not taken yet.
    #[serde(skip)]
    pub is_composing: bool,
    /// The attempt id of the last command delivered to the page.
    #[serde(skip)]
    pub attempt_id: Option<AttemptId>,
}

/// What a tab is being used for. Times are `Date.now()` values.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Serving(ConversationId),
    /// The tab was released, and its page has not yet confirmed that it is vacant.
    Leaving {
        keep_until: f64,
        unanswered: u32,
    },
    /// The tab is free for the next new conversation.
    Spare {
        keep_until: f64,
    },
}

impl Tab {
    pub fn new(id: TabId, role: Role, adopted: bool, activity: &str) -> Self {
        let activity = activity.into();
        Self {
            id,
            role,
            adopted,
            asleep: false,
            activity,
            page: None,
            waiting: None,
            preload: None,
            is_composing: false,
            preloaded: None,
            attempt_id: None,
        }
    }

    pub fn conversation(&self) -> Option<&ConversationId> {
        match &self.role {
            Role::Serving(conversation) => Some(conversation),
            Role::Leaving { .. } | Role::Spare { .. } => None,
        }
    }

    pub fn is_spare(&self) -> bool {
        matches!(self.role, Role::Spare { .. })
    }

    pub fn channel(&self) -> Option<Channel> {
        self.page.as_ref().map(|(channel, _)| *channel)
    }

    pub fn deliver(&mut self, command: Command, profile: &Value) {
        self.attempt_id = Some(command.attempt_id);
        self.is_composing = matches!(command.action, Action::Prepare(_) | Action::Send { .. });
        if let Some(activity) = view::activity_of_order(&command.action) {
            self.activity = activity.into();
        }
        self.send(&ToPage::Command(command), profile);
    }

    /// Sends a message to the page, connecting first if necessary.
    pub fn send(&mut self, message: &ToPage<&Value>, profile: &Value) {
        let (_, port) = self.page.get_or_insert_with(|| {
            let channel = inbox::new_channel();
            let port = Port::new(
                chrome::connect_tab(self.id),
                move |message| inbox::post(Input::PageSaid(channel, message)),
                move |_| inbox::post(Input::PageClosed(channel)),
            );
            port.post(&solweb_wire::encode(&ToPage::Profile(profile)).into());
            (channel, port)
        });
        port.post(&solweb_wire::encode(message).into());
    }

    pub fn refuse(&mut self, attempt_id: AttemptId, fault: Fault) -> ToHost {
        self.preloaded = None;
        let event = Event::Failed(fault);
        self.activity = view::activity_after(&event).unwrap_or_default();
        ToHost::PageEvent(PageEvent { attempt_id, event })
    }

    pub fn lose_page(&mut self) -> Option<ToHost> {
        self.page.take()?;
        self.preloaded = None;
        let conversation = self.conversation()?.clone();
        self.activity = view::IDLE.into();
        Some(ToHost::PageLost(conversation))
    }
}

fn idle() -> String {
    view::IDLE.into()
}
