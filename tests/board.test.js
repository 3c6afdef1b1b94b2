// The board over HTTP and the command line: races, waits and crashes.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "./rig/processes.js";
import { assertFails, ownHost } from "./rig/testing.js";

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

async function allOf(host, name, field, input = {}) {
  const items = [];
  for (let after; after !== null;) {
    const page = await host.api(name, { ...input, after, limit: 1000 });
    items.push(...page[field]);
    after = page.more === undefined ? page.next : page.more ? page.cursor : null;
  }
  return items;
}

test("eight claimers at once, 200 rounds, one winner each", async (t) => {
  const host = await ownHost(t).serve();
  for (let round = 0; round < 200; round++) {
    const { id } = await host.api("swarm_task_create", { title: `Round ${round}` });
    const task_id = round % 2 ? id : undefined;
    const claims = await times(8, (index) => host.api("swarm_task_claim", { worker: `w${index}`, task_id }));
    assert.deepEqual(
      claims.flatMap(({ task }) => task?.id ?? []),
      [id],
    );
    assert.equal(claims.filter(({ task, lease }) => task === null && lease === null).length, 7);
  }
});

test("errors have their status and code", async (t) => {
  const host = await ownHost(t).serve();
  const post = async (name, body) => {
    const response = await host.fetch(`/api/${name}`, { method: "POST", body });
    return { status: response.status, ...(await response.json()) };
  };
  await post("swarm_task_create", '{"title": "a"}');
  for (const [name, body, ...expected] of [
    ["swarm_task_create", '{"title": "a", "dependsOn": []}', 400, "invalid_request", "depends_on"],
    ["swarm_task_create", '{"title": "a", "writes": "src"}', 400, "invalid_request", "writes: invalid type"],
    ["swarm_task_create", '{"title": "a"} {}', 400, "invalid_request", "trailing"],
    ["swarm_task_create", '["a"]', 400, "invalid_request", "object"],
    ["swarm_task_create", `{"payload": ${"[".repeat(100_000)}`, 400, "invalid_request", "recursion"],
    ["swarm_task_create", '{"title": "a", "id": "t1"}', 409, "conflict", "already"],
    ["swarm_task_update", '{"task_id": "t1", "depends_on": ["t1"]}', 400, "invalid_request", "cycle"],
    ["swarm_task_claim", '{"worker": "w", "lease_seconds": 0}', 400, "invalid_request", "lease_seconds"],
    ["swarm_task_claim", '{"worker": "w", "wait_seconds": 1e99}', 400, "invalid_request", "wait_seconds"],
    ["swarm_task_claim", '{"worker": "w", "task_id": "t9"}', 404, "not_found", "t9"],
    ["swarm_task_heartbeat", '{"task_id": "t1", "lease": "x"}', 409, "stale_lease", "claim again"],
    ["swarm_tasks_list", "{}", 404, "not_found", "swarm_task_list"],
  ]) {
    assertFails(await post(name, body), ...expected);
  }
});

test("a wait ends at the change it waits for, at its time, or when the host stops", async (t) => {
  const host = await ownHost(t).serve();
  assert.deepEqual((await host.api("swarm_event_list", { wait_seconds: 0.1 })).events, []);
  const watching = host.api("swarm_event_list", { kind: "task.attempt_failed", wait_seconds: 600 });
  const first = host.api("swarm_task_claim", { worker: "first", lease_seconds: 0.2, wait_seconds: 600 });
  await host.api("swarm_task_create", { title: "a" });
  const { task, lease } = await first;

  // Nothing but the clock ends the first lease.
  assert.equal((await watching).events[0].data.reason, "The lease ran out.");
  assert.equal((await host.api("swarm_task_claim", { worker: "second" })).task.attempts, 2);
  const late = await host.api("swarm_task_release", { task_id: task.id, lease, status: "done" });
  assert.equal(late.error.code, "stale_lease");

  const waiting = host.api("swarm_task_claim", { worker: "third", wait_seconds: 600 });
  await host.cli("task", "list");
  await host.cli("stop");
  assert.equal((await waiting).task, null);
});

test("a task is cancelled under heavy event writes, and a second host is refused", async (t) => {
  const host = await ownHost(t).serve();
  await host.api("swarm_task_create", { title: "Runaway" });
  const { lease } = await host.api("swarm_task_claim", { worker: "w" });
  let [written, isFlooding] = [0, true];
  const flood = times(16, async () => {
    while (isFlooding) {
      assert.ok((await host.api("swarm_event_append", { kind: "log", task_id: "t1", data: "x".repeat(8000) })).cursor);
      written++;
    }
  });
  await until("the flood", () => written > 300);
  const [cancel, second] = await Promise.all([host.cli("task", "cancel", "t1"), host.cli("serve")]);
  isFlooding = false;
  await flood;
  assert.equal(cancel.stdout, "t1 is cancelled.\n");
  assert.equal(second.code, 1);
  assert.match(second.stderr, /already/);
  assert.equal((await host.api("swarm_task_heartbeat", { task_id: "t1", lease })).error.code, "stale_lease");
});

