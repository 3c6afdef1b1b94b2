//! Operations that review candidates until one settles. The candidates come from the caller, or
//! from an implementer that the host runs.

use std::path::PathBuf;
use std::time::Duration;

use solweb_core::{Code, Effect, Operation, Result, WorkflowId};

use crate::agent::Agent;
use crate::binding::Binding;
use crate::cycles::{Contract, Cycles};
use crate::review::timeout;
use crate::workflow::{Progress, Record, Work};
use crate::{Candidate, Implementer, Kind, Review, Status, Workflow};

request! { [starts contracts attaches sends waits]
    /// Have ChatGPT review your candidate against a contract. Unless the status is `settled`,
    /// `text` has the review and `next_cycle` the cycle to submit. Spends one of the owner's
    /// messages.
    pub struct ReviewCandidateAndWait {
        pub candidate: Candidate,
        /// The change as text, for one that `diff_against` cannot read.
        #[serde(default)]
        pub diff: String,
        /// Defaults to the binding's next cycle. 1 starts a new contract.
        pub cycle: Option<u32>,
    }
}

macro_rules! convergence {
    ([$($group:ident)*] $(#[$meta:meta])* pub struct $name:ident;) => {
        request! { [starts contracts sends $($group)*]
            $(#[$meta])*
            pub struct $name {
                pub implementer: Implementer,
                /// The project's folder, as an absolute path.
                pub workspace: PathBuf,
                /// Let the implementer change files there. It can never commit, push or deploy.
                #[serde(default)]
                pub allow_writes: bool,
                /// Defaults to no limit.
                pub max_cycles: Option<u32>,
            }
        }

        impl $name {
            fn start(&self, review: &Review) -> Result<WorkflowId> {
                let opening = self.opening(review)?;
                if let Some(id) = review.rejoin(Kind::Convergence, &opening)? {
                    return Ok(id);
                }
                require!(self.max_cycles != Some(0), InvalidRequest, "max_cycles must be at least 1.");
                let contract = Contract::new(&self.target, &self.criteria)?;
                self.implementer.program(&review.settings)?;
                let workspace = review.workspaces.get(&self.workspace)?.root.clone();
                let agent = Agent { implementer: self.implementer, workspace, may_write: self.allow_writes, ..Agent::default() };
                let cycles = Cycles { contract, rollover: self.rollover, max_cycles: self.max_cycles, agent: Some(agent), ..Cycles::default() };
                review.begin(Kind::Convergence, &opening, |_, view| {
                    review.require_sole_writer(&cycles, &view.workflow_id)?;
                    Ok(Work::Cycles(cycles.into()))
                })
            }
        }
    };
}

convergence! { []
    /// Have the host alternate between Codex or Claude Code and ChatGPT until the contract is
    /// settled. Returns immediately. Each cycle spends one of the owner's messages.
    pub struct StartConvergence;
}

convergence! { [waits]
    /// Like start_convergence, but wait until it settles or cannot continue.
    pub struct ConvergeUntilSettled;
}

request! { [waits]
    /// Resume a paused or stopped convergence, and wait for it.
    pub struct ResumeConvergence {
        pub workflow_id: WorkflowId,
        /// The new or existing binding to continue in, if the chat is full.
        pub successor: Option<String>,
        /// A new limit on the total number of cycles.
        pub max_cycles: Option<u32>,
    }
}

impl Operation for ReviewCandidateAndWait {
    const NAME: &str = "review_candidate_and_wait";
    const EFFECT: Effect = Effect::Changes;
    type Context = Review;
    type Output = Workflow;

    async fn run(self, review: &Review) -> Result<Workflow> {
        let (opening, limit) = (self.opening(review)?, timeout(self.wait_seconds)?);
        if let Some(id) = review.rejoin(Kind::Candidate, &opening)? {
            return review.wait(&id, limit).await;
        }
        let contract = Contract::new(&self.target, &self.criteria)?;
        contract.admit(&self.candidate)?;
        let mut attachments = self.attach(review).await?;
        attachments.diff.insert_str(0, &self.diff);
        let id = review.begin(Kind::Candidate, &opening, |binding, view| {
            let mut cycles = Cycles {
                rollover: self.rollover,
                ..so_far(review, binding, contract, self.cycle)?
            };
            view.files = Some(attachments.preview.clone()).filter(|it| !it.is_empty());
            let (message, redactions) = cycles.packet(&self.candidate, attachments);
            cycles.message = Some(message);
            view.redactions = redactions;
            binding.last_review = Some(view.workflow_id.clone());
            Ok(Work::Cycles(cycles.into()))
        })?;
        review.wait(&id, limit).await
    }
}

impl Operation for StartConvergence {
    const NAME: &str = "start_convergence";
    const EFFECT: Effect = Effect::Destroys;
    type Context = Review;
    type Output = Workflow;

    async fn run(self, review: &Review) -> Result<Workflow> {
        review.wait(&self.start(review)?, Duration::ZERO).await
    }
}

impl Operation for ConvergeUntilSettled {
    const NAME: &str = "converge_until_settled";
    const EFFECT: Effect = Effect::Destroys;
    type Context = Review;
    type Output = Workflow;

    async fn run(self, review: &Review) -> Result<Workflow> {
        let limit = timeout(self.wait_seconds)?;
        review.wait(&self.start(review)?, limit).await
    }
}

impl Operation for ResumeConvergence {
    const NAME: &str = "resume_convergence";
    const EFFECT: Effect = Effect::Destroys;
    type Context = Review;
    type Output = Workflow;

    async fn run(self, review: &Review) -> Result<Workflow> {
        let (id, limit) = (&self.workflow_id, timeout(self.wait_seconds)?);
        if review.repository.workflow(id)?.view.status != Status::Settled {
            review.resume(id, |record, binding| self.adjust(review, record, binding))?;
        }
        review.wait(id, limit).await
    }
}

impl ResumeConvergence {
    fn adjust(
        &self,
        review: &Review,
        Record { view, progress, .. }: &mut Record,
        binding: &mut Binding,
    ) -> Result<()> {
        let (id, status) = (&view.workflow_id, view.status);
        let Some(Progress { work: Work::Cycles(cycles), .. }) = progress else {
            return Err(Code::Conflict.because(format!("Workflow {id} is not a convergence.")));
        };
        let can_go_on = status == Status::Paused
            || (status == Status::Stopped && view.kind == Kind::Convergence);
        require!(can_go_on, Conflict, "Workflow {id} is {status}, so it cannot be resumed.");
        cycles.max_cycles = self.max_cycles.or(cycles.max_cycles);
        require!(
            cycles.max_cycles.is_none_or(|most| cycles.reviewed < most),
            InvalidRequest,
            "It has reached cycle {}. Give a higher max_cycles.",
            cycles.reviewed
        );
        if status == Status::Stopped {
            cycles.outcomes.clear();
        }
        if let Some(name) =
            self.successor.as_ref().filter(|name| binding.successor.as_ref() != Some(name))
        {
            require!(
                binding.successor.is_none(),
                Conflict,
                "{} has a successor already.",
                binding.name
            );
            let successor = match review.repository.find_binding(name)? {
                Some(known) => known,
                None => Binding::new(name, binding.position.start.clone())?,
            };
            require!(
                *name != binding.name && successor.successor.is_none(),
                Conflict,
                "{name} is full itself."
            );
            review.require_free(name)?;
            let generation = successor.generation.max(binding.generation + 1);
            review.repository.save(None, &[&Binding { generation, ..successor }])?;
            binding.successor = Some(name.clone());
        }
        Ok(())
    }
}

/// Returns the cycle state left by the caller's last candidate, or a fresh one for a new contract.
fn so_far(
    review: &Review,
    binding: &Binding,
    contract: Contract,
    cycle: Option<u32>,
) -> Result<Cycles> {
    let last = binding
        .last_review
        .as_ref()
        .filter(|_| cycle != Some(1))
        .map(|id| review.repository.workflow(id))
        .transpose()?;
    let open = last
        .filter(|last| last.view.status != Status::Settled)
        .and_then(|last| last.cycles().cloned());
    let cycles = open.unwrap_or_else(|| Cycles { contract: contract.clone(), ..Cycles::default() });
    require!(
        cycles.contract == contract,
        Conflict,
        "The target and the criteria cannot change between cycles. To begin a new contract, give cycle 1."
    );
    require!(
        cycle.is_none_or(|it| it == cycles.reviewed + 1),
        Conflict,
        "The next cycle is {}.",
        cycles.reviewed + 1
    );
    require!(
        !cycles.is_stagnant(),
        Conflict,
        "That convergence is stagnant. Ask the owner, then begin again with cycle 1."
    );
    Ok(cycles)
}
