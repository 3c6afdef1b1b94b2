// The dashboard's swarm and its reviews.
import assert from "node:assert/strict";
import { test } from "node:test";
import { button, openDashboard, sharedViewer } from "../rig/dashboard.js";
import { until } from "../rig/processes.js";
import { offer, TOOLS } from "../rig/implementers.js";
import { scriptedAgents } from "../rig/models.js";
import { asking, blocks, CONTRACT, reviewer, submitting } from "../rig/reviews.js";
import { addTasks, calls, cast, finishing, Project, reaches, swarm, write } from "../rig/swarm.js";
import { final, gate } from "../rig/testing.js";

const dashboard = sharedViewer();
const ofRun = (action) => `#swarm [data-action=${action}] button`;

test("a run is stopped and resumed, its worker is told something, and its change is approved and undone", async (t) => {
  const { host, replica, page, click, close, picture } = await dashboard(t, "swarm");
  await page.shows(/No run yet/, "#swarm");
  const [project, held] = [new Project(host, { "q.sql": "-- a comment\nselect 1;\n" }), gate()];
  const told = cast(replica, {
    "implementer a": [
      { pieces: [held.piece, calls(["read", { path: "q.sql" }])] },
      finishing("Dropped the comment.", write("q.sql", "select 1;\n")),
    ],
  });
  await addTasks(host, { id: "a", title: "Tidy the query", writes: ["q.sql"] });
  const running = swarm(host, project, "run", "--approve");
  await held.reached;
  await page.shows(/Tidy the query/, ".workers");
  await page.shows(/Tidy the query a/, "#jobs");
  await picture("swarm-working");
  await click(`.workers [href="#task=a"]`);
  await page.fill("#say input", "Keep it short.");
  await page.press("Enter");
  await page.shows(/Keep it short/, "#history");
  await close();
  held.open();

  await page.shows(/publish q.sql/, "#obstacles");
  assert.match(told["implementer a"][1], /Keep it short/);
  await picture("swarm");
  await click(ofRun("swarm_stop"));
  await running.ended;
  await page.shows(/It was stopped[^]*Resume it/, "#advice");
  await click(`${ofRun("resume_run")}:enabled`);
  await page.shows(/wait for you/, "#advice");
  await click("#obstacles a");
  await page.shows(/comment/, "#diff");
  assert.deepEqual(await page.all("#diff .removed"), ["--- a comment\n"]);
  await picture("swarm-task");
  await click("#requests button[value=yes]");
  await reaches(host, "a", "done");
  assert.equal(project.read("q.sql"), "select 1;\n");

  await close();
  await page.hover({ x: 1, y: 1 });
  await click(`${ofRun("swarm_undo")}:enabled`);
  await page.shows(/out of q.sql/, "#confirm[open]");
  await click("#confirm-yes");
  await until("the change to be undone", () => project.read("q.sql").startsWith("--"));
  assert.equal(replica.prompts.length, 2);
});

test("one task's undo says which others depend on it", async (t) => {
  const { host, replica, page, click, picture } = await dashboard(t, "swarm");
  const project = new Project(host);
  await addTasks(host, { id: "a" }, { id: "b", depends_on: ["a"] });
  cast(replica, (actor) => [finishing("Done.", write(actor.at(-1), "text\n"))]);
  await swarm(host, project, "run").ended;
  await page.shows(/2 done/, "#swarm");
  await click(`#jobs [href="#task=a"]`);
  await click("dialog [data-action=swarm_undo] button:enabled");
  await page.shows(/may no longer work: b\./, "#confirm[open]");
  await picture("swarm-undo");
  await click("#confirm-yes");
  await reaches(host, "a", "cancelled");
  assert.deepEqual(["a", "b"].map(project.has), [false, true]);
});

test("a stuck run says why, and what to do", async (t) => {
  const { host, page, picture } = await dashboard(t, "swarm");
  await addTasks(
    host,
    { id: "a", status: "failed", error: "No cross linker is installed." },
    { id: "b", depends_on: ["a"] },
  );
  await swarm(host, new Project(host), "run").ended;
  await page.shows(/cannot go on[^]*retry or cancel/, "#advice");
  await page.shows(/Open Do [ab]/, "#obstacles");
  await picture("swarm-stuck");
});

