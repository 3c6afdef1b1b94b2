// The dashboard, in Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";
import { freePort, until } from "../rig/processes.js";
import { gate, halted, ownHost, ownRig } from "../rig/testing.js";

const newLink = async (host) => (await host.cli("open", "--print")).stdout.trim();

async function dashboard(t, config) {
  const rig = await ownRig(t, { config });
  const page = await rig.browser.visit(await newLink(rig.host));
  await page.look({});
  await page.shows(/Live/, "#link");
  const tabTo = async (selector) => {
    for (let presses = 0; !(await page.evaluate(`document.activeElement.matches("${selector}")`)); presses++) {
      assert.ok(presses < 40, `Tab never reaches ${selector}`);
      await page.press("Tab");
    }
  };
  return { ...rig, page, tabTo };
}

test("a task that is opened just as another is closed stays open", async (t) => {
  const { host, page } = await dashboard(t);
  for (const title of ["First", "Second", "Third"]) await host.cli("task", "add", title);
  await page.shows(/Third/);
  await page.click("#open-t1");
  await page.shows(/First/, "#details[open]");
  for (const [close, id, title] of [
    [`requestClose()`, "t2", /Second/],
    [`querySelector(".close").click()`, "t3", /Third/],
    [`requestClose()`, "t3", /Third/],
  ]) {
    const hash = await page.evaluate(`new Promise((resolve) => {
      const details = document.querySelector("#details");
      details.addEventListener("close", () => resolve(location.hash), { once: true });
      details.${close};
      document.querySelector("#open-${id}").click();
    })`);
    assert.equal(hash, `#task=${id}`);
    await page.shows(title, "#details[open]");
  }
});

test("a link signs in once, and its session serves only the dashboard's own page", async (t) => {
  const host = await ownHost(t).serve();
  const link = await newLink(host);
  const { headers } = await fetch(link, { redirect: "manual" });
  const [path, cookie] = [headers.get("location"), headers.get("set-cookie").split(";")[0]];
  assert.ok(headers.get("set-cookie").includes(`Path=${path};`));
  assert.equal((await fetch(link)).status, 401);

  const origin = host.url;
  for (const [method, route, headers, expected] of [
    ["GET", path, { cookie }, 200],
    ["GET", path, { cookie: `other=é; ${cookie}` }, 200],
    ["GET", path, {}, 401],
    ["GET", `${path}live`, { cookie: `${cookie}0` }, 401],
    ["GET", path.replace("/1", "/2"), { cookie }, 401],
    ["GET", path, { cookie, host: "example.com" }, 403],
    ["POST", `${path}api/swarm_task_create`, { cookie, origin }, 400],
    ["POST", `${path}api/swarm_task_create`, { origin }, 401],
    ["POST", `${path}api/swarm_task_create`, { cookie }, 403],
    ["POST", `${path}api/swarm_task_create`, { cookie, origin: "http://127.0.0.1:1" }, 403],
    ["POST", `${path}api/swarm_task_prune`, { cookie, origin }, 404],
    ["POST", "/api/swarm_task_list", { cookie }, 401],
    ["POST", "/dashboard/links", { cookie }, 401],
  ]) {
    const [response] = await once(request(host.url + route, { method, headers }).end(), "response");
    assert.equal(response.resume().statusCode, expected, `${method} ${route} ${JSON.stringify(headers)}`);
  }
});

test("by keyboard alone, the owner adds, cancels, retries and answers", async (t) => {
  const { host, page, tabTo } = await dashboard(t, { port: await freePort(), transport: "websocket" });
  await page.shows(/Connected[^]*No tasks yet[^]*solweb task add/);
  await page.screenshot("dashboard-empty");

  await page.press("n", ..."Plan it", "Tab", "Tab", "Tab", ..."t9", "Enter");
  await page.shows(/no such task/, "#new-task");
  await page.screenshot("dashboard-add");
  await host.api("swarm_task_create", { id: "t9", title: "Before" });
  await page.press("Enter");
  await page.shows(/Plan it\s+It depends on t9/, "#column-waiting");

  await tabTo("#open-t9");
  await page.press("Enter");
  await page.shows(/Before[^]*History[^]*created/, "#details[open]");
  await tabTo("#swarm_task_cancel button");
  await page.press("Enter");
  await page.shows(/Retry[^]*cancelled/, "#details");
  await tabTo("#swarm_task_retry button");
  await page.press("Enter");
  await page.shows(/retried/, "#details");
  await page.press("Escape");
  await until("focus on the card", () => page.evaluate(`document.activeElement.id === "open-t9"`));

  const { lease } = await host.api("swarm_task_claim", { worker: "ada" });
  await host.api("swarm_interrupt_create", { task_id: "t9", lease, question: "Which port?", options: ["80"] });
  await page.shows(/Which port/, "#inbox");
  await tabTo("#inbox input[name=answer]");
  await page.press(..."80");
  // What is half typed outlives updates above and below it, and a restart of the host.
  await host.api("swarm_task_import", { tasks: [{ id: "other", title: "Other" }] });
  await host.api("swarm_interrupt_create", { task_id: "other", question: "Go on?", options: ["Yes", "No"] });
  await host.cli("stop");
  await page.shows(/does not answer/, "#link");
  await host.serve();
  await page.shows(/Live[^]*Go on\?/);
  await page.press(..."80", "Enter");
  await page.shows(/Before/, "#column-ready");
  await tabTo("#inbox button[value=No]");
  await page.press("Enter");
  await page.shows(/Other/, "#column-ready");
  const { tasks } = await host.api("swarm_task_list", { status: "ready" });
  assert.deepEqual(
    tasks.map(({ answers }) => answers[0].answer),
    ["8080", "No"],
  );
});

