// Shows the HTML that the host streams, and keeps the address in step with what is shown.
import { openTaskForm } from "./forms.js";
import { morphChildren } from "./morph.js";
import { showTimes } from "./times.js";

const ITEMS = ["task", "job", "workflow", "turn"];
const TYPING_PAUSE_MS = 200;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const details = () => /** @type {HTMLDialogElement} */ (byId("details"));
const fragment = () => new URLSearchParams(location.hash.slice(1));
const openItem = () => ITEMS.find((name) => fragment().has(name));

/** @type {EventSource | undefined} */
let source;
/** What the host sent last. */
let latest = "";
/** @type {Element | null} The list of questions that the pointer is in. Nothing there may move. */
let steady = null;

/** Reopens the event stream, unless the page is hidden: browsers allow six connections per host. */
function listen() {
  source?.close();
  if (document.hidden) return;
  if (!openItem()) details().close();
  const query = new URLSearchParams([...new URLSearchParams(location.search), ...fragment()]);
  query.set("page", document.querySelector("[aria-current]")?.textContent ?? "");
  query.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  source = new EventSource(`live?${query}`);
  source.onmessage = ({ data }) => {
    latest = JSON.parse(data);
    show();
    if (openItem() && !details().open) details().showModal();
    showLink("done", "Live");
  };
  source.onerror = () =>
    showLink(
      "failed",
      source?.readyState === EventSource.CLOSED
        ? "Signed out. Run solweb open."
        : "The host does not answer. This is how things last stood.",
    );
}

function show() {
  const fresh = document.createElement("template");
  fresh.innerHTML = latest;
  const focused = document.activeElement;
  morphChildren(byId("live"), fresh.content, steady);
  // Restores lost focus. A card that changes column is a new element, and a button may have been
  // removed or disabled.
  if (focused && (!focused.isConnected || focused.matches(":disabled"))) {
    const same = focused.isConnected ? null : document.getElementById(focused.id);
    (same ?? document.querySelector("dialog[open] button"))?.focus();
  }
  const unanswered = document.querySelector("[data-unanswered]");
  document.title = unanswered ? `(${unanswered.textContent}) solweb` : "solweb";
  showTimes();
}

/**
 * @param {string} state
 * @param {string} text
 */
function showLink(state, text) {
  const link = byId("link");
  link.className = `dotted ${state}`;
  if (link.textContent !== text) link.textContent = text;
}

/**
 * Closes a dialog and clears its URL fragment at once. The close event would come a frame late,
 * when another link may have been followed.
 * @param {EventTarget | null | undefined} target
 */
function dismiss(target) {
  if (!(target instanceof HTMLDialogElement)) return;
  target.close();
  if (target !== details()) return;
  const item = openItem() ?? "";
  const opener = document.getElementById(`open-${item}-${fragment().get(item)}`);
  history.replaceState(null, "", location.pathname + location.search);
  opener?.focus();
  // The next item must not show this one's errors or half-typed words.
  steady = null;
  target.replaceChildren();
  listen();
}

/** @param {Element | null} region */
function holdStill(region) {
  const hasLeft = steady && region !== steady;
  steady = region;
  if (hasLeft && latest) show();
}

let typingTimer = 0;
addEventListener("input", ({ target }) => {
  const filters = target instanceof Element && target.closest("#filters");
  if (!(filters instanceof HTMLFormElement)) return;
  clearTimeout(typingTimer);
  typingTimer = window.setTimeout(() => {
    const chosen = [...new FormData(filters)].map(([name, value]) => [name, String(value).trim()]);
    history.replaceState(null, "", `?${new URLSearchParams(chosen.filter(([, value]) => value))}`);
    listen();
  }, TYPING_PAUSE_MS);
});

addEventListener("pointerover", ({ target }) =>
  holdStill(target instanceof Element ? target.closest("[data-steady]") : null),
);
document.documentElement.addEventListener("pointerleave", () => holdStill(null));
// The status above such a region must show what the owner's own action has done.
addEventListener("sent", () => steady?.matches("[data-steady=until-sent]") && holdStill(null));

addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  const opener = target.closest("#add-task, #edit-task");
  if (opener instanceof HTMLElement) openTaskForm(opener.dataset.task);
  dismiss(target.closest(".close")?.closest("dialog"));
});

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const isChord = event.ctrlKey || event.metaKey || event.altKey;
  if (event.key.toLowerCase() !== "n" || isTyping || isChord || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  openTaskForm();
});

// A dialog's cancel event does not bubble.
addEventListener("cancel", ({ target }) => dismiss(target), { capture: true });

addEventListener("hashchange", listen);
addEventListener("visibilitychange", listen);
setInterval(showTimes, 1000);
showTimes();
listen();
