//! What a page finds when it checks the profile against itself, or is asked what it shows.

use serde::{Deserialize, Serialize};

use crate::{Effort, Fault};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// The generation whose selectors fit best.
    pub generation: String,
    /// What would keep a turn from being sent, other than a selector.
    pub obstacle: Option<Fault>,
    /// By their keys in the profile, such as `generations.shell.send`.
    pub selectors: Vec<(String, Finding)>,
    /// The page's elements, with none of their text.
    pub outline: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Found,
    /// The page should have it as it stands.
    Missing,
    /// It belongs to a state that the page is not in.
    Unseen,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PageState {
    /// The ids of the prompts that are mounted, oldest first.
    pub prompts: Vec<String>,
    /// How the last of them begins.
    pub last_prompt: String,
    pub is_generating: bool,
    /// Why the chat takes no more messages.
    pub closure: Option<Fault>,
    /// What the site says in its own voice.
    pub labels: Vec<String>,
    /// After a repair: the picker's models in its own order, and the first one's highest effort.
    pub models: Vec<String>,
    pub highest: Option<Effort>,
}
