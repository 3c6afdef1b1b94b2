// Sends forms to the host, and shows its errors beside their fields.

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const taskDialog = /** @type {HTMLDialogElement} */ (byId("task-form"));
const UPDATE = "swarm_task_update";

/** @type {WeakSet<HTMLFormElement>} */
const sending = new WeakSet();
/** @type {WeakMap<HTMLFormElement, string>} When a form was first sent, if no answer has come since. */
const unanswered = new WeakMap();
/** @type {WeakMap<HTMLFormElement, Record<string, unknown>>} What an edit's form held when it was opened. */
const opened = new WeakMap();

/** @param {string} [task] The task to edit, in place of a new one. */
export async function openTaskForm(task) {
  const query = new URLSearchParams(task === undefined ? location.search : { task });
  const response = await fetch(`task-form?${query}`).catch(() => undefined);
  if (!response?.ok) return;
  taskDialog.innerHTML = await response.text();
  const form = /** @type {HTMLFormElement} */ (taskDialog.querySelector("form"));
  opened.set(form, valuesOf(form));
  taskDialog.showModal();
}

/**
 * Returns each field's value, with "" or [] for one that is empty.
 * @param {HTMLFormElement} form
 */
function valuesOf(form) {
  /** @type {Record<string, unknown>} */
  const values = form.querySelector("#choices") ? { depends_on: [] } : {};
  for (const element of form.querySelectorAll("input[name], textarea[name]")) {
    const { name, type, value, checked, dataset } = /** @type {HTMLInputElement} */ (element);
    const isList = "list" in dataset;
    if (type === "checkbox" && isList) /** @type {string[]} */ (values[name]).push(...(checked ? [value] : []));
    else if (type === "checkbox") values[name] = checked || "";
    else if (isList) values[name] = value.split("\n").flatMap((item) => item.trim() || []);
    else values[name] = type === "number" && value ? Number(value) : value.trim();
  }
  return values;
}

/**
 * Returns an action's input. An edit has only what has changed, and names what was emptied.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
function inputOf(form, submitter) {
  const before = form.dataset.action === UPDATE ? opened.get(form) : undefined;
  const isChanged = (/** @type {[string, unknown]} */ [name, value]) =>
    JSON.stringify(value) !== JSON.stringify(before?.[name]);
  const changed = Object.entries(valuesOf(form)).filter(isChanged);
  const isEmpty = (/** @type {[string, unknown]} */ [, value]) => String(value) === "";
  return {
    ...JSON.parse(form.dataset.target ?? "{}"),
    ...Object.fromEntries(changed.filter((field) => !isEmpty(field))),
    ...(before && { clear: changed.filter(isEmpty).map(([name]) => name) }),
    ...(submitter instanceof HTMLButtonElement && submitter.name && { [submitter.name]: submitter.value }),
  };
}

/**
 * @param {HTMLFormElement} form
 * @param {string} message
 * @param {string | null} [field]
 */
function showError(form, message, field) {
  const outputs = [...form.querySelectorAll("output")];
  const beside = outputs.find((output) => field && output.dataset.for === field);
  for (const output of outputs) output.textContent = output === (beside ?? outputs.at(-1)) ? message : "";
  /** @type {HTMLElement | null | undefined} */ (beside?.parentElement?.querySelector("input, textarea"))?.focus();
}

/**
 * Asks the owner, and resolves to whether they agree.
 * @param {string} question
 * @param {string} label
 * @returns {Promise<boolean>}
 */
function confirmed(question, label) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  byId("confirm-question").textContent = question;
  byId("confirm-yes").textContent = label;
  byId("confirm-yes").onclick = () => dialog.close("yes");
  byId("confirm-no").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function send(form, submitter) {
  const invalid = form.querySelector("input:invalid");
  if (invalid instanceof HTMLInputElement) return showError(form, invalid.validationMessage, invalid.name);
  // These are read before any question is asked, so that the action is for the state that was shown.
  const { action, seen, confirm } = form.dataset;
  const body = JSON.stringify(inputOf(form, submitter));
  if (confirm && !(await confirmed(confirm, submitter?.textContent ?? "Yes"))) return;
  const firstTried = unanswered.get(form);
  const query = new URLSearchParams({ ...(seen && { seen }), ...(firstTried && { first_tried: firstTried }) });
  unanswered.set(form, firstTried ?? new Date().toISOString());
  showError(form, "");
  const response = await fetch(`api/${action}?${query}`, { method: "POST", body });
  if (response.status === 401) return showError(form, "Signed out. Run solweb open.");
  const output = await response.json();
  if (!firstTried || response.ok) unanswered.delete(form);
  if (!response.ok) return showError(form, output.error.message, output.error.field);
  form.reset();
  form.dispatchEvent(new Event("sent", { bubbles: true }));
  if (!taskDialog.contains(form)) return;
  taskDialog.close();
  if (action !== UPDATE) location.hash = String(new URLSearchParams({ task: output.id }));
}

addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (!form.dataset.action || sending.has(form)) return;
  sending.add(form);
  form.ariaBusy = "true";
  await send(form, event.submitter).catch(() => showError(form, "The host does not answer. It is safe to try again."));
  form.ariaBusy = null;
  sending.delete(form);
});

// The second click of a double click lands on whatever the first has brought up, which nobody has read.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target instanceof Element && event.target.closest("button"))) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  },
  { capture: true },
);

/** @param {HTMLInputElement} search */
async function offerTasks(search) {
  const { value } = search;
  const { task_id: task } = JSON.parse(search.form?.dataset.target ?? "{}");
  const response = await fetch(`task-choices?${new URLSearchParams({ search: value.trim(), ...(task && { task }) })}`);
  const found = document.createElement("template");
  found.innerHTML = await response.text();
  if (!response.ok || search.value !== value || !search.isConnected) return;
  const idOf = (/** @type {Element} */ choice) => choice.querySelector("input")?.value;
  const kept = [...byId("choices").children].filter((choice) => choice.querySelector(":checked"));
  const others = [...found.content.children].filter((choice) => !kept.some((it) => idOf(it) === idOf(choice)));
  byId("choices").replaceChildren(...kept, ...others);
}

taskDialog.addEventListener("input", ({ target }) => {
  // The search can be tried again with the next key.
  if (target instanceof HTMLInputElement && target.id === "find-task") offerTasks(target).catch(() => {});
});

taskDialog.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.target instanceof HTMLInputElement) || event.target.id !== "find-task") return;
  event.preventDefault();
  offerTasks(event.target).catch(() => {});
});
