//! Messages between the host and the service worker.
//!
//! A link opens with `Hello`, `Challenge`, `Proof`, `Welcome`. The first three and `Refused` keep
//! their shape in every protocol version, so that a mismatch can always be explained.

use serde::{Deserialize, Serialize};

use crate::{Fault, Millis, Order, Report};

/// Random, so that a tab left over from another data folder is never taken for one of ours.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConversationId(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHost {
    Hello {
        protocol: u32,
        nonce: String,
    },
    Proof {
        proof: String,
        state: BrowserState,
    },
    Paused(bool),
    Report(Report),
    /// The conversation's page went away: it was closed, reloaded or navigated, or it crashed.
    PageLost(ConversationId),
    /// The conversation has no tab any more.
    TabGone(ConversationId),
    /// The owner has loaded the site in a tab, perhaps to sign in.
    SiteOpened,
    Pong,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BrowserState {
    /// Random, and kept by the browser profile.
    pub profile_id: String,
    /// The browser's brand, for the owner.
    pub name: String,
    pub tabs: Vec<ConversationId>,
    pub paused: bool,
    /// The `version_name` in the manifest that the browser has loaded.
    pub build: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToBrowser {
    Refused(Fault),
    Challenge {
        nonce: String,
        proof: String,
    },
    /// The profile is a [`crate::profile::Profile`], which the worker passes on unread.
    Welcome {
        profile: serde_json::Value,
    },
    /// Carry out an order in the conversation's tab, which is opened at `url` if there is none.
    Order {
        conversation: ConversationId,
        /// None where only the tab knows the address.
        url: Option<String>,
        load: Load,
        order: Order,
    },
    /// The conversation needs its tab no more. For this long it may be kept for another.
    Release {
        conversation: ConversationId,
        spare_ms: Millis,
    },
    /// Show a desktop notification.
    Notify {
        title: String,
        message: String,
    },
    /// Traffic keeps a service worker alive.
    Ping,
    /// The host has written a newer extension into its folder, and has no work under way.
    Reload,
    /// The host is stopping on purpose.
    Goodbye,
}

/// What becomes of the conversation's page before an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Load {
    Keep,
    Reload,
    /// Close the tab and open another: a page that hangs may not even reload.
    Replace,
}