test("a long transcript, diff and conclusion can each be read whole", async (t) => {
  const { host, replica, page, click } = await dashboard(t, "swarm");
  const files = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`f${n}.txt`, `${n}\n`]));
  const reads = Object.keys(files).map((path) => ["read", { path }]);
  cast(replica, {
    orchestrator: [
      calls(["swarm_task_create", { id: "a", title: "Fill" }], ["wait"]),
      final(`${"So. ".repeat(500)}**The end.**`),
    ],
    "implementer a": [
      ...[0, 15, 30, 45].map((from) => calls(...reads.slice(from, from + 15))),
      finishing("Filled.", write("big.txt", `${"a line of text\n".repeat(8000)}the last line\n`)),
    ],
  });
  await swarm(host, new Project(host, files), "run", "Fill it").ended;
  await page.shows(/(So\. ){500}The end\.$/, "#conclusion");
  await click(`#jobs [href="#task=a"]`);
  await page.shows(/This is only a part/, "#job");
  assert.doesNotMatch(await page.shows(/f59/, "#transcript"), /f0\.txt/);
  assert.equal((await page.all("#whole-diff, #whole-transcript")).length, 2);
  await click("#whole-diff");
  await until("every line", async () => (await page.all("#diff .added")).length === 8001);
  await page.shows(/f0\.txt/, "#transcript");
});

test("a review shows what was asked and all of its reply, and blockers are not green", async (t) => {
  const { host, replica, page, click, picture } = await dashboard(t, "reviews");
  await page.shows(/No review yet/, "#reviews");
  reviewer(replica, [
    "It is sound.",
    (prompt) => `${"A remark on the greeting.\n\n".repeat(800)}${blocks("It is rude")(prompt)}`,
  ]);
  await asking(host)("design", "Is the lease protocol sound?");
  await submitting(host)("greeting");
  await page.shows(/Greet the world[^]*1 blocker[^]*Is the lease protocol sound\?\s+completed/, "#reviews");
  assert.deepEqual(await page.all("#reviews .done"), ["completed"]);
  await picture("reviews");
  await click("#reviews tbody a");
  await page.shows(/BLOCKER: It is rude\s+VERDICT/, "#reply");
  await page.shows(/It greets/, "#prompt");
});

test("a paused review says how to go on, and goes on", async (t) => {
  const { host, replica, page, click, picture } = await dashboard(t, "reviews");
  reviewer(replica, ["One.", "Two."]);
  await asking(host)("design", "One?");
  await replica.addMessage(replica.prompts[0].conversation, "The owner's aside");
  const { workflow_id } = await asking(host)("design", "Two?");
  await click(`#open-workflow-${workflow_id}`);
  await page.shows(/paused[^]*The owner's aside[^]*Nothing was sent/, "#details");
  await picture("review-paused");
  await click(button("resume_review"));
  await page.shows(/^Two\.$/, "#reply");
  assert.equal(replica.prompts.length, 2);
});

test("a convergence goes past its cycle limit and into a successor, and its status follows the click", async (t) => {
  const { host, replica, browser } = await dashboard(t, "", { "review.rollover_messages": 2 });
  const { model, user } = await scriptedAgents(t, host);
  host.env = user.env;
  await host.restart();
  const { page, click } = await openDashboard(t, { host, browser }, "reviews");
  model.script = ["One", "Two", "Three"].flatMap((word) => [TOOLS.codex.read(user.project), offer(word)]);
  const held = gate();
  replica.reset({}, ({ text, turn }) => ({
    pieces: [turn === 1 ? held.piece : "", blocks(`Fault ${replica.prompts.length}`)(text)],
  }));
  const terms = { implementer: "codex", workspace: user.project, max_cycles: 1, rollover: "manual" };
  const { workflow_id } = await host.api("converge_until_settled", {
    binding: "a",
    operation_id: "1",
    ...CONTRACT,
    ...terms,
  });
  await click(`#open-workflow-${workflow_id}`);
  await page.shows(/after cycle 1/, "#requests");
  await click(button("resume_review"));
  await page.shows(/^running$/, "#details strong");
  held.open();
  await page.shows(/^It is not settled after cycle 2/, "#requests");
  await click(button("resume_review"));
  await page.shows(/The chat is full/, "#requests");
  await page.fill("#requests [name=successor]", "next");
  await page.press("Enter");
  await page.shows(/after cycle 3/, "#requests");
  assert.deepEqual(
    replica.prompts.map(({ turn }) => turn),
    [0, 1, 0],
  );
});
