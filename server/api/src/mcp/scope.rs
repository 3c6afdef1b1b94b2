//! Confines the paths that a model passes to `solweb mcp` to the allowed folders.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use serde_json::{Map, Value};
use solweb_core::{Code, Error};
use solweb_system::home::Home;
use solweb_workspace::roots;

use super::WORKSPACE_FIELD;
use crate::config::Config;

const ROOTS_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Scope {
    /// Any folder is allowed, because the caller holds the owner's token.
    Anywhere,
    /// Every tool that takes a workspace gets this one, whatever the model asks for.
    Fixed(PathBuf),
    /// The server's own project, the client's roots and `workspace.roots` are allowed.
    Project(Home),
}

impl Scope {
    /// Sets an allowed workspace in `input`, or fails. Attached files must then be inside it.
    pub async fn confine(
        &self,
        input: &mut Map<String, Value>,
        context: &RequestContext<RoleServer>,
    ) -> Result<(), Error> {
        let asked = input.get(WORKSPACE_FIELD).and_then(Value::as_str).map(PathBuf::from);
        let file = input.get("files").and_then(|files| files[0].as_str()).map(PathBuf::from);
        let workspace = match self {
            Self::Fixed(folder) => folder.clone(),
            Self::Project(home) if asked.is_some() || file.is_some() => {
                let allowed = allowed_folders(home, client_roots(context).await)
                    .map_err(|error| Code::InvalidRequest.because(format!("{error:#}")))?;
                choose(&allowed, asked, file)?
            }
            _ => return Ok(()),
        };
        input.insert(WORKSPACE_FIELD.into(), workspace.to_string_lossy().into());
        Ok(())
    }

    /// Gives a new task the server's own project, unless it has one.
    pub fn name_project(&self, input: &mut Map<String, Value>) {
        if let Some(project) = self.project() {
            input.entry("project").or_insert_with(|| project.to_string_lossy().into());
        }
    }

    /// Keeps a claim to the server's own repository, unless it names projects.
    pub fn name_projects(&self, input: &mut Map<String, Value>) {
        if let Some(project) = self.project().filter(|_| !input.contains_key("projects")) {
            let worktrees = roots::with_worktrees(project);
            input.insert(
                "projects".into(),
                worktrees.iter().map(|it| it.to_string_lossy()).collect(),
            );
        }
    }

    fn project(&self) -> Option<PathBuf> {
        match self {
            Self::Anywhere => None,
            Self::Fixed(folder) => dunce::canonicalize(folder).ok(),
            Self::Project(_) => roots::current_project(),
        }
    }
}

fn choose(
    allowed: &[PathBuf],
    asked: Option<PathBuf>,
    file: Option<PathBuf>,
) -> Result<PathBuf, Error> {
    let base = allowed.first().cloned().unwrap_or_default();
    let path = base.join(asked.as_ref().or(file.as_ref()).unwrap_or(&base));
    // A glob or a mistyped name does not exist, so its nearest existing ancestor is checked.
    let real = path.ancestors().find_map(|it| dunce::canonicalize(it).ok()).unwrap_or_default();
    match allowed.iter().find(|folder| real.starts_with(folder)) {
        Some(_) if asked.is_some() => Ok(path),
        Some(folder) => Ok(folder.clone()),
        None => {
            let names: Vec<_> = allowed.iter().map(|it| it.to_string_lossy()).collect();
            let inside = if names.is_empty() { "no folder".into() } else { names.join(", ") };
            Err(Code::Refused.because(format!(
                "{} is outside this server's project. It may work in {inside}. The owner can name \
                 another with --workspace, or under `workspace.roots` in config.toml.",
                path.display()
            )))
        }
    }
}

fn allowed_folders(home: &Home, mut starts: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    starts.extend(std::env::current_dir());
    let mut allowed = Vec::new();
    for start in starts.iter().filter_map(|it| dunce::canonicalize(it).ok()) {
        // Agents keep their worktrees in hidden folders of the home.
        let worktree = roots::worktree(&start);
        worktree.map(|it| solweb_workspace::roots::name(home.root(), it)).transpose()?;
        let project = worktree.unwrap_or(&start);
        // A desktop client starts its servers in the home or in `/`, which are not projects.
        allowed.extend((!roots::holds_home(project)).then(|| Path::to_path_buf(project)));
    }
    let named = Config::load(home)?.workspace_settings(home).roots;
    allowed.extend(named.iter().filter_map(|it| dunce::canonicalize(it).ok()));
    allowed.dedup();
    Ok(allowed)
}

#[expect(deprecated, reason = "editors still say with roots which projects are open")]
async fn client_roots(context: &RequestContext<RoleServer>) -> Vec<PathBuf> {
    if context.client_capabilities().is_none_or(|it| it.roots.is_none()) {
        return Vec::new();
    }
    let Ok(Ok(listed)) = tokio::time::timeout(ROOTS_TIMEOUT, context.peer.list_roots()).await
    else {
        return Vec::new();
    };
    let path_of = |uri: &str| {
        let scheme = if cfg!(windows) { "file:///" } else { "file://" };
        Some(PathBuf::from(&*percent_decode_str(uri.strip_prefix(scheme)?).decode_utf8().ok()?))
    };
    listed.roots.iter().filter_map(|root| path_of(&root.uri)).collect()
}
