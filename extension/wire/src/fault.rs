//! Why a turn or the link failed, and what the owner can do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    /// One sentence on what was seen. It never quotes a prompt or a reply.
    pub detail: String,
}

macro_rules! causes {
    ($($variant:ident = $code:literal: $remedy:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Cause {
            $(#[serde(rename = $code)] $variant,)*
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Stable: programs match on it.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$variant => $code,)*
                }
            }

            pub fn remedy(self) -> &'static str {
                match self {
                    $(Self::$variant => $remedy,)*
                }
            }
        }
    };
}

causes! {
    NoBrowser = "no_browser":
        "Open the browser that has the solweb extension, and look at the extension's popup.",
    VersionMismatch = "version_mismatch":
        "Run `solweb setup`, then reload the extension on the browser's extensions page.",
    PairingFailed = "pairing_failed":
        "Run `solweb setup` and reload the extension, or enter what `solweb pairing` prints on its options page.",
    OtherBrowser = "other_browser":
        "Close that browser, or turn the extension off in it.",
    WasmRefused = "wasm_refused":
        "Turn off any extension or proxy that rewrites the site's Content-Security-Policy. If the site itself changed, update solweb.",
    BadProfile = "bad_profile":
        "Correct it in page.toml in the data folder, and restart the host.",
    SignedOut = "signed_out":
        "Sign in to chatgpt.com in the browser, then try again.",
    Challenged = "challenged":
        "Open the tab in the solweb group and complete the check yourself, then try again.",
    RateLimited = "rate_limited":
        "Wait a few minutes. Lower `parallel` or raise `send_gap_ms` if it happens often.",
    EffortUnavailable = "effort_unavailable":
        "Ask for one of those.",
    MessageTooLong = "message_too_long":
        "Send less text at once.",
    ForeignDraft = "foreign_draft":
        "Send or delete that draft on chatgpt.com, then try again.",
    HeadChanged = "conversation_head_changed":
        "Leave the chats in the solweb tab group to solweb.",
    PageUnknown = "page_unknown":
        "Look at the tab in the solweb group. If the site has changed, update solweb or mend the selector in page.toml.",
    PromptAltered = "prompt_altered":
        "Turn off extensions that edit text fields on chatgpt.com, then try again.",
    TabLost = "tab_lost":
        "Check that chatgpt.com opens in the browser, then try again.",
    SiteError = "site_error":
        "Try again later.",
    Interrupted = "reply_interrupted":
        "Ask again.",
    Unreadable = "reply_unreadable":
        "Read it in the tab in the solweb group. If the site has changed, update solweb.",
    Stalled = "reply_stalled":
        "Look at the chat on chatgpt.com, then ask again.",
    SendUnknown = "send_unknown":
        "Look at the chat on chatgpt.com. solweb will not send this prompt there again.",
    HostStopped = "host_stopped":
        "Start the host with `solweb serve`, then ask again.",
    Storage = "storage_failed":
        "Check that the data folder is writable and that its disk has room.",
}

impl Cause {
    pub fn because(self, detail: impl Into<String>) -> Fault {
        Fault { cause: self, detail: detail.into() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.detail, self.cause.remedy())
    }
}

impl std::error::Error for Fault {}
