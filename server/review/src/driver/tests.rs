use std::sync::Arc;

use serde_json::json;
use solweb_chat::Chat;
use solweb_store::Store;
use solweb_workspace::Workspaces;

use crate::requests::convergence::ConvergeUntilSettled;
use crate::{Environment, Request, Review, Settings, Status};

#[tokio::test]
async fn a_panic_pauses_the_workflow_and_frees_its_binding() {
    let [data, project] =
        ["data", "project"].map(|name| tempfile::TempDir::with_prefix(name).unwrap());
    let schemas = [solweb_chat::SCHEMA, solweb_chat::ACCOUNT_SCHEMA, crate::SCHEMA];
    let store = Store::in_memory(&schemas).unwrap();
    let chat = Chat::start(store.clone(), data.path().into(), Default::default()).unwrap();
    let folders = solweb_workspace::Settings { data: data.path().into(), ..Default::default() };
    let workspaces = Arc::new(Workspaces::new(folders).unwrap());
    let environment = Environment {
        start: Default::default(),
        data: data.path().into(),
        window: 90_000,
        shell: None,
        start_time: |_| panic!("a fault in the driver"),
        kill_tree: |_| {},
    };
    let settings = Settings { claude: "true".into(), ..Settings::default() };
    let (_stop, stopping) = tokio::sync::watch::channel(false);
    let review = Review::open((chat, workspaces, store), settings, environment, stopping).unwrap();
    let request: ConvergeUntilSettled = serde_json::from_value(json!({
        "binding": "b", "operation_id": "1", "target": "t", "criteria": ["c"],
        "implementer": "claude", "workspace": project.path(), "wait_seconds": 30,
    }))
    .unwrap();
    let workflow = request.run(&review).await.unwrap();
    assert_eq!(
        (workflow.status, &*workflow.error.unwrap().code),
        (Status::Paused, "internal_error")
    );
    review.require_free("b").unwrap();
}
