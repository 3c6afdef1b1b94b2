//! `solweb review` runs the reviewer's operations from the terminal.

mod caller;
mod material;
mod pending;
pub mod show;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use solweb_core::WorkflowId;
use solweb_review::requests::convergence::{
    ResumeConvergence, ReviewCandidateAndWait, StartConvergence,
};
use solweb_review::requests::conversations::*;
use solweb_review::requests::exchanges::{PreviewFiles, StartExchange};
use solweb_review::requests::models::{EnsureModelPolicy, GetModelPolicy};
use solweb_review::requests::workflows::*;
use solweb_review::{Candidate, Evidence, Implementer, OnDrop, Rollover};
use solweb_system::home::{self, Home};

use self::caller::Caller;
use self::material::Material;
use self::pending::Pending;
use crate::exit::Exit;

pub const EXAMPLES: &str = "\
Examples:
  solweb review ask design \"Is this lock order safe?\" --file \"src/store/*.rs\"
  solweb review ask design --diff --model high
  solweb review candidate export \"Add CSV export\" --diff --criterion \"Quotes are escaped\" --evidence \"csv_test passes\"
  solweb review converge export \"Add CSV export\" --criterion \"Quotes are escaped\" --implementer codex --allow-writes

Ctrl-C ends only the wait. The same command, or `solweb review await WORKFLOW`, takes it up again.";

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Send a prompt in a binding's chat, and print the reply
    Ask {
        #[command(flatten)]
        sending: SendArgs,
        /// The prompt. Piped input is appended
        #[arg(default_value = "", hide_default_value = true)]
        prompt: String,
        #[command(flatten)]
        material: Material,
    },
    /// Show which files would be attached, and their tokens
    Preview {
        #[arg(required_unless_present = "diff")]
        files: Vec<PathBuf>,
        /// Count this project's changes since REF too [default: HEAD]
        #[arg(long, value_name = "REF", num_args = 0..=1, default_missing_value = "HEAD")]
        diff: Option<String>,
    },
    /// Have your own work reviewed against criteria. Run it again after each change, until it is settled
    Candidate {
        #[command(flatten)]
        sending: SendArgs,
        /// What is to be achieved
        target: String,
        /// Can be repeated
        #[arg(long, value_name = "TEXT", required = true)]
        criterion: Vec<String>,
        /// The proof for each criterion, in their order [default: see the diff and the files]
        #[arg(long, value_name = "TEXT")]
        evidence: Vec<String>,
        /// The number of a criterion that is not met yet. Can be repeated
        #[arg(long, value_name = "N")]
        unmet: Vec<usize>,
        /// What you did. Piped input is appended
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "The work is in the diff and the files.",
            hide_default_value = true
        )]
        summary: String,
        /// 1 begins a new contract [default: the next]
        #[arg(long, value_name = "N")]
        cycle: Option<u32>,
        #[command(flatten)]
        material: Material,
    },
    /// Run an implementer and ChatGPT in turn until every criterion is settled
    Converge {
        #[command(flatten)]
        sending: SendArgs,
        target: String,
        /// Can be repeated
        #[arg(long, value_name = "TEXT", required = true)]
        criterion: Vec<String>,
        /// codex or claude
        #[arg(long)]
        implementer: Implementer,
        #[arg(long, value_name = "DIR", default_value = ".")]
        workspace: PathBuf,
        /// Let the implementer change files
        #[arg(long)]
        allow_writes: bool,
        #[arg(long, value_name = "N")]
        max_cycles: Option<u32>,
        /// auto, or manual to choose the next chat yourself when one is full
        #[arg(long, default_value = "auto")]
        rollover: Rollover,
    },
    /// Resume a paused or stopped convergence
    Resume {
        workflow: WorkflowId,
        /// The binding to continue in
        #[arg(long, value_name = "BINDING")]
        successor: Option<String>,
        #[arg(long, value_name = "N")]
        max_cycles: Option<u32>,
    },
    /// List the latest workflows
    List,
    /// Show a workflow's current state
    Status { workflow: WorkflowId },
    /// Wait for a workflow, and print its reply
    Await { workflow: WorkflowId },
    /// End a workflow
    Cancel { workflow: WorkflowId },
    /// Give up a workflow whose prompt may have been sent
    Abandon {
        workflow: WorkflowId,
        /// The prompt may be in the chat, and its reply will not be read
        #[arg(long)]
        acknowledge: bool,
    },
    /// List the bindings
    Bindings,
    /// Name an existing chat
    Bind { binding: String, url: String },
    /// Name an existing chat, and print its last reply
    Adopt { binding: String, url: String },
    /// Check that a chat is as solweb left it
    Verify { binding: String },
    /// Accept what someone else has added to a chat
    Reanchor { binding: String },
    /// Look again for a prompt that may have been sent
    Reconcile {
        binding: String,
        /// The chat's URL, if solweb does not have it
        #[arg(long)]
        url: Option<String>,
    },
    /// Show which model reviews
    Policy {
        /// First set the picker, and read it back
        #[arg(long)]
        ensure: bool,
        /// Accept the current model and effort as the baseline
        #[arg(long, requires = "ensure")]
        accept_drop: bool,
    },
}

