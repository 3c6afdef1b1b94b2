//! Calls the reviewer's operations, waits for their workflows, and prints the results.

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use solweb_api::client::{Client, LONG_TIMEOUT};
use solweb_core::Operation;
use solweb_review::requests::exchanges::PreviewFiles;
use solweb_review::requests::workflows::{AwaitWorkflow, ReadResult};
use solweb_review::{Kind, Status, Workflow};
use solweb_system::home::Home;

use super::material::Material;
use super::pending::{self, Pending};
use super::show;
use crate::exit::Exit;

const WAIT_SECONDS: f64 = 2.0;
const MAX_FAILURES: u32 = 10;

pub struct Caller<'a> {
    pub home: &'a Home,
    pub json: bool,
}

impl Caller<'_> {
    pub fn call<R: Operation>(&self, request: R) -> Result<R::Output> {
        Client { timeout: LONG_TIMEOUT, ..Client::running(self.home)? }.run(&request)
    }

    pub fn print<R: Operation>(&self, request: R, show: impl Fn(&R::Output)) -> Result<()> {
        self.call(request).map(|output| self.show(&output, show))
    }

    pub fn show<T: serde::Serialize>(&self, output: &T, show: impl Fn(&T)) {
        if self.json { println!("{}", serde_json::json!(output)) } else { show(output) }
    }

    /// Returns the command's operation id, and what it attaches. Changed files make it another command.
    pub fn prepare(
        &self,
        id: Option<String>,
        text: &str,
        material: &Material,
    ) -> Result<(Pending, PreviewFiles)> {
        let has_material = id.is_none() && (!material.file.is_empty() || material.diff.is_some());
        let request = material.request(self.home)?;
        let preview = has_material.then(|| self.call(request.clone())).transpose()?;
        let input = preview.map(|it| it.digest).unwrap_or_default() + text;
        Ok((Pending::new(self.home, id, &input)?, request))
    }

    /// Starts a workflow and, unless detached, waits for it to end.
    pub fn start(
        &self,
        request: impl Operation<Output = Workflow>,
        pending: &Pending,
        is_detached: bool,
    ) -> Result<()> {
        let workflow = self.call(request)?;
        if pending.is_repeated && !self.json {
            eprintln!("This goes on with {}, which the same command began.", workflow.workflow_id);
        }
        if is_detached {
            pending::forget(self.home, &workflow.operation_id);
            self.show(&workflow, show::workflow);
            return Ok(());
        }
        workflow.files.iter().filter(|_| !self.json).for_each(show::omissions);
        self.report(self.wait(workflow)?)
    }

    pub fn follow(&self, request: impl Operation<Output = Workflow>) -> Result<()> {
        self.report(self.wait(self.call(request)?)?)
    }

    /// Prints the reply of a workflow that has ended to stdout, and fails if the workflow has.
    fn report(&self, mut workflow: Workflow) -> Result<()> {
        while let Some(result) = workflow.result.as_mut().filter(|it| it.next_offset.is_some()) {
            let (workflow_id, digest) = (workflow.workflow_id.clone(), result.digest.clone());
            let range = self.call(ReadResult {
                workflow_id,
                digest,
                offset: result.next_offset.unwrap_or(0),
                length: None,
            })?;
            result.next_offset = range.next_offset;
            workflow.text.get_or_insert_default().push_str(&range.text);
        }
        self.show(&workflow, show::reply);
        let can_rejoin = workflow.status == Status::Paused && workflow.kind != Kind::Convergence;
        if !can_rejoin {
            pending::forget(self.home, &workflow.operation_id);
        }
        let why = format!(
            "{} is {}. {}",
            workflow.workflow_id,
            workflow.status,
            show::trouble(&workflow)
        );
        match (workflow.status, workflow.error) {
            (Status::Completed, _) if workflow.kind == Kind::Candidate => Err(anyhow!(
                "cycle {} did not settle it; deal with the review, and run the command again",
                workflow.cycle.unwrap_or_default()
            )),
            (Status::Completed | Status::Settled, _) => Ok(()),
            (_, Some(error)) => Err(Exit::of_code(error.code).because(why)),
            _ => Err(anyhow!(why)),
        }
    }

    /// Waits until the workflow stops running. Restarts a host that has died, but not one that the
    /// owner stopped.
    fn wait(&self, mut workflow: Workflow) -> Result<Workflow> {
        if workflow.status == Status::Running && !self.json {
            eprintln!(
                "Waiting. If this is cut off, `solweb review await {}` goes on.",
                workflow.workflow_id
            );
        }
        let (bar, mut failures) = (ProgressBar::new_spinner(), 0);
        while workflow.status == Status::Running {
            bar.set_message(format!(
                "{}: {}",
                workflow.workflow_id,
                workflow.phase.as_deref().unwrap_or("Starting.")
            ));
            let was_stopped =
                solweb_system::instance::recorded_port(self.home).is_none() && failures > 0;
            let workflow_id = workflow.workflow_id.clone();
            if was_stopped || failures > MAX_FAILURES {
                return Err(Exit::Unreachable.because(format!(
                    "lost the connection to the host; resume with `solweb review await {workflow_id}`"
                )));
            }
            let wait = AwaitWorkflow {
                workflow_id,
                wait_seconds: Some(WAIT_SECONDS),
                ..Default::default()
            };
            let client =
                if failures == 0 { Client::connect(self.home) } else { Client::running(self.home) };
            match client.and_then(|client| client.run(&wait)) {
                Ok(next) => (workflow, failures) = (next, 0),
                Err(error) if error.is::<solweb_core::Error>() => return Err(error),
                Err(_) => failures += 1,
            }
        }
        bar.finish_and_clear();
        Ok(workflow)
    }
}
