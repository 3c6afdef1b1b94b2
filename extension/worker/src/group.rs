//! The tab group that sets solweb's tabs apart from the owner's.

use serde_json::json;

use crate::chrome::{self, GroupInfo, TabId, TabInfo, from_js, to_js};

const GROUP_TITLE: &str = "solweb";

async fn group() -> Option<GroupInfo> {
    let groups = chrome::query_groups(to_js(&json!({ "title": GROUP_TITLE }))).await.ok()?;
    from_js::<Vec<GroupInfo>>(&groups)?.into_iter().next()
}

pub async fn open(url: &str) -> Option<TabId> {
    let mut properties = json!({ "url": url, "active": false });
    if let Some(group) = group().await {
        properties["windowId"] = group.window_id.into();
    }
    let mut tab = chrome::create_tab(to_js(&properties)).await;
    if tab.is_err() {
        // On macOS a browser runs on with no window.
        chrome::create_window(to_js(&json!({ "state": "minimized" }))).await.ok()?;
        tab = chrome::create_tab(to_js(&properties)).await;
    }
    Some(from_js::<TabInfo>(&tab.ok()?)?.id)
}

/// A tab works the same if any of this fails, as it does while the owner drags tabs about.
pub async fn enrol(id: TabId) -> Option<()> {
    chrome::update_tab(id, to_js(&json!({ "autoDiscardable": false }))).await.ok()?;
    let mut options = json!({ "tabIds": [id] });
    if let Some(group) = group().await {
        options["groupId"] = group.id.into();
    }
    let group = from_js(&chrome::group_tabs(to_js(&options)).await.ok()?)?;
    let look = json!({ "title": GROUP_TITLE, "color": "yellow" });
    chrome::update_group(group, to_js(&look)).await.ok().map(drop)
}

/// The tab is the owner's from now on.
pub async fn hand_over(id: TabId) {
    drop(chrome::update_tab(id, to_js(&json!({ "autoDiscardable": true }))).await);
    drop(chrome::ungroup_tab(id).await);
}

/// A page that hangs is slow to close, so this does not wait.
pub fn close(id: TabId) {
    wasm_bindgen_futures::spawn_local(async move { drop(chrome::remove_tab(id).await) });
}
