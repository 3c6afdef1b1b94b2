// The dashboard's overview and its conversations.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, button, sharedViewer } from "../rig/dashboard.js";
import { until } from "../rig/processes.js";
import { asking } from "../rig/reviews.js";
import { addTasks, taskOf } from "../rig/swarm.js";
import { assertFails, chat, gate, halted } from "../rig/testing.js";

const dashboard = sharedViewer();
const MARKDOWN = "It **scatters**.\n\n```js\nconst blue = 450;\n```\n\n| Colour | nm |\n|---|---|\n| Red | 700 |";

test("the overview is live, charts messages against the allowances, and gives the median of the times below", async (t) => {
  const { host, replica, page, picture } = await dashboard(t, undefined, { "review.allowances.pro.day": 5 });
  const held = gate();
  const slow = { pieces: [() => new Promise((resolve) => setTimeout(resolve, 1100)), "Slow."] };
  replica.reset({}, ["One.", slow, slow, halted(held)]);
  await host.ask("Why does the build fail on arm64?");
  await host.ask("Explain the lease protocol", { model: "sol-web-high" });
  await host.ask("Review the migration plan", { model: "sol-web-pro" });
  const running = host.ask("Write the release notes");
  await addTasks(host, { id: "api", title: "Retire the v1 endpoints" }, { id: "b", status: "done" }, { id: "c" });
  await ask(host, "api", "Two clients still call /v1/orders. Remove it anyway?");
  await page.shows(/1 running[^]*4 in 24 hours[^]*1 of 3 done/, "#summary");
  await page.shows(/pro 1 of 5/, "#chart");
  assert.deepEqual([await page.all("#chart .total"), (await page.all("#chart line.allowance")).length], [["4"], 1]);
  await page.shows(/4\s+waiting[^]*2\s+answered\s+Explain the lease protocol/, "#turns");
  const times = (await page.all("#turns tbody td:last-child")).slice(1).sort((a, b) => parseFloat(a) - parseFloat(b));
  await page.shows(new RegExp(`median of those below: ${times[1]}`), "#summary");
  await picture("overview");
  held.open();
  await running;
  await page.shows(/4\s+answered/, "#turns");
});

