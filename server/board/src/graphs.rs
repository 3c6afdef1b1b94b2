//! Graphs: how they are stored, and how the active one gates tasks.

pub mod condition;
pub mod design;
pub mod editing;
pub mod evaluation;
pub mod reading;

use std::collections::BTreeMap;

use rusqlite::Row;
use solweb_store::Json;

use self::design::Design;
use self::evaluation::{Assumed, NodeState};
use crate::tasks::{Reason, ReasonCode};
use crate::{Error, Result, Transaction};

const SELECT: &str = "SELECT id, active, revision, description, design FROM board_graphs";

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Graph {
    pub id: String,
    pub active: bool,
    /// Pass this as `expected_revision` to edit the graph.
    pub revision: i64,
    pub description: String,
    #[serde(flatten)]
    pub design: Design,
}

/// The active graph's state for one task, as cached in the task's row: the node id, the reason to
/// wait, and the node's role.
type Gate = (String, Option<Reason>, Option<String>);

impl Transaction<'_> {
    pub(crate) fn active_graph(&self) -> Result<Option<Graph>> {
        self.first(&format!("{SELECT} WHERE active"), [], read)
    }

    pub(crate) fn tasks_in_graphs(&self) -> Result<Vec<String>> {
        let designs: Vec<Json<Design>> = self.column("SELECT design FROM board_graphs", [])?;
        Ok(designs.iter().flat_map(|design| design.0.task_ids()).map(Into::into).collect())
    }

    /// Bumps every graph's revision after a restore, so that an edit prepared before it conflicts.
    pub(crate) fn renew_revisions(&self) -> Result<()> {
        for id in self.column::<String>("SELECT id FROM board_graphs", [])? {
            self.run(
                "UPDATE board_graphs SET revision = ? WHERE id = ?",
                (self.next_revision(&id)?, &id),
            )?;
        }
        Ok(())
    }

    /// Caches the active graph's verdict in each task's row, so that a claim need not evaluate the
    /// graph. Does nothing unless the cache is stale.
    pub(crate) fn refresh_gates(&self) -> Result<()> {
        if !self.gates_are_stale.replace(false) {
            return Ok(());
        }
        let mut wanted =
            self.gates(&self.active_graph()?.map(|it| it.design).unwrap_or_default())?;
        let write = |task: &str, gate: Option<Gate>| {
            let (node, reason, role) =
                gate.map_or((None, None, None), |(node, reason, role)| (Some(node), reason, role));
            let sql = "UPDATE board_tasks SET node = ?, gate = ?, node_role = ? WHERE id = ?";
            self.run(sql, (node, reason.map(Json), role, task)).map(drop)
        };
        let sql = "SELECT id, node, gate, node_role FROM board_tasks WHERE node IS NOT NULL";
        for (task, node, reason, role) in self.rows::<(String, _, Option<Json<_>>, _)>(sql, [])? {
            let gate = wanted.remove(&task);
            if gate != Some((node, reason.map(|reason| reason.0), role)) {
                write(&task, gate)?;
            }
        }
        wanted.into_iter().try_for_each(|(task, gate)| write(&task, Some(gate)))
    }

    fn gates(&self, design: &Design) -> Result<BTreeMap<String, Gate>> {
        let verdicts = evaluation::evaluate(self, design, &Assumed::default())?.nodes;
        let task_of: BTreeMap<_, _> = design
            .nodes
            .iter()
            .filter_map(|node| Some((&node.id, node.task_id.as_ref()?)))
            .collect();
        let gates = design.nodes.iter().zip(verdicts).filter_map(|(node, verdict)| {
            let names = solweb_core::text::some_of(&verdict.because_of);
            let task_ids = verdict
                .because_of
                .iter()
                .filter_map(|id| task_of.get(id))
                .take(10)
                .map(|id| id.to_string())
                .collect();
            let reason = match verdict.state {
                NodeState::Waiting => {
                    Some((ReasonCode::WaitGraph, format!("In the graph it comes after {names}.")))
                }
                NodeState::Held => {
                    Some((ReasonCode::WaitGraph, "Its node in the graph is on hold.".into()))
                }
                NodeState::Unselected => Some((
                    ReasonCode::GraphUnselected,
                    format!("The graph chose another way after {names}."),
                )),
                _ => None,
            };
            let reason = reason.map(|(code, message)| Reason { code, message, task_ids });
            Some((node.task_id.clone()?, (node.id.clone(), reason, node.role.clone())))
        });
        Ok(gates.collect())
    }

    fn graph(&self, id: &str) -> Result<Graph> {
        self.first(&format!("{SELECT} WHERE id = ?"), [id], read)?.ok_or_else(|| {
            Error::NotFound(format!("There is no graph {id:?}. swarm_graph_list gives their ids."))
        })
    }

    /// Returns a graph's next revision. The count continues if the graph is deleted and recreated.
    fn next_revision(&self, id: &str) -> Result<i64> {
        self.count_up(&format!("revision of {id}"))
    }
}

fn read(row: &Row) -> rusqlite::Result<Graph> {
    let (id, active, revision, description, Json(design)) = row.try_into()?;
    Ok(Graph { id, active, revision, description, design })
}
