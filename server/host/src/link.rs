//! The host's end of the link to the extension. The native relay connects here too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Json;
use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use serde_json::{Value, json};
use solweb_api::operations::Host;
use solweb_chat::{Chat, Link};
use solweb_system::home::{Home, random_hex};
use solweb_wire::pairing::{Handshake, Side};
use solweb_wire::{Action, Cause, Command, Fault, MAX_MESSAGE_BYTES, PROTOCOL, ToBrowser, ToHost};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::page_profile::PageProfile;
use crate::setup;

pub const ACCEPT_PATH: &str = "/accept-browser";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The time between pings. The browser stops a service worker after 30 s without traffic.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const MAX_UNANSWERED_PINGS: u32 = 2;

pub struct LinkState {
    pub host: Host,
    pub home: Home,
    pub secret: String,
    pub profile: PageProfile,
    pub stopping: CancellationToken,
    /// Tracks the open links, so that the host can wait until each has said goodbye.
    pub links: TaskTracker,
}

pub async fn accept(
    State(link_state): State<Arc<LinkState>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    upgrade.on_upgrade(async move |mut socket| {
        if let Err(error) = link_state.links.track_future(link_state.serve(&mut socket)).await {
            tracing::info!("the link to the browser ended: {error}");
        }
    })
}

impl LinkState {
    async fn serve(&self, socket: &mut WebSocket) -> Result<()> {
        let (mut link, mut is_outdated) =
            match timeout(HANDSHAKE_TIMEOUT, self.handshake(socket)).await?? {
                Ok(link) => link,
                Err(fault) => {
                    self.host.chat.note_refusal(fault.clone());
                    send(socket, &ToBrowser::Refused(fault.clone())).await?;
                    return Err(fault.into());
                }
            };
        tracing::info!("a browser is connected");
        let mut profile = self.profile.current();
        send(socket, &ToBrowser::Welcome { profile: Value::clone(&profile) }).await?;
        let stopping = self.stopping.clone();
        let mut pings = tokio::time::interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let (mut unanswered, mut is_quiet, mut has_commanded) = (0, true, false);
        while !stopping.is_cancelled() {
            // Reload on connecting, or after a whole ping interval without commands. Being idle is
            // not enough, because the host is also idle between an agent's steps.
            if std::mem::take(&mut is_quiet) && is_outdated && self.host.is_idle() {
                is_outdated = false;
                self.refresh_extension();
                send(socket, &ToBrowser::Reload).await?;
            }
            tokio::select! {
                message = receive(socket) => {
                    unanswered = 0;
                    link.handle_message(message?);
                }
                Some(message) = link.outgoing.recv() => {
                    has_commanded |= matches!(message, ToBrowser::Command { .. });
                    if begins_work(&message) {
                        self.update_profile(socket, &mut profile).await?;
                    }
                    send(socket, &message).await?;
                    if let ToBrowser::Refused(fault) = message {
                        return Err(fault.into());
                    }
                }
                _ = pings.tick() => {
                    unanswered += 1;
                    is_quiet = !std::mem::take(&mut has_commanded);
                    anyhow::ensure!(unanswered <= MAX_UNANSWERED_PINGS, "it does not answer");
                    self.update_profile(socket, &mut profile).await?;
                    send(socket, &ToBrowser::Ping).await?;
                }
                () = stopping.cancelled() => {}
            }
        }
        send(socket, &ToBrowser::Goodbye).await?;
        let on_purpose = CloseFrame { code: close_code::AWAY, reason: "stopped".into() };
        Ok(socket.send(Message::Close(Some(on_purpose))).await?)
    }

    /// Sends the profile if it is no longer the one that the browser has.
    async fn update_profile(&self, socket: &mut WebSocket, sent: &mut Arc<Value>) -> Result<()> {
        let current = self.profile.current();
        if !Arc::ptr_eq(&current, sent) {
            send(socket, &ToBrowser::Profile(Value::clone(&current))).await?;
            *sent = current;
        }
        Ok(())
    }

    /// Rewrites the extension's files. Call this only just before a reload, because the running
    /// extension cannot use the new files.
    fn refresh_extension(&self) {
        if let Err(error) = setup::refresh_files(&self.home) {
            tracing::error!("could not refresh the extension: {error:#}");
        }
    }

    /// Performs the pairing handshake. Returns the link, and whether the extension is outdated.
    async fn handshake(&self, socket: &mut WebSocket) -> Result<Result<(Link, bool), Fault>> {
        let ToHost::Hello { protocol, nonce } = receive(socket).await? else {
            bail!("it did not say hello")
        };
        let host_nonce = random_hex()?;
        let handshake =
            Handshake { secret: &self.secret, browser_nonce: &nonce, host_nonce: &host_nonce };
        let proof = handshake.proof(Side::Host);
        send(socket, &ToBrowser::Challenge { nonce: host_nonce.clone(), proof }).await?;
        // An extension with a different secret rejects our proof and disconnects.
        let state = match receive(socket).await {
            Ok(ToHost::Proof { proof, state }) if handshake.verify(Side::Browser, &proof) => state,
            _ => {
                let detail = "The extension does not have this host's pairing secret.";
                return Ok(Err(Cause::PairingFailed.because(detail)));
            }
        };
        if protocol < PROTOCOL {
            self.refresh_extension();
        }
        if protocol != PROTOCOL {
            let detail =
                format!("The extension speaks protocol {protocol}, and the host {PROTOCOL}.");
            return Ok(Err(Cause::VersionMismatch.because(detail)));
        }
        let is_outdated = is_extension_outdated(&state.build);
        Ok(self.host.chat.connect(state).map(|link| (link, is_outdated)))
    }
}

/// Switches to the waiting browser profile `id`. This is a plain route rather than an operation, so
/// that it is never offered to a model.
pub async fn move_to_browser(
    State(chat): State<Chat>,
    id: String,
) -> Result<Json<Value>, solweb_core::Error> {
    Ok(Json(json!({"name": chat.accept_browser(id.trim())?.name})))
}

/// Returns whether a page starts afresh on this message. A send keeps the profile that it was
/// prepared with.
fn begins_work(message: &ToBrowser) -> bool {
    let goes_on = |command: &Command| matches!(command.action, Action::Send { .. } | Action::Probe);
    matches!(message, ToBrowser::Command { command, .. } if !goes_on(command))
}

/// Returns whether `build` is an older version than the bundled extension, or a different build of
/// the same version. A newer extension is never replaced.
fn is_extension_outdated(build: &str) -> bool {
    let version = |build: &str| semver::Version::parse(build.split('+').next()?).ok();
    build != solweb_bundle::BUILD && version(build) <= version(solweb_bundle::BUILD)
}

async fn send(socket: &mut WebSocket, message: &ToBrowser) -> Result<()> {
    Ok(socket.send(Message::text(solweb_wire::encode(message))).await?)
}

async fn receive(socket: &mut WebSocket) -> Result<ToHost> {
    loop {
        if let Message::Text(text) = socket.recv().await.context("it was closed")?? {
            // The parser's own error could quote a reply.
            return serde_json::from_str(&text).ok().context("a message was not understood");
        }
    }
}