test("every chat can be found, and a turn opens to all of its prompt and reply", async (t) => {
  const { host, replica, page, click, follow, close, picture } = await dashboard(t, "conversations");
  await page.shows(/shows stored prompts and replies[^]*Nothing has been sent/, "#conversations");
  replica.reset({}, ({ text }) => (text.includes("sky") ? MARKDOWN : `${"long ".repeat(5000)}The end.`));
  const say = chat(host);
  await say("Why is the sky blue?");
  await say(`${"word ".repeat(5000)}The last words.`);
  replica.reset({}, () => "OK");
  for (let n = 0; n < 55; n++) await host.ask(`Question ${n}?`);
  await page.shows(/Question 54/, "#conversations");
  await follow("#next-page");
  await page.shows(/Question 0\?[^]*Why is the sky blue\?\s+endpoint\s+2\s+answered/, "#conversations");
  await picture("conversations");

  await page.fill("[name=search]", "SCATTERS");
  await until("one chat", async () => (await page.all("tbody tr")).length === 1);
  await follow("tbody a");
  await click("#open-turn-2");
  await page.shows(/(long ){5000}The end\./, "#reply");
  await page.shows(/(word ){5000}The last words\./, "#prompt");
  await close();
  await click("#open-turn-1");
  await page.shows(/answered after \d/, "#details");
  assert.deepEqual(await page.all("#reply strong, #reply td"), ["scatters", "Red", "700"]);
  assert.match(String(await page.all("#reply pre code", "getComputedStyle(it).fontFamily")), /monospace/);
  assert.match(String(await page.all("#details .facts a", "it.href")), /^https:\/\/chatgpt.com\/c\//);
  await picture("turn");
});

test("a turn shows its error, and one that is cancelled there has not failed", async (t) => {
  const { host, replica, page, click, close } = await dashboard(t, "conversations");
  replica.reset({}, ({ text }) => (text.includes("Break") ? { text: "Half", ending: "error" } : halted(gate())));
  const running = host.ask("Go on for ever");
  await host.sentTurn();
  await click("#open-turn-1");
  await click(button("cancel_turn"));
  assert.equal((await running).error.code, "cancelled");
  await page.shows(/cancelled after/, "#details");
  assert.deepEqual([await page.all(".failed"), replica.prompts[0].stopped], [[], true]);
  await close();

  assertFails(await host.ask("Break"), 502, "site_error");
  await page.shows(/^First[^]*Break\s+endpoint\s+\d\s+failed/, "table");
  await click("tbody a");
  await page.shows(/failed after[^]*reported an error[^]*site_error/, "#details");
});

test("every time is in the browser's zone", async (t) => {
  const { host, replica, page, click, goTo } = await dashboard(t);
  await page.call("Emulation.setTimezoneOverride", { timezoneId: "Asia/Kathmandu" });
  const minuteOf = (at) => page.evaluate(`new Date(${JSON.stringify(at)}).toLocaleTimeString()`);
  replica.reset({}, [{ status: 429, detail: { code: "model_cap_exceeded", clears_in: 7200 } }]);
  await host.ask("Hello");
  await addTasks(host, { id: "a" });
  await host.api("swarm_task_claim", { worker: "ada" });
  await goTo("board");
  await page.shows(new RegExp(await minuteOf((await host.api("status")).pauses[0].resume_at)), "#notices");
  await click("#open-task-a");
  await page.shows(new RegExp(await minuteOf((await taskOf(host, "a")).lease_expires_at)), "#details");
  assert.doesNotMatch(await page.shows(/./), /UTC|\d{4}-\d\d-\d\d/);
});

test("hostile text is shown as text everywhere", async (t) => {
  const { host, replica, page, click, close, goTo, picture } = await dashboard(t);
  const evil = `"'></title></svg></textarea></pre><img src=x onerror=alert(1)><b>&lt;#%\u202e`;
  async function assertHarmless(within) {
    await page.shows(/<img src=x onerror/, within);
    assert.deepEqual(await page.all("img, b, [href^=javascript]"), []);
    await picture("hostile");
  }
  const [id, other] = [evil, `${evil}2`];
  const fields = { title: evil, description: `${evil}\r\n\r\ndata: x`, role: evil, payload: { [evil]: evil } };
  await addTasks(host, { id, ...fields }, { id: other, title: "W".repeat(500) });
  const { lease } = await host.api("swarm_task_claim", { worker: evil, task_id: id });
  await host.api("swarm_event_append", { kind: evil, task_id: id, data: evil });
  await host.api("swarm_interrupt_create", { task_id: id, lease, question: evil, options: [evil] });
  const condition = { source: "task_result", path: evil, op: "eq", value: evil };
  const nodes = [{ id }, { id: other }, { id: "<b>", kind: "control", label: evil }];
  await host.api("swarm_graph_create", { id, nodes, edges: [{ from: id, to: other, condition }], activate: true });
  replica.reset({}, () => `\`${evil}\`\n\n${evil} [a](javascript:alert(1)) ![b](https://example.com/b.png)`);
  await host.ask(evil);
  await asking(host)("a", evil);
  await assertHarmless("#turns");

  for (const name of ["conversations", "reviews"]) {
    await goTo(name);
    await assertHarmless("tbody");
    await click("tbody a");
    await assertHarmless("#reply");
    await close();
  }
  await goTo("board");
  await page.shows(/revision 1/, "#picture");
  await click("#column-blocked a");
  await page.shows(/data: x/, "#details[open]");
  await click("#edit-task");
  await page.pointOf("#task-form [name=title]");
  assert.deepEqual(await page.all("#task-form [name=title]", "it.value"), [evil]);
  await assertHarmless("#details");
  await page.press("Escape");
  await click("#details button[name=answer]");
  await page.shows(/answered/, "#details");
  assert.equal((await taskOf(host, id)).answers[0].answer, evil);
});
