//! What pages find out about the account, which the host hands on to the next page.

use serde::{Deserialize, Serialize};

use crate::Fingerprint;

/// Each of these spares a page a wait for something that will not come. None is not known yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// A new chat has a Chat / Work switch.
    pub has_switch: Option<bool>,
    pub control: Option<Control>,
    /// The slider's last stop is locked, which a hidden tab may not show.
    pub has_locked_stop: bool,
    /// Stored drafts that a new chat was not given, so they belong to some other page.
    pub absent_drafts: Vec<Fingerprint>,
}

impl Findings {
    /// What one page has seen exists, whatever another has missed.
    pub fn merge(&mut self, other: Self) {
        self.has_switch = self.has_switch.max(other.has_switch);
        self.control = self.control.max(other.control);
        self.has_locked_stop |= other.has_locked_stop;
        self.absent_drafts.retain(|draft| !other.absent_drafts.contains(draft));
        self.absent_drafts.extend(other.absent_drafts);
    }
}

/// What the composer has for setting the effort. A later one is the surer finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Missing,
    Toggle,
    Picker,
}

/// Where the picker stands, in terms that need no knowledge of its language.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The label of the model, where the picker lists it.
    pub model: Option<String>,
    pub position: usize,
}
