// Runs in the page's own world and copies the page's response stream to the content script.
// It makes no request and changes none. It reads nothing but in a tab that solweb manages.
(() => {
  /** @type {string[] | null} The paths to copy, while a turn is under way. */
  let paths = null;
  let requests = 0;

  document.addEventListener("solweb-arm", (event) => {
    paths = JSON.parse(/** @type {CustomEvent<string>} */ (event).detail);
  });

  /** @type {string[] | null} How the paths of the other responses to pass on begin. */
  let sides = null;
  /** @type {[string, Response][] | null} Unread copies, from before the worker could say that the tab is ours. */
  let early = [];
  // By then the host has given up on a page that the worker could not reach.
  setTimeout(() => (early = null), 120_000);

  document.addEventListener("solweb-watch", (event) => {
    sides = JSON.parse(/** @type {CustomEvent<string>} */ (event).detail);
    for (const [path, response] of early ?? []) side(path, response);
    early = null;
  });

  /**
   * Passes on a `Side` of extension/content/src/sides.rs.
   * @param {string} path
   * @param {Response} response
   */
  function side(path, response) {
    if (!sides) {
      if (!response.ok || response.headers.get("content-type")?.includes("json")) early?.push([path, response.clone()]);
    } else if (sides.some((prefix) => path.startsWith(prefix))) {
      /** @param {string | null} body Null while it is being read. */
      const pass = (body) =>
        document.dispatchEvent(
          new CustomEvent("solweb-side", { detail: JSON.stringify({ path, status: response.status, body }) }),
        );
      pass(null);
      response
        .clone()
        .text()
        .catch(() => "")
        .then(pass);
    }
  }

  /** @param {object} signal A `Signal` of extension/content/src/stream.rs. */
  function emit(signal) {
    if (paths) document.dispatchEvent(new CustomEvent("solweb-tap", { detail: JSON.stringify(signal) }));
  }

  /**
   * @param {number} id
   * @param {Response} response
   */
  async function copy(id, response) {
    emit({ response: { id, status: response.status, retry_after: response.headers.get("retry-after") } });
    const reader = response.clone().body?.getReader();
    const decoder = new TextDecoder();
    while (reader) {
      const { done, value } = await reader.read();
      if (done) return;
      emit({ data: { id, text: decoder.decode(value, { stream: true }) } });
    }
  }

  window.fetch = new Proxy(window.fetch, {
    /** @param {Parameters<typeof window.fetch>} args */
    apply(fetch, self, args) {
      /** @type {Promise<Response>} */
      const response = Reflect.apply(fetch, self, args);
      if (!paths && !sides && !early) return response;
      const [input, init] = args;
      const url = input instanceof Request ? input.url : String(input);
      const path = URL.canParse(url, location.href) ? new URL(url, location.href).pathname : "";
      response.then((response) => side(path, response)).catch(() => {});
      if (paths?.includes(path)) {
        const id = ++requests;
        const end = () => emit({ end: { id } });
        emit({ request: { id, path, body: typeof init?.body === "string" ? init.body : "" } });
        response.then((response) => copy(id, response)).then(end, end);
      }
      return response;
    },
  });

  window.WebSocket = new Proxy(window.WebSocket, {
    construct(WebSocket, args, target) {
      /** @type {WebSocket} */
      const socket = Reflect.construct(WebSocket, args, target);
      socket.addEventListener("message", ({ data }) => {
        if (typeof data === "string") emit({ frame: data });
      });
      return socket;
    },
  });
})();
