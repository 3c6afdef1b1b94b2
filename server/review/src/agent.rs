//! Runs the implementer, Codex or Claude Code, as a child process that may die at any point.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use solweb_agents::{Event, Session, claude, codex};
use solweb_core::{Code, Result, secrets};
use solweb_system::threads::blocking;
use solweb_workspace::Sandbox;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Review, Settings};

const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_STDERR_BYTES: usize = 900;
const MAX_LINE_LENGTH: u64 = 64 << 20;

#[apply(string_enum)]
#[derive(Default)]
pub enum Implementer {
    #[default]
    Codex,
    Claude,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Agent {
    pub implementer: Implementer,
    pub workspace: PathBuf,
    pub may_write: bool,
    pub session: Option<String>,
    /// The pid and start time of the process that may be running. The process is given its task
    /// only after this has been stored.
    pub process: Option<(u32, u64)>,
    pub was_interrupted: bool,
    /// Whether the implementer has used a tool since the last review.
    pub has_looked: bool,
    /// Why the implementer's last candidate was invalid.
    pub fault: Option<String>,
    /// The number of consecutive invalid candidates. Likewise, `strategy_requests` counts consecutive strategy
    /// requests and `crashes` counts consecutive crashes.
    pub faults: u32,
    #[serde(rename = "pleas")]
    pub strategy_requests: u32,
    #[serde(rename = "deaths")]
    pub crashes: u32,
}

pub struct Run {
    child: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    /// The tail of the child's stderr.
    errors: watch::Receiver<Vec<u8>>,
    protocol: Protocol,
}

enum Protocol {
    Claude,
    Codex(Box<codex::Client>),
}

impl Implementer {
    pub(crate) fn program(self, settings: &Settings) -> Result<PathBuf> {
        let name = if self == Self::Codex { &settings.codex } else { &settings.claude };
        which::which(name).map_err(|_| {
            Code::InvalidRequest.because(format!("The host cannot find {}. Install it, or give its path as `review.{self}` in config.toml.", name.display()))
        })
    }
}

impl Run {
    /// Spawns the implementer, which does nothing until it is [given its task](Self::begin).
    pub fn launch(agent: &Agent, review: &Review) -> Result<Self> {
        let mut command = Command::new(agent.implementer.program(&review.settings)?);
        let session = Session {
            workspace: &agent.workspace,
            may_write: agent.may_write,
            id: agent.session.as_deref(),
        };
        let shell = (review.environment.shell)(&agent.workspace)?
            .filter(|_| Sandbox::found() != Sandbox::None);
        let protocol = match agent.implementer {
            Implementer::Claude => {
                command.args(claude::arguments(&session, shell.as_ref()));
                Protocol::Claude
            }
            Implementer::Codex => {
                command.arg("app-server");
                Protocol::Codex(codex::Client::new(&session).into())
            }
        };
        command
            .current_dir(&agent.workspace)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let failed = |why: String| {
            Code::InvalidRequest
                .because(format!("{} could not be started: {why}.", agent.implementer))
        };
        let mut child = command.spawn().map_err(|error| failed(error.to_string()))?;
        let output =
            BufReader::new(child.stdout.take().ok_or_else(|| failed("it has no output".into()))?);
        let (tail, errors) = watch::channel(Vec::new());
        tokio::spawn(keep_tail(child.stderr.take().expect("it is piped"), tail));
        Ok(Self { input: child.stdin.take(), child, output, errors, protocol })
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    pub async fn begin(&mut self, task: String) {
        match &mut self.protocol {
            Protocol::Claude => {
                self.write(&task).await;
                self.input = None;
            }
            Protocol::Codex(client) => {
                let greeting = client.begin(task);
                self.write(&format!("{greeting}\n")).await;
            }
        }
    }

    pub async fn next(&mut self) -> Event {
        loop {
            let mut line = Vec::new();
            let mut bounded = (&mut self.output).take(MAX_LINE_LENGTH);
            match timeout(IDLE_TIMEOUT, bounded.read_until(b'\n', &mut line)).await {
                Ok(Ok(1..)) => {}
                Ok(_) => return Event::Ended(Err(self.describe_exit().await)),
                Err(_) => return Event::Ended(Err("It was silent for an hour.".into())),
            }
            let message: Value = serde_json::from_slice(&line).unwrap_or_default();
            let (event, replies) = match &mut self.protocol {
                Protocol::Claude => (claude::event(&message), Vec::new()),
                Protocol::Codex(client) => client.handle_message(&message),
            };
            for reply in replies {
                self.write(&format!("{reply}\n")).await;
            }
            if let Some(event) = event {
                return event;
            }
        }
    }

    async fn describe_exit(&mut self) -> String {
        // Wait for stderr to close, with a timeout: a process that the child left behind may keep
        // it open.
        let _ = timeout(EXIT_TIMEOUT, self.errors.wait_for(|_| false)).await;
        let ending = match timeout(EXIT_TIMEOUT, self.child.wait()).await {
            Ok(Ok(status)) => format!("Its process ended with {status}."),
            _ => "Its process closed its output.".into(),
        };
        let errors = secrets::redact(&String::from_utf8_lossy(&self.errors.borrow())).0;
        format!("{ending} {}", errors.trim()).trim_end().into()
    }

    /// Writes to the child's stdin. Ignores write errors: if the child has exited, `next` reports
    /// it.
    async fn write(&mut self, text: &str) {
        if let Some(input) = &mut self.input {
            // If the child has exited, `next` reports it.
            let _ = input.write_all(text.as_bytes()).await;
        }
    }
}

async fn keep_tail(mut stderr: ChildStderr, tail: watch::Sender<Vec<u8>>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        tail.send_modify(|tail| {
            tail.extend(&buffer[..count]);
            tail.drain(..tail.len().saturating_sub(MAX_STDERR_BYTES));
        });
    }
}

impl Review {
    /// Kills the agent's process and all its descendants, and returns once they have exited.
    pub(crate) async fn end_process(&self, agent: &mut Agent) {
        let (start_time, kill_tree) = (self.environment.start_time, self.environment.kill_tree);
        if let Some((id, birth)) = agent.process {
            // The start time that the OS reports can drift slightly.
            let is_ours = move || start_time(id).is_some_and(|it| it.abs_diff(birth) <= 2);
            blocking(move || is_ours().then(|| kill_tree(id))).await;
        }
        agent.process = None;
    }
}