#[derive(clap::Args)]
struct SendArgs {
    /// A name for the chat. A new name makes a new chat
    binding: String,
    /// With the same id, the same command never sends twice [default: a new one, once its result has been shown]
    #[arg(long)]
    id: Option<String>,
    /// For a new binding: its project's address
    #[arg(long, value_name = "URL")]
    project: Option<String>,
    /// Less than the strongest: an effort such as high, or NAME:EFFORT from `solweb models`
    #[arg(long, short)]
    model: Option<String>,
    /// Send only to a Pro model
    #[arg(long)]
    require_pro: bool,
    /// alert or pause, if the effort or the model is downgraded
    #[arg(long, default_value = "alert")]
    on_drop: OnDrop,
    /// Print the workflow, and do not wait
    #[arg(long)]
    detach: bool,
}

pub fn run(home: &Home, Options { verb, json }: Options) -> Result<()> {
    let caller = Caller { home, json };
    let wait_seconds = Some(0.0);
    match verb.unwrap_or(Verb::List) {
        Verb::Ask { sending, prompt, mut material } => {
            let SendArgs { binding, id, project, model, require_pro, on_drop, detach } = sending;
            // The shell has probably expanded a glob, whose second file would be sent as the
            // prompt.
            if !material.file.is_empty() && std::path::Path::new(&prompt).is_file() {
                return Err(Exit::BadArguments
                    .because(format!("the prompt is the file {prompt}; put a glob in quotes")));
            }
            let words = Some(prompt).filter(|it| !it.is_empty()).or_else(|| material.take_words());
            let words = words.or(material.diff.as_ref().map(|_| "Review this change.".into()));
            let prompt = crate::prompt::read(&words.unwrap_or_default())?;
            let (pending, PreviewFiles { files, workspace, diff_against }) =
                caller.prepare(id, &prompt, &material)?;
            let operation_id = pending.operation_id.clone();
            let start = StartExchange {
                binding,
                operation_id,
                prompt,
                files,
                workspace,
                diff_against,
                project,
                model,
                require_pro,
                on_drop,
            };
            caller.start(start, &pending, detach)
        }
        Verb::Preview { files, diff } => {
            caller.print(Material { file: files, diff }.request(home)?, show::preview)
        }
        Verb::Candidate {
            sending,
            target,
            criterion: criteria,
            evidence,
            unmet,
            summary,
            cycle,
            material,
        } => {
            let SendArgs { binding, id, project, model, require_pro, on_drop, detach } = sending;
            let summary = crate::prompt::read(&summary)?;
            let evidence = evidence_for(criteria.len(), evidence, &unmet, &material)
                .map_err(|why| Exit::BadArguments.because(why))?;
            let (pending, PreviewFiles { files, workspace, diff_against }) =
                caller.prepare(id, &summary, &material)?;
            let submit = ReviewCandidateAndWait {
                binding,
                operation_id: pending.operation_id.clone(),
                target,
                criteria,
                candidate: Candidate { summary, evidence },
                cycle,
                files,
                workspace,
                diff_against,
                project,
                model,
                require_pro,
                on_drop,
                wait_seconds,
                ..Default::default()
            };
            caller.start(submit, &pending, detach)
        }
        Verb::Converge {
            sending,
            target,
            criterion: criteria,
            implementer,
            workspace,
            allow_writes,
            max_cycles,
            rollover,
        } => {
            let SendArgs { binding, id, project, model, require_pro, on_drop, detach } = sending;
            solweb_workspace::roots::name(home.root(), &workspace)?;
            let (pending, workspace) =
                (Pending::new(home, id, "")?, std::path::absolute(workspace)?);
            let operation_id = pending.operation_id.clone();
            let start = StartConvergence {
                binding,
                operation_id,
                target,
                criteria,
                implementer,
                workspace,
                allow_writes,
                max_cycles,
                rollover,
                project,
                model,
                require_pro,
                on_drop,
            };
            caller.start(start, &pending, detach)
        }
        Verb::Resume { workflow: workflow_id, successor, max_cycles } => {
            caller.follow(ResumeConvergence {
                workflow_id,
                successor,
                max_cycles,
                wait_seconds,
                ..Default::default()
            })
        }
        Verb::List => caller.print(ListWorkflows::default(), show::workflows),
        Verb::Status { workflow } => caller.print(
            WorkflowStatus { workflow_id: Some(workflow), operation_id: None },
            show::workflow,
        ),
        Verb::Await { workflow } => {
            caller.follow(WorkflowStatus { workflow_id: Some(workflow), operation_id: None })
        }
        Verb::Cancel { workflow: workflow_id } => {
            caller.print(CancelWorkflow { workflow_id }, show::workflow)
        }
        Verb::Abandon { workflow: workflow_id, acknowledge } => {
            caller.print(AbandonWorkflow { workflow_id, acknowledge }, show::workflow)
        }
        Verb::Bindings => {
            caller.print(ListConversations {}, |all| show::conversations(&all.conversations))
        }
        Verb::Bind { binding, url } => caller
            .print(BindConversation { binding, url: Some(url), project: None }, show::conversation),
        Verb::Adopt { binding, url } => {
            let operation_id = home::random_hex()?;
            caller.follow(AdoptConversationAndWait {
                binding,
                url,
                operation_id,
                wait_seconds,
                ..Default::default()
            })
        }
        Verb::Verify { binding } => {
            let found = caller.call(VerifyConversation { binding })?;
            caller.show(&found, show::verification);
            ensure!(found.ok, "the chat is not ready for a new prompt");
            Ok(())
        }
        Verb::Reanchor { binding } => {
            caller.print(ReanchorConversation { binding, observed_head: None }, show::conversation)
        }
        Verb::Reconcile { binding, url } => caller.follow(ReconcileConversation { binding, url }),
        Verb::Policy { ensure: true, accept_drop } => {
            caller.print(EnsureModelPolicy { accept_drop }, show::policy)
        }
        Verb::Policy { .. } => caller.print(GetModelPolicy {}, show::policy),
    }
}

fn evidence_for(
    criteria: usize,
    given: Vec<String>,
    unmet: &[usize],
    material: &Material,
) -> Result<Vec<Evidence>> {
    let has_material = material.diff.is_some() || !material.file.is_empty();
    let given = if given.is_empty() && has_material {
        vec!["See the diff and the files.".into(); criteria]
    } else {
        given
    };
    ensure!(
        given.len() == criteria,
        "give one --evidence for each of the {criteria} criteria, or none with --diff or --file"
    );
    ensure!(
        unmet.iter().all(|number| (1..=criteria).contains(number)),
        "--unmet takes a number from 1 to {criteria}"
    );
    let claim =
        |(criterion, evidence)| Evidence { criterion, met: !unmet.contains(&criterion), evidence };
    Ok((1..).zip(given).map(claim).collect())
}
