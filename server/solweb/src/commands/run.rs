//! `solweb run`, or `sw`, gives Claude Code one task, and prints the outcome as one line of JSON.

mod claude;
mod lease;
pub mod options;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use solweb_agents::ccr::PrivateCcr;
use solweb_agents::launch::{self, Endpoint};
use solweb_api::client::{Client, LONG_TIMEOUT};
use solweb_api::config::{Config, Via};
use solweb_api::operations::checks;
use solweb_core::text::plain;
use solweb_core::{Code, Error};
use solweb_system::home::{Home, RUNS_FOLDER};
use solweb_system::processes;
use solweb_system::threads::blocking;
use solweb_wire::{Cause, Effort};

use self::claude::RunOutput;
use self::lease::Lease;
use self::options::{Options, Plan};
use crate::exit::Exit;

pub fn run(options: &Options) -> ExitCode {
    let mut status = json!({"task_slug": options.task_slug});
    let outcome = attempt(options, &mut status);
    conclude(outcome, status)
}

/// Reports an error in the arguments with the usual line of JSON.
pub fn refuse(error: &clap::Error) -> ExitCode {
    let text = error.to_string();
    conclude(
        Err(Exit::BadArguments.because(text.trim_start_matches("error: ").trim_end())),
        json!({}),
    )
}

fn conclude(outcome: Result<()>, details: Value) -> ExitCode {
    let exit = outcome.as_ref().err().map_or(Exit::Completed, Exit::of);
    let mut status = json!({"status": exit, "exit_code": exit.code()});
    for (key, value) in details.as_object().into_iter().flatten() {
        status[key] = value.clone();
    }
    if let Err(error) = outcome {
        // The status line must be printed even if stderr is closed.
        let _ = writeln!(std::io::stderr(), "solweb: {}", plain(&format!("{error:#}")));
        status["error"] = format!("{error:#}").into();
        if exit == Exit::UsageCap {
            status["resume_at"] = json!(
                error
                    .downcast_ref::<solweb_core::Error>()
                    .and_then(|it| it.resume_at)
                    .map(solweb_core::iso_time)
            );
        }
    }
    println!("{status}");
    exit.into()
}

fn attempt(options: &Options, status: &mut Value) -> Result<()> {
    let bad = |error| Exit::BadArguments.because(error);
    let home = Home::open()?;
    let config = Config::load(&home).map_err(bad)?;
    if options.list_models {
        *status = json!({"models": config.models().names()});
        return Ok(());
    }
    let plan = options.plan(&config).map_err(bad)?;
    status["model"] = plan.model.to_string().into();
    status["via"] = json!(plan.via);
    let program = launch::find("claude")?;

    let (started, mut output) = (Instant::now(), RunOutput::default());
    let mut runner = Runner { home: home.into(), config, program, plan, host: None, lease: None };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(runner.supervise(&mut output));
    runtime.shutdown_background();
    let messages = runner.lease.and_then(Lease::end);
    if output.log.is_some() {
        status["session_id"] = json!(output.session_id);
        status["result"] = output.result["result"].take();
        if let Some(denials) =
            output.result["permission_denials"].as_array().filter(|it| !it.is_empty())
        {
            status["denied"] = denials.iter().map(|it| it["tool_name"].clone()).collect();
        }
        status["steps"] = output.result["num_turns"].take();
        status["messages"] = json!(messages);
        status["tool_calls"] = output.tool_calls.into();
        status["seconds"] = (started.elapsed().as_millis() as f64 / 1000.0).into();
        status["log"] = json!(output.log.map(|path| path.display().to_string()));
    }
    outcome
}

struct Runner {
    home: Arc<Home>,
    config: Config,
    program: std::path::PathBuf,
    plan: Plan,
    /// This is `Some` once the host is up, and holds its process id if this run started it.
    host: Option<Option<u32>>,
    lease: Option<Lease>,
}

