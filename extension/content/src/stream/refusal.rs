//! What it means when the site answers a prompt with an error status.

use serde_json::Value;
use solweb_wire::profile::Profile;
use solweb_wire::{Cause, Effort, Fault, Millis};

use crate::limits::{Resets, kin_of};

pub struct Refusal {
    pub status: u16,
    pub retry_after: Option<String>,
    pub body: String,
}

impl Refusal {
    /// After any other status the page may try again by itself.
    pub fn is_final(&self) -> bool {
        matches!(self.status, 400 | 404 | 413 | 422 | 429)
    }

    pub fn fault(&self, profile: &Profile, effort: Effort, resets: &Resets, now: Millis) -> Fault {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let detail = &body["detail"];
        let has_code = |codes: &[String]| codes.iter().any(|code| detail["code"] == *code);
        let from_header = || self.retry_after.as_ref()?.parse::<u32>().ok().map(f64::from);
        let seconds = detail["clears_in"].as_f64().or_else(from_header);
        let until = seconds.map(|seconds| now.saturating_add((seconds * 1000.0) as Millis));
        match self.status {
            _ if has_code(&profile.stream.cap_codes) => {
                let efforts = kin_of(&profile.families, effort);
                let cap = resets.cap(&profile.families, efforts.clone());
                if until.is_some() { cap.limiting(efforts, until) } else { cap }
            }
            _ if has_code(&profile.stream.full_codes) => Fault::full(),
            status if status == 404 || has_code(&profile.stream.closed_codes) => {
                Cause::ChatClosed.because("chatgpt.com takes no more messages in this chat.")
            }
            status if status == 413 || has_code(&profile.stream.too_long_codes) => {
                Cause::MessageTooLong.because("chatgpt.com refused the message as too long.")
            }
            401 => Cause::SignedOut.because("The session on chatgpt.com has expired."),
            429 => Cause::RateLimited
                .because("chatgpt.com refused the message at a limit.")
                .limiting(Vec::new(), until),
            status => {
                Cause::SiteError.because(format!("chatgpt.com answered with status {status}."))
            }
        }
    }
}
