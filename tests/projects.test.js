// Tasks and runs of several projects, and the owner's hand on a run.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startMcp } from "./rig/mcp.js";
import { until } from "./rig/processes.js";
import { addTasks, calls, cast, finish, finishing, inProject, Project, reaches, taskOf, write } from "./rig/swarm.js";
import { final, gate, ownScriptedRig } from "./rig/testing.js";

async function setUp(t, config) {
  const { host, replica } = await ownScriptedRig(t, { config });
  const open = (name) => {
    const project = new Project(host, { "src/x.txt": "x" }, name).commit();
    return Object.assign(project, { cli: (...args) => inProject(host, project, ...args) });
  };
  return { host, replica, a: open("a"), b: open("b") };
}

test("a task belongs to its project, and runs in two projects go side by side", async (t) => {
  const { host, replica, a, b } = await setUp(t);
  await finish(
    inProject(host, { path: `${a.path}/src` }, "task", "add", "Parse quotes", "--id", "a", "--writes", "src"),
  );
  await (
    await startMcp(t, host, { cwd: b.path })
  )("swarm_task_create", { id: "b", title: "Print", writes: ["src"] });
  await addTasks(host, { id: "any", depends_on: ["a"] });
  assert.match(await finish(b.cli("task", "list")), /^b .*\nany .*\n\nOther projects have 1 task/m);
  assert.match(await finish(b.cli("task", "list", "--all", "--search", "QUOTES")), /TITLE.*\na .*Parse quotes.*\n$/);

  const held = { a: gate(), b: gate() };
  const reply = (id) => ({ pieces: [held[id]?.piece ?? "", finishing("Done.", write(`src/${id}.txt`, id))] });
  cast(replica, (actor) => [reply(actor.split(" ")[1])]);
  const [first, second] = [a, b].map((project) => project.cli("swarm", "run", "--yes"));
  await Promise.all([held.a.reached, held.b.reached]);
  assert.match(await finish(a.cli("swarm", "status")), /task\/a\n[^]*is under way in .*b\n/);
  await finish(b.cli("swarm", "stop"));
  await finish(second, 1);
  held.a.open();
  assert.match(await finish(first), /would become this one's: any: Do any[^]*done: 2 done, 2 of 200/);
  held.b.open();
  assert.match(await finish(b.cli("swarm", "resume", "--yes")), /done: 1 done, 1 messages? in all/);
  const files = (project) => project.git("status", "--short").match(/\w+(?=\.txt)/g);
  assert.deepEqual([files(a), files(b), replica.prompts.length], [["a", "any"], ["b"], 3]);
});

test("a claim takes a task of its own repository, from any worktree, and no other's", async (t) => {
  const { host, a, b } = await setUp(t);
  await addTasks(
    host,
    [1, 2, 3].map((number) => ({ id: `a${number}`, project: a.path })),
  );
  const claim = async (cwd) => (await (await startMcp(t, host, { cwd }))("swarm_task_claim", { worker: "w" })).task?.id;
  a.git("worktree", "add", "../linked");
  assert.deepEqual([await claim(b.path), await claim(`${a.path}/../linked`)], [undefined, "a1"]);
  assert.doesNotMatch((await b.cli("task", "claim", "--worker", "w").ended).stdout, /a2/);
  assert.match(await finish(b.cli("task", "claim", "--worker", "w", "--all")), /^a2 /);
  assert.match(await finish(a.cli("task", "claim", "--worker", "w")), /^a3 /);
});

test("what the owner says reaches the worker before anything is published", async (t) => {
  const { host, replica, a } = await setUp(t);
  const held = gate();
  await addTasks(host, { id: "a" });
  const told = cast(replica, {
    "implementer a": [
      { pieces: [held.piece, finishing("Red.", write("a.txt", "red"))] },
      finishing("Blue.", write("a.txt", "blue")),
    ],
  });
  const running = a.cli("swarm", "run", "--yes");
  await held.reached;
  await finish(a.cli("swarm", "say", "a", "Make it blue."));
  held.open();
  await finish(running);
  assert.match(told["implementer a"][1], /The owner says: Make it blue/);
  assert.equal(a.read("a.txt"), "blue");
  assert.match((await a.cli("swarm", "say", "a", "More.").ended).stderr, /no worker would hear it/);
});

test("resume needs no goal, counts the whole run, and a reworded task wakes no orchestrator", async (t) => {
  const { replica, a } = await setUp(t);
  const told = cast(replica, {
    orchestrator: [calls(["swarm_task_create", { id: "a", title: "Old words" }], ["wait"]), final("Done.")],
    "implementer a": [calls(["tree"]), finishing("Done.", write("a.txt", "a"))],
  });
  await finish(a.cli("swarm", "run", "--yes", "--max-messages", "2", "Write a"), 1);
  await finish(a.cli("task", "edit", "a", "--title", "New words", "--accept", "It is short."));
  assert.match(await finish(a.cli("swarm", "resume", "--yes", "--max-messages", "9")), /4 messages in all, 2 of 9/);
  assert.match(told["implementer a"][1], /^TOOL RESULT[^]*The task has been changed[^]*New words[^]*It is short/);
  assert.equal(told.orchestrator.length, 2);
  assert.match((await a.cli("swarm", "resume").ended).stderr, /no unfinished run/);
});

test("the status names a usage cap", async (t) => {
  const { host, replica, a } = await setUp(t);
  await addTasks(host, { id: "a" });
  cast(replica, {
    "implementer a": [{ status: 429, retryAfter: "3600", detail: { code: "model_cap_exceeded", clears_in: 3600 } }],
  });
  await finish(a.cli("swarm", "start", "--yes"));
  await reaches(host, "a", "claimed");
  await until("the cap", async () => /^Paused /m.test(await finish(a.cli("swarm", "status"))));
  assert.equal((await taskOf(host, "a")).project, a.path);
});

test("a project's settings come from the owner's file, with no restart", async (t) => {
  const { host, a, b } = await setUp(t);
  const bash = (project) => host.api("bash", { workspace: project.path, command: "cat .env" });
  for (const project of [a, b]) project.write(".env", "KEY=named");
  a.write("config.toml", "[workspace]\nall_commands = true\n");
  assert.match((await bash(a)).error.message, /Commands are off/);
  const table = `[projects.${JSON.stringify(a.path)}]\ncommands = ["cat"]\nunblock = [".env"]\ntask_messages = 7\n`;
  host.write("config.toml", host.read("config.toml") + table);
  assert.match((await bash(a)).text, /KEY=named/);
  assert.match((await bash(b)).error.message, /Commands are off/);
  assert.match(await finish(a.cli("swarm", "plan")), /`cat`[^]*7 for one task/);
});
