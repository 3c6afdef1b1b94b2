//! Shows and undoes what a task or a whole run has changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_board::resources::Touch;
use solweb_board::tasks::reading::DoneDependents;
use solweb_board::tasks::steering::MarkUndone;
use solweb_core::text::{digest, some_of};
use solweb_core::{Code, LaneId, Result, TaskId};
use solweb_system::threads::blocking;
use solweb_workspace::{Changes, Workspace};

use crate::Swarm;
use crate::job::{JobId, Stage};
use crate::repository::Change;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Undone {
    #[serde(flatten)]
    pub changes: Changes,
    /// The tasks that depended on what is undone. Their changes stay, and may no longer work.
    pub dependents: Vec<TaskId>,
}

impl Swarm {
    /// Returns a task's changes, published or not. With no task, it is all that the workspace's
    /// last run has published.
    pub async fn diff(
        &self,
        workspace: Option<&Path>,
        task: Option<&TaskId>,
        most: usize,
    ) -> Result<Changes> {
        let job =
            task.map(|id| self.repository.job(&JobId::Task(id.clone()).key(0))).transpose()?;
        let is_here = |root: &Path| workspace.is_none_or(|it| is_same_folder(it, root));
        let open = job
            .flatten()
            .filter(|it| it.state.stage != Stage::Rest && is_here(&it.state.workspace));
        if let Some((lane, root)) = open.and_then(|job| Some((job.lane?, job.state.workspace))) {
            let workspace = self.workspaces.get(&root)?;
            return blocking(move || workspace.changes(&lane, most)).await;
        }
        let (root, changes) = self.published(workspace, task)?;
        let (workspace, lanes) = (self.workspaces.get(&root)?, lanes_of(&changes));
        let revision = digest(serde_json::json!(lanes).to_string());
        Ok(Changes {
            revision,
            ..blocking(move || workspace.published_changes(&lanes, most)).await?
        })
    }

    /// Takes back what a task, or the workspace's last run, has published. Returns the changes that
    /// this takes, and makes none if `is_preview`.
    pub async fn undo(
        &self,
        workspace: Option<&Path>,
        task: Option<&TaskId>,
        is_preview: bool,
        most: usize,
    ) -> Result<Undone> {
        let (root, changes) = self.published(workspace, task)?;
        if !self.runs_under_way_in(Some(&root))?.is_empty() {
            let why =
                "A run is under way in that project, and may build on the change. Stop it first.";
            return Err(Code::Conflict.because(why));
        }
        let (workspace, lanes) = (self.workspaces.get(&root)?, lanes_of(&changes));
        let dependents =
            self.dependents(changes.iter().map(|it| it.task.clone()).collect()).await?;
        let swarm = self.clone();
        // One blocking task does it all, so that a caller who leaves cannot cut it short.
        blocking(move || {
            let reverted = workspace.revert(&lanes, is_preview, most)?;
            if is_preview {
                return Ok(reverted);
            }
            swarm.repository.mark_undone(&lanes)?;
            let runtime = tokio::runtime::Handle::current();
            for touch in Touch::all(&reverted.files) {
                runtime.block_on(swarm.board.run(touch))?;
            }
            for change in &changes {
                let undone =
                    MarkUndone { task_id: change.task.clone(), created_at: change.task_created_at };
                runtime.block_on(swarm.board.run(undone))?;
                let key = JobId::Task(change.task.clone()).key(change.run);
                swarm.repository.add_note(change.run, &key, "Its change has been undone.")?;
            }
            swarm.undo_on_branches(&workspace, changes).map_err(|it| {
                it.code.because(format!("The files are back, but the branch is not. {it}"))
            })?;
            Ok(reverted)
        })
        .await
        .map(|changes| Undone { changes, dependents })
    }

    /// Returns the tasks that depend on these, and whose changes to files stand.
    pub async fn dependents(&self, task_ids: Vec<TaskId>) -> Result<Vec<TaskId>> {
        let mut dependents = Vec::new();
        for id in self.board.run(DoneDependents { task_ids }).await? {
            if self.repository.change_of_task(&id)?.is_some_and(|change| change.has_files) {
                dependents.push(id);
            }
        }
        Ok(dependents)
    }

    /// Commits the undo of each change whose run has a branch, newest first.
    fn undo_on_branches(&self, workspace: &Workspace, changes: Vec<Change>) -> Result<()> {
        let mut left_out = BTreeSet::new();
        for Change { lane, run, title, .. } in changes.into_iter().rev() {
            if let Some(branch) = self.repository.run(run)?.config.branch {
                let message = format!("Undo: {title}");
                let commit = workspace.commit_to_branch(&branch, &lane, true, &message)?;
                left_out.extend(commit.left_out.iter().map(|name| format!("{branch}:{name}")));
            }
        }
        if left_out.is_empty() {
            return Ok(());
        }
        let names = some_of(left_out);
        Err(Code::Conflict
            .because(format!("These differ there, and were left as they are: {names}.")))
    }

    /// Returns the project's folder and the changes to its files that stand, oldest first.
    fn published(
        &self,
        workspace: Option<&Path>,
        task: Option<&TaskId>,
    ) -> Result<(PathBuf, Vec<Change>)> {
        let (root, mut changes) = match task {
            Some(task) => {
                let is_here =
                    |it: &Change| workspace.is_none_or(|path| is_same_folder(path, &it.workspace));
                let why =
                    || format!("Task {task} has published nothing here, or that has been undone.");
                let change = self.repository.change_of_task(task)?.filter(is_here);
                let change = change.ok_or_else(|| Code::NotFound.because(why()))?;
                (change.workspace.clone(), vec![change])
            }
            None => {
                let none =
                    || Code::NotFound.because("No swarm has published anything in that project.");
                let root =
                    workspace.map(|it| dunce::canonicalize(it).map_err(|_| none())).transpose()?;
                let run = self.repository.last_publishing_run(root.as_deref())?.ok_or_else(none)?;
                (run.config.workspace, self.repository.changes_of_run(run.id)?)
            }
        };
        changes.retain(|change| change.has_files);
        Ok((root, changes))
    }
}

fn lanes_of(changes: &[Change]) -> Vec<LaneId> {
    changes.iter().map(|change| change.lane.clone()).collect()
}

fn is_same_folder(path: &Path, root: &Path) -> bool {
    dunce::canonicalize(path).is_ok_and(|real| real == root)
}
