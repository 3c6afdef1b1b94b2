//! The owner's settings, and the pairing that follows from them.

use serde::{Deserialize, Serialize};
use solweb_wire::pairing::{Pairing, Transport};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;

use crate::chrome::{self, Storage};

const PROFILE_ID_LENGTH: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub paused: bool,
    /// The id by which the host tells this browser profile from others.
    pub profile_id: String,
    /// The pairing entered on the options page, which overrides `pairing.json`.
    pub manual: Option<Pairing>,
}

impl Settings {
    pub async fn load() -> Self {
        let mut settings: Self = Storage::local().load().await;
        if settings.profile_id.is_empty() {
            settings.profile_id = chrome::random_uuid().chars().take(PROFILE_ID_LENGTH).collect();
            Storage::local().save(&settings);
        }
        settings
    }

    /// Returns the pairing. The file is read again on every call, because the host rewrites it when
    /// its port changes.
    pub async fn pairing(&self) -> Option<Pairing> {
        if self.manual.is_some() {
            return self.manual.clone();
        }
        let response: web_sys::Response =
            chrome::fetch("pairing.json").await.ok()?.unchecked_into();
        chrome::from_js(&JsFuture::from(response.json().ok()?).await.ok()?)
    }
}

/// Builds a pairing from an address as people paste it: a port, a host and port, or a URL.
pub fn manual_pairing(address: &str, secret: &str) -> Result<Pairing, &'static str> {
    let address = address.trim().to_lowercase();
    let authority = address.rsplit("://").next().and_then(|rest| rest.split('/').next());
    let authority = authority.unwrap_or_default();
    let (host, port) = authority.rsplit_once(':').unwrap_or(("127.0.0.1", authority));
    if !["127.0.0.1", "localhost"].contains(&host) {
        return Err("The host must be 127.0.0.1. Windows forwards that address to WSL.");
    }
    let port: u16 = port.parse().map_err(|_| "The address needs a port, as in 127.0.0.1:8791.")?;
    Ok(Pairing {
        transport: Transport::Websocket,
        address: format!("127.0.0.1:{port}"),
        secret: secret.trim().to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_taken_as_people_paste_them() {
        for typed in ["9000", " 127.0.0.1:9000 ", "LocalHost:9000", "http://127.0.0.1:9000/v1"] {
            let pairing = manual_pairing(typed, " secret\n").unwrap();
            assert_eq!((&*pairing.address, &*pairing.secret), ("127.0.0.1:9000", "secret"));
        }
    }

    #[test]
    fn only_loopback_with_a_port_is_taken() {
        for typed in ["", "127.0.0.1", "example.com:9000", "127.0.0.1:99999", "127.0.0.1:1@a:2"] {
            assert!(manual_pairing(typed, "secret").is_err(), "{typed}");
        }
    }
}
