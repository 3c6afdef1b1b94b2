//! Runs Claude Code on one task. Its output stream goes to a log, and its steps to stderr.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use solweb_agents::claude::{self, Output};
use solweb_core::text::plain;
use solweb_system::home::{Home, RUNS_FOLDER};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::options::Task;

/// The tools that `--trust` allows. They are listed by name, because Claude Code does not let root
/// bypass permissions.
const TRUSTED_TOOLS: &str =
    "--allowedTools=Bash,Read,Write,Edit,NotebookEdit,Glob,Grep,WebFetch,WebSearch";
/// The flags used without `--trust`. A workspace's own settings could run hooks and servers, and
/// the user's settings could accept edits.
const UNTRUSTED: [&str; 4] = [
    "--permission-mode=dontAsk",
    "--disallowedTools=Write,Edit,NotebookEdit",
    "--setting-sources=user",
    "--strict-mcp-config",
];
const PROGRESS_CHARS: usize = 160;
/// How long to keep reading after Claude Code exits. A process that it left behind may keep its
/// output open forever.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// What Claude Code has said so far.
#[derive(Default)]
pub struct RunOutput {
    pub log: Option<PathBuf>,
    pub session_id: Option<String>,
    pub tool_calls: u32,
    /// Claude Code's `result` event.
    pub result: Value,
}

pub async fn run(
    command: std::process::Command,
    task: &Task,
    mut log: File,
    output: &mut RunOutput,
) -> Result<ExitStatus> {
    let mut command = Command::from(command);
    command.args(["--print", "--verbose", "--output-format", "stream-json"]);
    if task.trust {
        command.args(["--permission-mode", "acceptEdits", TRUSTED_TOOLS]);
    } else {
        command.args(UNTRUSTED);
    }
    command.args(task.session.iter().map(|id| format!("--resume={id}")));
    if task.is_lean {
        command.args(claude::LEAN_ARGUMENTS);
    }
    command.args(&task.arguments);
    command.current_dir(&task.workspace);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("could not start Claude Code")?;
    // The prompt goes to stdin. An argument is limited in length, and to one line by a .cmd file.
    let (mut input, prompt) = (child.stdin.take().context("it has no input")?, task.prompt.clone());
    tokio::spawn(async move { input.write_all(prompt.as_bytes()).await });
    let mut lines = BufReader::new(child.stdout.take().context("it has no output")?).split(b'\n');
    let reading = async {
        while let Ok(Some(line)) = lines.next_segment().await {
            // A full disk is no reason to end the task.
            let _ = log.write_all(&[&line[..], b"\n"].concat());
            output.take(serde_json::from_slice(&line).unwrap_or_default());
        }
    };
    let ended = async {
        // The exit status is read again below.
        let _ = child.wait().await;
        tokio::time::sleep(OUTPUT_DRAIN_TIMEOUT).await;
    };
    tokio::select! {
        () = reading => {}
        () = ended => {}
    }
    Ok(child.wait().await?)
}

pub fn new_log(home: &Home, slug: &str) -> Result<(PathBuf, File)> {
    home.folder(RUNS_FOLDER)?;
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
    let name = format!("{RUNS_FOLDER}/{time}-{slug}-{}.jsonl", std::process::id());
    Ok((home.path(&name), home.file(&name)?))
}

impl RunOutput {
    fn take(&mut self, event: Value) {
        for output in claude::parse(&event) {
            match output {
                Output::Session(id) => self.session_id = Some(id.into()),
                Output::Text(text) => progress(text),
                Output::ToolCall { tool, input } => {
                    self.tool_calls += 1;
                    progress(&format!("{tool} {input}"));
                }
                Output::ToolResult { .. } => {}
                Output::Retry { status } => {
                    progress(&format!("The request failed with {status}, and is tried again."))
                }
                Output::Result(result) => self.result = result.clone(),
            }
        }
    }
}

fn progress(text: &str) {
    let line =
        text.split_whitespace().flat_map(|word| word.chars().chain([' '])).take(PROGRESS_CHARS);
    // A closed stderr must not end the run.
    let _ = writeln!(std::io::stderr(), "· {}", plain(line.collect::<String>().trim_end()));
}