test("hostile text is shown as text everywhere", async (t) => {
  const { host, page } = await dashboard(t);
  const evil = `"'></title></svg></textarea><img src=x onerror=alert(1)><b>&lt;#%\u202e`;
  const [id, other] = [evil, `${evil}2`];
  const fields = { title: evil, description: `${evil}\r\n\r\ndata: x`, role: evil, payload: { [evil]: evil } };
  await host.api("swarm_task_import", {
    tasks: [
      { id, ...fields },
      { id: other, title: "W".repeat(500) },
    ],
  });
  const { lease } = await host.api("swarm_task_claim", { worker: evil, task_id: id });
  await host.api("swarm_event_append", { kind: evil, task_id: id, data: evil });
  await host.api("swarm_interrupt_create", { task_id: id, lease, question: evil, options: [evil] });
  const condition = { source: "task_result", path: evil, op: "eq", value: evil };
  const nodes = [{ id }, { id: other }, { id: "<b>", kind: "control", label: evil }];
  await host.api("swarm_graph_create", { id, nodes, edges: [{ from: id, to: other, condition }], activate: true });

  await page.shows(/revision 1/, "#picture");
  await page.click("#column-blocked a");
  const text = await page.shows(/History/, "#details[open]");
  assert.ok(text.startsWith(evil) && text.includes("data: x"));
  await page.screenshot("dashboard-hostile");
  assert.equal(await page.evaluate(`document.querySelectorAll("img, b").length`), 0);
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
  await page.click("#details button[name=answer]");
  await page.shows(/answered/, "#details");
  assert.equal((await host.api("swarm_task_get", { task_id: id })).answers[0].answer, evil);
});

test("turns, messages, pauses, the columns and the graph are live", async (t) => {
  const { host, replica, page } = await dashboard(t);
  const held = gate();
  replica.reset({}, ["One.", "Two.", halted(held)]);
  await host.ask("One");
  await host.ask("Two", { model: "sol-web-high" });
  const running = host.ask("Three");
  await fillBoard(host);
  await page.shows(/1 running[^]*3 in 24 hours\s+2 medium, 1 high/, "#summary");
  await page.shows(/3\s+waiting\s+medium.*\d+ s[^]*2\s+answered\s+high/, "#turns");
  await page.shows(/where task fix writes/, "#column-waiting");
  const figures = () => page.evaluate(`[...document.querySelectorAll(".figure .caption")].map((it) => it.textContent)`);
  await until("the picture", async () => (await figures()).includes("rewrite · unselected"));

  const backgrounds = new Set();
  for (const scheme of ["dark", "light"]) {
    await page.look({ scheme, height: 1240 });
    backgrounds.add(await page.evaluate("getComputedStyle(document.documentElement).backgroundColor"));
    await page.screenshot(`dashboard-${scheme}`);
  }
  assert.equal(backgrounds.size, 2);
  await page.look({ width: 400 });
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
  await page.screenshot("dashboard-narrow");
  await page.look({ scheme: "dark" });
  await page.click("#open-triage");
  await page.shows(/"route": "patch"[^]*claimed \(claude-1\)/, "#details");
  await page.screenshot("dashboard-task");
  await page.press("Escape");

  held.open();
  await running;
  await page.shows(/3\s+answered/, "#turns");
  await host.api("swarm_graph_deactivate");
  await page.shows(/Dependencies/, "#picture");
  replica.reset({ notice: "rate-limit" });
  await host.ask("Four");
  await page.shows(/Paused.*It ends at/, "#notices");
});

async function fillBoard(host) {
  await host.api("swarm_task_import", {
    tasks: [
      { id: "triage", title: "Find the slow query", role: "researcher" },
      { id: "fix", title: "Index orders by date", role: "implementer", writes: ["db"], priority: 2 },
      { id: "rewrite", title: "Rewrite the report" },
      { id: "ship", title: "Release 2.4" },
      { id: "seed", title: "Refresh the seed data", writes: ["db/seed"] },
      { id: "notes", title: "Draft the release notes", depends_on: ["triage"] },
      { id: "load", title: "Add a load test", role: "tester" },
      { id: "api", title: "Retire the v1 endpoints" },
      { id: "lint", title: "Upgrade the linter", status: "done" },
      { id: "arm", title: "Build for arm64", status: "failed", error: "No cross linker is installed." },
    ],
  });
  const condition = { source: "task_result", path: "route", op: "eq", value: "patch" };
  const link = (pair) => ({ from: pair.split(" ")[0], to: pair.split(" ")[1] });
  await host.api("swarm_graph_create", {
    id: "release",
    activate: true,
    nodes: [
      ...["triage", "fix", "rewrite", "ship"].map((id) => ({ id })),
      { id: "choose", kind: "router" },
      { id: "merge", kind: "join" },
    ],
    edges: [
      { ...link("choose fix"), condition },
      ...["triage choose", "choose rewrite", "fix merge", "rewrite merge", "merge ship"].map(link),
    ],
  });
  const claim = async (task_id, worker) => ({
    task_id,
    lease: (await host.api("swarm_task_claim", { task_id, worker })).lease,
  });
  await host.api("swarm_task_release", {
    ...(await claim("triage", "claude-1")),
    status: "done",
    result: { route: "patch" },
  });
  await claim("fix", "claude-1");
  const question = "Two clients still call /v1/orders. Remove it anyway?";
  await host.api("swarm_interrupt_create", {
    ...(await claim("api", "codex-1")),
    question,
    options: ["Remove it", "Keep it"],
  });
}
