// A service worker must add its listeners before it awaits anything, so they cannot live in WASM.
import load, * as worker from "./solweb_worker.js";

const loaded = load();

chrome.runtime.onMessage.addListener((message, sender, respond) => {
  if (sender.origin === location.origin) {
    loaded.then(() => worker.ask(JSON.stringify(message), respond));
    return true;
  }
  const tab = sender.tab?.id;
  if (tab !== undefined && sender.documentLifecycle === "active") loaded.then(() => worker.page_loaded(tab));
  return false;
});
chrome.tabs.onUpdated.addListener((tab, change) => {
  if (change.status === "complete") loaded.then(() => worker.tab_settled(tab));
});
chrome.tabs.onRemoved.addListener((tab) => loaded.then(() => worker.tab_removed(tab)));

// Being woken is enough: the module connects when it starts.
chrome.runtime.onStartup.addListener(() => {});
chrome.alarms.onAlarm.addListener(() => {});
chrome.alarms.create("reconnect", { periodInMinutes: 0.5 });
