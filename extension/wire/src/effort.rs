//! How hard the model is asked to think.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Instant,
    Medium,
    High,
    Xhigh,
    Pro,
}

impl Effort {
    /// Weakest first, as the site orders them.
    pub const ALL: [Self; 5] = [Self::Instant, Self::Medium, Self::High, Self::Xhigh, Self::Pro];

    pub fn name(self) -> &'static str {
        match self {
            Self::Instant => "instant",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Xhigh => "xhigh",
            Self::Pro => "pro",
        }
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
