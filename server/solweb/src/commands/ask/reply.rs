//! Sends a conversation to the endpoint, and follows its reply until it ends or Ctrl-C is pressed.

use std::io::{BufRead, BufReader};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use solweb_api::client::{Client, LONG_TIMEOUT, host_error};
use solweb_gateway::{ASK_AGENT, RUNS_PATH, with_run_label};
use solweb_wire::TurnId;

use super::conversation::Conversation;
use super::display::Display;
use crate::exit::Exit;

pub struct Reply {
    pub text: String,
    /// Each is a `data:` URL.
    pub images: Vec<String>,
    pub turn: TurnId,
}

enum Event {
    /// A chunk of the response to the request with this number, or `None` at its end.
    Chunk(u32, Result<Option<Value>>),
    Interrupt,
}

pub struct Asker {
    sender: Sender<Event>,
    events: Receiver<Event>,
    requests: u32,
}

impl Asker {
    /// From here on, Ctrl-C ends only a wait for a reply.
    pub fn new() -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let on_interrupt = sender.clone();
        ctrlc::set_handler(move || drop(on_interrupt.send(Event::Interrupt)))?;
        Ok(Self { sender, events, requests: 0 })
    }

    /// Returns the reply to the conversation's last question, or `None` after Ctrl-C. The same
    /// request again joins the same turn.
    pub fn ask(
        &mut self,
        client: &Client,
        conversation: &Conversation,
        display: &mut Display,
    ) -> Result<Option<Reply>> {
        // A second Ctrl-C for the last reply must not stop this one.
        self.events.try_iter().for_each(drop);
        self.send(client, conversation);
        let mut text = String::new();
        loop {
            let chunk = match self.events.recv()? {
                Event::Interrupt => return Ok(None),
                Event::Chunk(request, _) if request != self.requests => continue,
                Event::Chunk(_, chunk) => chunk?,
            };
            let chunk = chunk
                .ok_or_else(|| Exit::Unreachable.because("lost the connection to the host"))?;
            if let Some(error) = chunk.get("error") {
                return Err(host_error(error));
            }
            let choice = &chunk["choices"][0];
            let [reasoning, more] = ["reasoning_content", "content"]
                .map(|key| choice["delta"][key].as_str().unwrap_or_default());
            display.show(reasoning, more)?;
            text += more;
            if !choice["finish_reason"].is_null() {
                let images = choice["delta"]["images"].as_array().into_iter().flatten();
                let images =
                    images.filter_map(|it| Some(it["image_url"]["url"].as_str()?.into())).collect();
                return Ok(Some(Reply {
                    text,
                    images,
                    turn: chunk["turn"].as_i64().unwrap_or_default(),
                }));
            }
        }
    }

    fn send(&mut self, client: &Client, conversation: &Conversation) {
        self.requests += 1;
        let (sender, request) = (self.sender.clone(), self.requests);
        let (session, body) = (label(conversation), conversation.request());
        let client = Client {
            token: with_run_label(&client.token, &session),
            timeout: LONG_TIMEOUT,
            ..client.clone()
        };
        std::thread::spawn(move || {
            let headers = [("user-agent", ASK_AGENT), ("x-session-id", &session)];
            let end = client.stream_with("/v1/chat/completions", &headers, &body).map(|response| {
                let lines = BufReader::new(response).lines().map_while(Result::ok);
                for chunk in
                    lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
                {
                    // Nobody listens once the command is ending.
                    let _ = sender.send(Event::Chunk(request, Ok(Some(chunk))));
                }
            });
            sender.send(Event::Chunk(request, end.map(|()| None)))
        });
    }
}

/// Presses Stop for the conversation's reply, if that is still coming.
pub fn stop(client: &Client, conversation: &Conversation) -> Result<()> {
    let client = Client { timeout: client.timeout + Duration::from_secs(30), ..client.clone() };
    client.post(&format!("{RUNS_PATH}/{}/end", label(conversation)), "").map(drop)
}

fn label(conversation: &Conversation) -> String {
    format!("ask-{}", conversation.id)
}
