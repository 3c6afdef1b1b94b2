//! A task's specification: the fields that its author sets.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rusqlite::params;
use serde_json::Value;
use solweb_core::{Code, Result, TaskId};
use solweb_store::Json;

use super::Status;
use crate::limits::{self, MIB};
use crate::resources::{self, Uses};
use crate::{Transaction, tasks};

const MAX_TITLE_LENGTH: usize = 500;
const MAX_DEPENDENCIES: usize = 10_000;
const MAX_CAPABILITIES: usize = 100;
const MAX_ATTEMPTS: u32 = 1000;
pub const DEFAULT_ATTEMPTS: u32 = 3;

/// Defines an input that has the fields of a [`Spec`]. They are repeated here because
/// `#[serde(flatten)]` would let misspelt fields through.
macro_rules! task_input {
    ($(#[$meta:meta])* pub struct $name:ident { $($field:tt)* }) => {
        input! {
            $(#[$meta])*
            pub struct $name {
                pub title: String,
                #[serde(default)]
                pub description: String,
                /// Any JSON, for the worker.
                #[serde(default)]
                pub payload: serde_json::Value,
                /// Higher priorities run first.
                #[serde(default)]
                pub priority: i32,
                /// Ids of tasks, or of fan-outs, that must be done first.
                #[serde(default)]
                pub depends_on: Vec<TaskId>,
                /// The preferred role. Other roles may still claim the task.
                pub role: Option<String>,
                /// A worker must have all of these.
                #[serde(default)]
                pub capabilities: Vec<String>,
                /// Paths or named resources. The task waits while another writes one.
                #[serde(default)]
                pub reads: Vec<String>,
                /// Paths or named resources. The task waits while another reads or writes one.
                #[serde(default)]
                pub writes: Vec<String>,
                /// What must be true for the task to be done.
                #[serde(default)]
                pub acceptance_criteria: Vec<String>,
                /// A command that must pass before the swarm publishes the work.
                pub verify: Option<String>,
                /// Whether the swarm has the work reviewed before publishing it.
                #[serde(default)]
                pub review: bool,
                /// Defaults to 3.
                pub max_attempts: Option<u32>,
                /// The real path of the project's folder. Without one, any swarm may take the task.
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub project: Option<std::path::PathBuf>,
                $($field)*
            }
        }

        impl $name {
            fn take_spec(&mut self) -> $crate::tasks::Spec {
                use std::mem::take;
                $crate::tasks::Spec {
                    title: take(&mut self.title),
                    description: take(&mut self.description),
                    payload: take(&mut self.payload),
                    priority: self.priority,
                    depends_on: take(&mut self.depends_on),
                    role: take(&mut self.role),
                    capabilities: take(&mut self.capabilities),
                    reads: take(&mut self.reads),
                    writes: take(&mut self.writes),
                    acceptance_criteria: take(&mut self.acceptance_criteria),
                    verify: take(&mut self.verify).filter(|it| !it.trim().is_empty()),
                    review: self.review,
                    project: take(&mut self.project),
                    max_attempts: self.max_attempts.unwrap_or($crate::tasks::spec::DEFAULT_ATTEMPTS),
                }
            }
        }
    };
}

#[apply(output)]
#[derive(Default)]
pub struct Spec {
    pub title: String,
    pub description: String,
    pub payload: Value,
    pub priority: i32,
    pub depends_on: Vec<TaskId>,
    pub role: Option<String>,
    pub capabilities: Vec<String>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub acceptance_criteria: Vec<String>,
    pub verify: Option<String>,
    pub review: bool,
    pub max_attempts: u32,
    #[serde(default)]
    pub project: Option<PathBuf>,
}

impl Spec {
    pub(crate) fn uses(&self) -> Option<Uses> {
        Uses::new(&self.reads, &self.writes, self.project.clone())
    }

    fn check(&self) -> Result<()> {
        require!(!self.title.trim().is_empty(), InvalidRequest, "A task needs a title.");
        limits::count("characters in the title", self.title.chars().count(), MAX_TITLE_LENGTH)?;
        require!(
            (1..=MAX_ATTEMPTS).contains(&self.max_attempts),
            InvalidRequest,
            "max_attempts must be between 1 and {MAX_ATTEMPTS}."
        );
        limits::count("dependencies", self.depends_on.len(), MAX_DEPENDENCIES)?;
        limits::count("capabilities", self.capabilities.len(), MAX_CAPABILITIES)?;
        self.role.iter().try_for_each(|role| limits::name("The role", role))?;
        self.capabilities.iter().try_for_each(|name| limits::name("A capability", name))?;
        require!(
            self.project.as_ref().is_none_or(|it| it.is_absolute()),
            InvalidRequest,
            "`project` must be an absolute path."
        );
        limits::note("The verifying command", &self.verify)?;
        resources::check(&self.reads)?;
        resources::check(&self.writes)?;
        limits::value("The payload", &self.payload, MIB)?;
        limits::size("The task", self, MIB)
    }
}

/// Inserts an empty task for [`describe`] to fill in, so that tasks created together can
/// refer to each other. Returns its id. A generated id avoids those in `taken`.
pub(super) fn add_task(
    transaction: &Transaction,
    id: Option<TaskId>,
    taken: &BTreeSet<TaskId>,
) -> Result<TaskId> {
    let mut seq = transaction.count_up("task")?;
    let id = match id {
        Some(id) => {
            limits::name("The id", &id)?;
            require!(
                !tasks::exists(transaction, &id)?,
                Conflict,
                "There is a task {id:?} already."
            );
            let is_fanout = transaction
                .value::<i64>("SELECT 1 FROM board_tasks WHERE fanout = ?", [&id])?
                .is_some();
            require!(!is_fanout, Conflict, "There is a fan-out {id:?} already.");
            id
        }
        None => loop {
            let id = TaskId::from(format!("t{seq}"));
            if !taken.contains(&id) && !tasks::exists(transaction, &id)? {
                break id;
            }
            seq = transaction.count_up("task")?;
        },
    };
    let sql = "INSERT INTO board_tasks (seq, id, spec, created_at, updated_at)
               VALUES (?1, ?2, '', ?3, ?3)";
    transaction.run(sql, params![seq, id, transaction.now()])?;
    Ok(id)
}

/// Validates and stores a task's spec, and returns its number of dependencies. The caller must
/// check for cycles.
pub(super) fn describe(transaction: &Transaction, id: &TaskId, mut spec: Spec) -> Result<usize> {
    spec.depends_on = dependencies_named(transaction, &spec.depends_on)?;
    spec.project = spec.project.map(|path| path.components().collect());
    spec.check()?;
    transaction.run("DELETE FROM board_dependencies WHERE task = ?", [id])?;
    let mut unmet = 0;
    for needs in &spec.depends_on {
        require!(
            needs != id,
            InvalidRequest,
            "Task {id} cannot depend on itself: that is a cycle."
        );
        transaction.run("INSERT INTO board_dependencies VALUES (?, ?)", [id, needs])?;
        let status = transaction.value("SELECT state FROM board_tasks WHERE id = ?", [needs])?;
        unmet += i64::from(status != Some(Status::Done));
    }
    let capabilities = Json(spec.capabilities.iter().collect::<BTreeSet<_>>());
    let uses = spec.uses().map(Json);
    transaction.run(
        "UPDATE board_tasks SET spec = ?2, unmet = ?3, priority = ?4, role = ?5,
           capabilities = ?6, uses = ?7, updated_at = ?8 WHERE id = ?1",
        params![
            id,
            Json(&spec),
            unmet,
            spec.priority,
            spec.role,
            capabilities,
            uses,
            transaction.now()
        ],
    )?;
    Ok(spec.depends_on.len())
}

/// Resolves dependency names to task ids, without duplicates. A fan-out expands to its shards.
pub(super) fn dependencies_named(
    transaction: &Transaction,
    names: &[TaskId],
) -> Result<Vec<TaskId>> {
    limits::count("dependencies", names.len(), MAX_DEPENDENCIES)?;
    let (mut seen, mut ids) = (BTreeSet::new(), Vec::new());
    for name in names.iter().filter(|name| seen.insert(*name)) {
        if tasks::exists(transaction, name)? {
            ids.push(name.clone());
            continue;
        }
        let sql = "SELECT id FROM board_tasks WHERE fanout = ? ORDER BY shard";
        let shards: Vec<TaskId> = transaction.column(sql, [name])?;
        if shards.is_empty() {
            return Err(Code::InvalidRequest.because(format!(
                "depends_on names {name:?}, but there is no such task. Create it first."
            )));
        }
        ids.extend(shards);
    }
    let mut seen = BTreeSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}
