//! The two files that the owner may write: `config.toml` and `page.toml`.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use serde::Deserialize;
use solweb_wire::pairing::Transport;
use solweb_wire::profile::{self, Profile};
use toml::{Table, Value};

use crate::home::Home;

const CONFIG: &str = "config.toml";
const PAGE: &str = "page.toml";

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub port: u16,
    pub transport: Transport,
    parallel: NonZeroUsize,
    send_gap_ms: u32,
    max_tabs: NonZeroUsize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            port: 8791,
            transport: Transport::Auto,
            parallel: const { NonZeroUsize::new(3).unwrap() },
            send_gap_ms: 2_000,
            max_tabs: const { NonZeroUsize::new(8).unwrap() },
        }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let text = home.read(CONFIG)?.unwrap_or_default();
        toml::from_str(&text).with_context(|| format!("in {}", home.path(CONFIG).display()))
    }

    pub fn chat_settings(&self) -> solweb_chat::Settings {
        solweb_chat::Settings {
            parallel: self.parallel.get(),
            send_gap_ms: self.send_gap_ms.into(),
            max_tabs: self.max_tabs.get(),
        }
    }
}

/// The built-in page profile, with the owner's values in place of its own.
pub fn page_profile(home: &Home) -> Result<Profile> {
    let text = home.read(PAGE)?.unwrap_or_default();
    overridden(&text).with_context(|| format!("in {}", home.path(PAGE).display()))
}

fn overridden(overrides: &str) -> Result<Profile> {
    let mut profile: Table = profile::BUILT_IN.parse()?;
    merge(&mut profile, overrides.parse()?);
    Ok(profile.try_into()?)
}

fn merge(base: &mut Table, overrides: Table) {
    for (key, value) in overrides {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(overrides)) => merge(base, overrides),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_by_notepad_reads_like_a_clean_one() {
        let config: Config =
            toml::from_str("\u{feff}port = 9000\r\n\r\nparallel = 1 # slow\r\n").unwrap();
        assert_eq!((config.port, config.parallel.get(), config.send_gap_ms), (9000, 1, 2000));
    }

    #[test]
    fn a_wrong_key_or_value_is_named() {
        for (text, named) in [
            ("paralel = 2", "paralel"),
            ("parallel = 0", "parallel"),
            ("transport = 'x'", "websocket"),
        ] {
            assert!(toml::from_str::<Config>(text).unwrap_err().to_string().contains(named));
        }
        assert!(
            overridden("[site]\nsigned_in = 'a'").unwrap_err().to_string().contains("signed_in")
        );
    }

    #[test]
    fn an_override_replaces_only_what_it_names() {
        let profile = overridden("[generations.shell]\nsend = '.go'").unwrap();
        assert_eq!(profile.generations["shell"].send, ".go");
        assert_eq!(profile.generations["shell"].form, "form[data-chatgpt-composer]");
    }
}