impl Runner {
    async fn supervise(&mut self, output: &mut RunOutput) -> Result<()> {
        let (signalled, timeout) = (processes::signalled()?, self.plan.timeout);
        let mut ccr = None;
        let outcome = tokio::select! {
            outcome = self.work(output, &mut ccr) => outcome,
            () = tokio::time::sleep(timeout) => Err(Exit::TimedOut.because(format!("timed out after {} s", timeout.as_secs()))),
            () = signalled => Err(Exit::Killed.because("killed")),
        };
        let is_cut_short =
            outcome.as_ref().is_err_and(|error| Exit::of(error).code() == Exit::Killed.code());
        if let Some(host) = self.host.filter(|_| is_cut_short) {
            processes::kill_tree(std::process::id(), host);
        }
        outcome
    }

    async fn work(&mut self, output: &mut RunOutput, ccr: &mut Option<PrivateCcr>) -> Result<()> {
        let (effort, home) = (self.plan.model.effort, self.home.clone());
        let mut client = blocking(move || Client::ready(&home)).await?;
        client.timeout = LONG_TIMEOUT;
        self.host = Some(client.started);
        let client = Arc::new(client);
        let checker = client.clone();
        blocking(move || checker.run(&checks::CheckAccess { effort })).await.map_err(|error| {
            match Exit::of(&error) {
                Exit::UsageCap => error,
                _ => Exit::Unreachable.because(error),
            }
        })?;
        processes::adopt_orphans();
        let lease = self.lease.insert(Lease::hold(client.clone())?);
        let host = Endpoint { url: client.url.clone(), key: lease.key(&self.home.model_token()?) };
        if self.plan.via == Via::Ccr {
            *ccr = Some(
                PrivateCcr::start(&self.home, &host, effort)
                    .map_err(|it| Exit::Unreachable.because(it))?,
            );
        }
        let Some(task) = &self.plan.task else { return Ok(()) };

        let mut command = launch::command(self.program.clone());
        let endpoint = ccr.as_ref().map_or(&host, |ccr| &ccr.endpoint);
        let (path, log) = claude::new_log(&self.home, &task.slug)?;
        let mut settings =
            tempfile::Builder::new().suffix(".json").tempfile_in(self.home.path(RUNS_FOLDER))?;
        write!(
            settings,
            "{}",
            launch::set_up_claude(
                &mut command,
                endpoint,
                &self.config.catalog(),
                effort,
                ccr.is_some(),
            )
        )?;
        command
            .arg("--settings")
            .arg(settings.path())
            .args(["--model", &self.plan.model.to_string()]);
        output.log = Some(path);
        match claude::run(command, task, log, output).await?.code() {
            Some(0) if output.result["is_error"] == false => Ok(()),
            // Claude Code exits with these codes on SIGINT and SIGTERM.
            None | Some(130 | 143) => Err(Exit::Killed.because("Claude Code was killed")),
            Some(code) => {
                let cap = blocking(move || usage_cap(&client, effort)).await;
                Err(cap.unwrap_or_else(|| match output.result["result"].as_str() {
                    Some(why) => anyhow!("Claude Code failed: {why}"),
                    None => anyhow!("Claude Code ended with {code}"),
                }))
            }
        }
    }
}

/// Returns the error for a usage cap that covers this effort, if one is in force.
fn usage_cap(client: &Client, effort: Effort) -> Option<anyhow::Error> {
    let pauses = client.run(&checks::Status {}).ok()?.pauses;
    let is_ours = |it: &checks::Pause| {
        it.trouble.code == Code::Turn(Cause::UsageCap) && it.efforts.contains(&effort)
    };
    let checks::Pause { trouble, resume_at, .. } = pauses.into_iter().find(is_ours)?;
    let resume_at = resume_at.as_deref().and_then(solweb_core::parse_iso_time);
    Some(Error { code: trouble.code, message: trouble.message, resume_at }.into())
}
