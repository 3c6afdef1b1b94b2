// Loads the content module when the worker connects, which it does only to tabs that it manages.
// This stays plain JavaScript so that it can report a page whose policy refuses WebAssembly.

/** @type {Promise<unknown> | undefined} */
let loading;

chrome.runtime.onConnect.addListener((port) => {
  if (!loading) {
    loading = wasm_bindgen({ module_or_path: chrome.runtime.getURL("solweb_content_bg.wasm") });
    // A tab that holds a lock is not frozen.
    navigator.locks.request("solweb", { mode: "shared" }, () => new Promise(() => {}));
  }
  const loaded = loading;
  // If the worker has died, any message starts another.
  port.onDisconnect.addListener(() => chrome.runtime.sendMessage("wake").catch(() => {}));
  port.onMessage.addListener((/** @type {string} */ message) => {
    loaded.then(
      () => wasm_bindgen.receive(port, message),
      (error) => port.postMessage({ refused: String(error) }),
    );
  });
});

chrome.runtime.sendMessage("loaded").catch(() => {});
