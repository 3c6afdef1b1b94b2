//! Maintains the link to the host: it chooses a transport, runs the handshake, and reconnects.

use gloo_timers::callback::Timeout;
use solweb_wire::pairing::{Handshake, Pairing, Side, Transport};
use solweb_wire::{BrowserState, Cause, PROTOCOL, ToBrowser, ToHost};

use crate::chrome;
use crate::inbox::{self, Channel, Input, LinkInput};
use crate::transport::Connection;

const FIRST_RETRY_MS: u32 = 100;
/// The longest delay between WebSocket attempts. A refused one costs nothing, and the host waits
/// only a few seconds for a browser.
const SOCKET_RETRY_MS: u32 = 2_000;
/// The longest delay between native messaging attempts, each of which starts a process.
const NATIVE_RETRY_MS: u32 = 10_000;

#[derive(Default)]
pub struct Link {
    attempt: Option<Attempt>,
    retry: Option<Timeout>,
    failures: u32,
    /// Why there is no link, and what to do about it.
    trouble: String,
}

struct Attempt {
    channel: Channel,
    connection: Connection,
    pairing: Pairing,
    nonce: String,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The other end has not authenticated yet, so nothing that it sends is trusted.
    Greeting,
    Proven,
    Up,
    /// The attempt was refused, or the host said goodbye. `trouble` has the reason.
    Over,
}

impl Link {
    /// Drops the reason that the last attempt failed, because the next is with another pairing.
    pub fn forget_trouble(&mut self) {
        self.trouble = "Connecting.".into();
    }

    pub fn connect(&mut self, pairing: Option<Pairing>) {
        self.retry = None;
        self.attempt = None;
        match pairing {
            Some(pairing) => self.open(pairing.transport != Transport::Websocket, pairing),
            None => {
                self.trouble = Cause::PairingFailed.because("It has no pairing.").to_string();
                self.retry_within(NATIVE_RETRY_MS);
            }
        }
    }

    /// Handles an event on the link. Returns a message only from an authenticated host, except that
    /// a version mismatch returns `Reload`.
    pub fn handle(
        &mut self,
        channel: Channel,
        input: LinkInput,
        state: impl FnOnce() -> BrowserState,
    ) -> Option<ToBrowser> {
        let attempt = self.attempt.as_mut().filter(|attempt| attempt.channel == channel)?;
        match input {
            LinkInput::Opened => {
                attempt.send(&ToHost::Hello { protocol: PROTOCOL, nonce: attempt.nonce.clone() });
            }
            LinkInput::Closed(reason) => self.closed(reason),
            LinkInput::Message(text) => match (serde_json::from_str(&text).ok()?, attempt.stage) {
                (ToBrowser::Challenge { nonce, proof }, Stage::Greeting) => {
                    let handshake = Handshake {
                        secret: &attempt.pairing.secret,
                        browser_nonce: &attempt.nonce,
                        host_nonce: &nonce,
                    };
                    if handshake.verify(Side::Host, &proof) {
                        let proof = handshake.proof(Side::Browser);
                        attempt.send(&ToHost::Proof { proof, state: state() });
                        attempt.stage = Stage::Proven;
                    } else {
                        attempt.stage = Stage::Over;
                        let detail = "The host does not know this extension's pairing secret.";
                        self.trouble = Cause::PairingFailed.because(detail).to_string();
                        self.closed(None);
                    }
                }
                (ToBrowser::Refused(fault), _) => {
                    attempt.stage = Stage::Over;
                    self.trouble = fault.to_string();
                    // This needs no authentication, because all that it can cause is a check of the
                    // extension's own folder.
                    return (fault.cause == Cause::VersionMismatch).then_some(ToBrowser::Reload);
                }
                (welcome @ ToBrowser::Welcome { .. }, Stage::Proven) => {
                    attempt.stage = Stage::Up;
                    self.failures = 0;
                    return Some(welcome);
                }
                (ToBrowser::Goodbye, Stage::Up) => {
                    attempt.stage = Stage::Over;
                    self.trouble = "The host was stopped. Start it with `solweb serve`.".into();
                }
                (message, Stage::Up) => return Some(message),
                _ => {}
            },
        }
        None
    }

    /// Sends a message, or drops it if the link is down. The host asks again after reconnecting.
    pub fn send(&self, message: &ToHost) {
        let is_trusted = |attempt: &&Attempt| matches!(attempt.stage, Stage::Proven | Stage::Up);
        if let Some(attempt) = self.attempt.as_ref().filter(is_trusted) {
            attempt.send(message);
        }
    }

    /// Returns a description of the transport in use, or the reason that the link is down.
    pub fn status(&self) -> Result<String, &str> {
        match self.attempt.as_ref().filter(|attempt| attempt.stage == Stage::Up) {
            Some(attempt) if attempt.connection.is_native() => Ok("native messaging".into()),
            Some(attempt) => Ok(format!("WebSocket to {}", attempt.pairing.address)),
            None => Err(&self.trouble),
        }
    }

    fn open(&mut self, native: bool, pairing: Pairing) {
        let channel = inbox::new_channel();
        let connection = if native {
            Some(Connection::native(channel))
        } else {
            Connection::socket(channel, &pairing.address)
        };
        let Some(connection) = connection else {
            self.trouble = format!("The browser refuses the address {}.", pairing.address);
            return self.retry_within(NATIVE_RETRY_MS);
        };
        let (nonce, stage) = (chrome::random_uuid(), Stage::Greeting);
        self.attempt = Some(Attempt { channel, connection, pairing, nonce, stage });
    }

    fn closed(&mut self, reason: Option<String>) {
        let Some(Attempt { connection, pairing, stage, .. }) = self.attempt.take() else { return };
        let native = connection.is_native();
        match stage {
            Stage::Over => {}
            Stage::Proven | Stage::Up => self.trouble = "The link broke. Reconnecting.".into(),
            Stage::Greeting if native && pairing.transport == Transport::Auto => {
                return self.open(false, pairing);
            }
            Stage::Greeting if native => {
                let reason = reason.unwrap_or_default();
                self.trouble = format!("Native messaging failed. {reason} Run `solweb setup`.");
            }
            Stage::Greeting => {
                let address = &pairing.address;
                self.trouble = format!("No host answers at {address}. Run `solweb serve`.");
            }
        }
        let socket_only = pairing.transport == Transport::Websocket;
        self.retry_within(if socket_only { SOCKET_RETRY_MS } else { NATIVE_RETRY_MS });
    }

    fn retry_within(&mut self, longest_ms: u32) {
        let delay = longest_ms.min(FIRST_RETRY_MS << self.failures.min(10));
        self.failures += 1;
        self.retry = Some(Timeout::new(delay, || inbox::post(Input::Reconnect)));
    }
}

impl Attempt {
    fn send(&self, message: &ToHost) {
        self.connection.send(&solweb_wire::encode(message));
    }
}
