// A service worker must add its listeners before it awaits anything, so they cannot live in WASM.
import load, * as worker from "./solweb_worker.js";

/** Whether the extension's folder holds another build than the one that runs. The module asks this too. */
const isOutdated = async () =>
  (await (await fetch("manifest.json")).json()).version_name !== chrome.runtime.getManifest().version_name;
Object.assign(globalThis, { isOutdated });

const loaded = load();
// The browser keeps this script but reads the module from the disk, where an upgrade may have replaced it.
loaded.catch(async () => (await isOutdated()) && chrome.runtime.reload());

chrome.runtime.onMessage.addListener((message, sender, respond) => {
  if (sender.origin === location.origin) {
    loaded.then(() => worker.ask(JSON.stringify(message), respond));
    return true;
  }
  const tab = sender.tab?.id;
  const isNewPage = message === "loaded" && sender.documentLifecycle === "active";
  if (tab !== undefined && isNewPage) loaded.then(() => worker.page_loaded(tab));
  return false;
});
chrome.tabs.onUpdated.addListener((tab, change) => {
  if (change.status === "complete") loaded.then(() => worker.tab_settled(tab));
  if (change.frozen || change.discarded) loaded.then(() => worker.tab_slept(tab));
});
chrome.tabs.onActivated.addListener(({ tabId }) => loaded.then(() => worker.tab_shown(tabId)));
chrome.tabs.onReplaced.addListener((added, removed) => loaded.then(() => worker.tab_replaced(added, removed)));
chrome.tabs.onRemoved.addListener((tab) => loaded.then(() => worker.tab_removed(tab)));
// The browser may restore a window long after it has started.
chrome.tabGroups.onUpdated.addListener(() => loaded.then(() => worker.group_changed()));

// Being woken is enough: the module connects when it starts.
chrome.runtime.onStartup.addListener(() => {});
chrome.alarms.onAlarm.addListener(() => {});
chrome.alarms.create("reconnect", { periodInMinutes: 0.5 });