test("kill -9 under load loses no acknowledged write, and tears none", async (t) => {
  const host = await ownHost(t).serve();
  const acknowledged = new Map();
  const stages = ["ready", "claimed", "done"];
  for (let round = 0; round < 5; round++) {
    const work = times(16, async (client) => {
      for (let n = 0; ; n++) {
        const id = `${round}-${client}-${n}`;
        const note = (task) => acknowledged.set(id, task.status);
        try {
          note(await host.api("swarm_task_create", { id, title: id }));
          const { task, lease } = await host.api("swarm_task_claim", { worker: id, task_id: id });
          note(task);
          note(await host.api("swarm_task_release", { task_id: id, lease, status: "done", result: id }));
        } catch {
          return;
        }
      }
    });
    await until("load", () => acknowledged.size > 150 * (round + 1));
    await host.process.kill("SIGKILL");
    await work;
    await host.serve();
  }
  const tasks = new Map((await allOf(host, "swarm_task_list", "tasks")).map((task) => [task.id, task]));
  for (const [id, status] of acknowledged) {
    assert.ok(stages.includes(status) && stages.indexOf(tasks.get(id).status) >= stages.indexOf(status), id);
  }
  const events = await allOf(host, "swarm_event_list", "events");
  for (const { id, status, result } of tasks.values()) {
    assert.equal(events.filter(({ task_id }) => task_id === id).length, stages.indexOf(status) + 1, id);
    assert.equal(result, status === "done" ? id : null);
  }
});

test("the command line starts the host and takes a task through its life", async (t) => {
  const host = ownHost(t);
  const task = async (...args) => {
    const { code, stdout, stderr } = await host.cli("task", ...args);
    assert.equal(code, 0, stderr);
    return args.includes("--json") ? JSON.parse(stdout) : stdout;
  };
  assert.match(await task("list"), /^No tasks yet/);
  assert.equal(await task("add", "Parse \x1b[2J 日本語", "--writes", "src"), "t1 is ready.\n");
  assert.equal(await task("add", "Test", "--after", "t1", "-p", "-1"), "t2 is waiting. It depends on t1.\n");
  assert.match(await task("plan"), /t1 .* Now\.\nt2 +Test +It depends on t1\./);
  const { lease } = await task("claim", "--worker", "me", "--json");
  assert.match(await task("heartbeat", "t1", lease), /^The lease lasts/);
  await host.api("swarm_interrupt_create", { task_id: "t1", lease, question: "Tabs or spaces?" });
  assert.match(await task("inbox"), /t1 +Tabs or spaces\?/);
  assert.equal(await task("resolve", "t1", "Spaces"), "t1 is ready.\n");
  const again = (await task("claim", "t1", "--worker", "me")).match(/^Lease +(\S+)$/m)[1];
  await task("release", "t1", again, "--result", '{"ok": true}');
  assert.match(
    await task("list"),
    /^ID +STATUS +TITLE +NOTE\nt1 +done +Parse \ufffd\[2J 日本語 +By me\.\nt2 +ready +Test\n$/,
  );
  assert.match(await task("show", "t1"), /Tabs or spaces\? → Spaces[^]*"ok": true[^]*answered: Spaces[^]*done \(me\)/);
  assert.equal(await task("cancel", "t2", "--reason", "Later."), "t2 is cancelled. Later.\n");
  assert.match(await task("retry", "t2"), /^t2 is ready/);
  assert.deepEqual(
    (await task("list", "--status", "ready", "--json")).tasks.map(({ id }) => id),
    ["t2"],
  );
});

test("import reads an export of many pages, however it was saved", async (t) => {
  const host = await ownHost(t).serve();
  const chain = (n) => ({ id: `c${n}`, title: `Tâche ${n}`, depends_on: n < 1500 ? [`c${n + 1}`] : [] });
  await host.api("swarm_task_import", { tasks: await times(1501, chain) });
  const exported = (await host.cli("task", "export")).stdout;
  assert.equal(JSON.parse(exported).tasks.length, 1501);
  const file = join(host.folder, "tasks.json");
  for (const bytes of [
    Buffer.from(`\ufeff${exported.replaceAll("\n", "\r\n")}`, "utf16le"),
    `\ufeff${JSON.stringify(JSON.parse(exported).tasks)}`,
  ]) {
    const other = await ownHost(t).serve();
    writeFileSync(file, bytes);
    assert.equal((await other.cli("task", "import", file)).stdout, "Imported 1501 tasks.\n");
    assert.equal((await other.cli("task", "export")).stdout, exported);
  }
  for (const [bytes, message] of [
    [Buffer.from('[{"title": "Tâche"}]', "latin1"), /not valid UTF-8/],
    ['[{"title": "a"},\n{"titel": "b"}]', /\[1\]\.titel: unknown field.* line 2/],
  ]) {
    writeFileSync(file, bytes);
    assert.match((await host.cli("task", "import", file)).stderr, message);
  }
});
