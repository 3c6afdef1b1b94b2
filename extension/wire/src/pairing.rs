//! Both ends of a link prove that they know the pairing secret, without sending it.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// The contents of `pairing.json`, which `solweb setup` writes beside the extension's manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    pub transport: Transport,
    /// The host and port, such as `127.0.0.1:8791`.
    pub address: String,
    pub secret: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// Uses native messaging, and falls back to the WebSocket.
    #[default]
    Auto,
    Native,
    Websocket,
}

/// The end of the link that makes a proof. It is hashed into the proof, so that one side's cannot
/// be replayed as the other's.
#[derive(Clone, Copy)]
pub enum Side {
    Host,
    Browser,
}

pub struct Handshake<'a> {
    pub secret: &'a str,
    pub browser_nonce: &'a str,
    pub host_nonce: &'a str,
}

impl Handshake<'_> {
    pub fn proof(&self, side: Side) -> String {
        hex::encode(self.mac(side).finalize().into_bytes())
    }

    /// Checks a proof in constant time.
    pub fn verify(&self, side: Side, proof: &str) -> bool {
        hex::decode(proof).is_ok_and(|proof| self.mac(side).verify_slice(&proof).is_ok())
    }

    fn mac(&self, side: Side) -> Hmac<Sha256> {
        let side = match side {
            Side::Host => "host",
            Side::Browser => "browser",
        };
        let mut mac =
            Hmac::new_from_slice(self.secret.as_bytes()).expect("HMAC takes keys of any length");
        mac.update(crate::encode(&[side, self.browser_nonce, self.host_nonce]).as_bytes());
        mac
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HANDSHAKE: Handshake = Handshake { secret: "s", browser_nonce: "ab", host_nonce: "c" };

    #[test]
    fn a_proof_holds_only_for_its_side_secret_and_nonces() {
        let proof = HANDSHAKE.proof(Side::Host);
        assert!(HANDSHAKE.verify(Side::Host, &proof));
        assert!(!HANDSHAKE.verify(Side::Browser, &proof));
        assert!(!HANDSHAKE.verify(Side::Host, ""));
        assert!(!Handshake { secret: "t", ..HANDSHAKE }.verify(Side::Host, &proof));
        let shifted = Handshake { browser_nonce: "a", host_nonce: "bc", ..HANDSHAKE };
        assert!(!shifted.verify(Side::Host, &proof));
    }
}
