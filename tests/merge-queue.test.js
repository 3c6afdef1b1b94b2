// What a task costs, and how its change is checked, guarded, published and taken back.
import assert from "node:assert/strict";
import { chmodSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "./rig/processes.js";
import {
  addTasks,
  calls,
  cast,
  edit,
  finish,
  finishing,
  inProject,
  Project,
  reaches,
  swarm,
  taskOf,
  together,
  write,
} from "./rig/swarm.js";
import { final, ownScriptedRig } from "./rig/testing.js";

const APPROVE = calls(["approve"]);
const LINES = Array.from({ length: 20 }, (_, index) => `line ${index}\n`).join("");

async function setUp(t, files) {
  const { host, replica } = await ownScriptedRig(t, { config: { parallel: 6 } });
  const project = new Project(host, files);
  const work = (...args) => swarm(host, project, "run", "--allow", "node", "--allow", "grep", ...args);
  const cli = (...args) => inProject(host, project, ...args);
  return { host, replica, project, work, cli };
}

/** Gives a reply once another task has been published. */
const after = (host, id, reply) => async () => (await reaches(host, id, "done"), reply);

test("a plain task costs one message, which holds its files and the goal", async (t) => {
  const files = {
    "src/a.js": "old a\n",
    "src/b.js": "the b\n",
    "docs/x.md": "named\n",
    "big/1.txt": "word ".repeat(9000),
    ".github/ci.yml": "",
  };
  const { replica, project, work } = await setUp(t, files);
  const task = {
    id: "a",
    title: "Follow x.md",
    writes: ["src/a.js"],
    reads: ["src/b.js", "big"],
    verify: "grep new src/a.js",
  };
  const told = cast(replica, {
    orchestrator: [calls(["swarm_task_create", task], ["wait"]), final("Done.")],
    "implementer a": [finishing("Renewed it.", write("src/a.js", "new a\n"))],
  });
  assert.match(await finish(work("Renew everything")), /3 of 200 messages\nMessages: a 1, orchestrator\/1 2/);
  assert.equal(project.read("src/a.js"), "new a\n");
  for (const part of ["Renew everything", "1\told a", "1\tthe b", "1\tnamed", "you need: big/1.txt"])
    assert.ok(told["implementer a"][0].includes(part), part);
  assert.match(told.orchestrator[0], /\.github\/ \(1\)\n[^]*src\/b\.js/);
  assert.match(told.orchestrator[1], /Task a is done. Renewed it/);
});

for (const claims of [false, true]) {
  test(`four reviewed tasks that share a changelog cost 8 messages, ${claims ? "with" : "without"} claims`, async (t) => {
    const { host, replica, project, work } = await setUp(t, { "CHANGELOG.md": "# Changes\n\n- First.\n" });
    const [ids, overlapping] = [[..."abcd"], claims ? (reply) => reply : together(4)];
    const writes = (id) => (claims ? [`${id}.txt`, "CHANGELOG.md"] : []);
    await addTasks(
      host,
      ids.map((id) => ({ id, review: true, writes: writes(id), verify: "grep First CHANGELOG.md" })),
    );
    const change = (id) =>
      finishing("Added.", write(`${id}.txt`, id), edit("CHANGELOG.md", "- First.", `- First.\n- ${id}`));
    cast(replica, (actor) => [actor.startsWith("reviewer") ? APPROVE : overlapping(change(actor.at(-1)))]);
    await finish(work());
    assert.equal(replica.prompts.length, 8);
    assert.deepEqual(
      project
        .read("CHANGELOG.md")
        .match(/^- \w$/gm)
        .sort(),
      ["- a", "- b", "- c", "- d"],
    );
    assert.match((await taskOf(host, "d")).worker, /^swarm\/implementer-/);
  });
}

test("a caller of a function that has been renamed meanwhile is not published", async (t) => {
  const files = {
    "lib.js": "exports.old = () => 1;\n",
    "test.js": 'require("./lib"); require("./uses");\n',
    "uses.js": "// None.\n",
  };
  const { host, replica, project, work } = await setUp(t, files);
  await addTasks(
    host,
    ["rename", "call"].map((id) => ({ id, verify: "node test.js" })),
  );
  const overlapping = together(2);
  const calling = finishing("Added a caller.", edit("uses.js", "// None.", 'require("./lib").old();'));
  const told = cast(replica, {
    "implementer rename": [overlapping(finishing("Renamed.", edit("lib.js", "old", "fresh")))],
    "implementer call": [
      () => (overlapping("")(), after(host, "rename", calling)()),
      finishing("Adapted.", edit("uses.js", "old", "fresh")),
    ],
  });
  await finish(work());
  assert.match(told["implementer call"][1], /the check failed[^]*Others have changed lib.js[^]*old is not a function/);
  assert.equal(project.read("uses.js"), 'require("./lib").fresh();\n');
  assert.equal((await taskOf(host, "call")).result.summary, "Added a caller.\n\nAdapted.");
});

test("a run is not done if a later task has broken an earlier one's check", async (t) => {
  const { host, replica, work, cli } = await setUp(t, {});
  await addTasks(host, { id: "a", verify: "grep right a.txt && grep -c right a.txt" }, { id: "b", depends_on: ["a"] });
  cast(replica, {
    "implementer a": [finishing("A.", write("a.txt", "right\n"))],
    "implementer b": [finishing("B.", edit("a.txt", "right", "wrong"))],
  });
  assert.match(await finish(work(), 1), /The check of task a fails after the later changes/);
  await finish(cli("swarm", "undo", "b", "--yes"));
  await finish(cli("swarm", "resume", "--yes"));
});

test("stopping a run ends the check that it is repeating", async (t) => {
  const script = `hangs-${process.pid}.js`;
  const hang = 'if (require("fs").existsSync("b")) setInterval(() => {}, 1000);';
  const { host, replica, project, work } = await setUp(t, { [script]: hang });
  await addTasks(host, { id: "a", verify: `node ${script}` }, { id: "b", depends_on: ["a"] });
  cast(replica, (actor) => [finishing("Done.", write(actor.at(-1), "text\n"))]);
  const isChecking = () =>
    readdirSync("/proc").some((pid) => {
      try {
        return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(script);
      } catch {
        return false;
      }
    });
  const running = work();
  await reaches(host, "b", "done");
  await until("the check to run again", isChecking);
  await host.api("swarm_stop", { workspace: project.path });
  await running.ended;
  await until("the check to end", () => !isChecking());
});

test("a check runs although its task has the last lane that may be open", async (t) => {
  const { host, replica, project, work } = await setUp(t, {});
  for (let lane = 1; lane < 200; lane++) await host.api("swarm_lane_start", { workspace: project.path });
  await addTasks(host, { id: "a", verify: "grep right a.txt" });
  cast(replica, { "implementer a": [finishing("A.", write("a.txt", "right\n"))] });
  await finish(work());
  assert.equal(project.read("a.txt"), "right\n");
});

test("a check does not see what the worker left lying about", async (t) => {
  const build = 'require("fs").mkdirSync("dist"); require("fs").writeFileSync("dist/out", "built");';
  const { host, replica, project, work } = await setUp(t, { ".gitignore": "dist/\n", "build.js": build });
  await addTasks(host, { id: "a", verify: "grep built dist/out" });
  const told = cast(replica, {
    "implementer a": [
      finishing("Built.", write("a.txt", "a"), ["bash", { command: "node build.js && grep built dist/out" }]),
      calls(["report_blocker", { reason: "No build.", needs_owner: true }]),
    ],
  });
  assert.match(await finish(work("--no-wait"), 1), /`grep built dist\/out` ALREADY FAILS/);
  assert.match(told["implementer a"][1], /built\n\[Exit code 0[^]*the check failed[^]*No such file/);
  assert.ok(!project.has("a.txt"));
});

test("no file is overwritten unseen, cut short by a comment or emptied, and no change is queried", async (t) => {
  const long = Array.from({ length: 3000 }, (_, index) => `the owner's uncommitted line ${index}\n`).join("");
  const { host, replica, project, work } = await setUp(t, { "one/long.txt": long, "two/small.txt": LINES });
  await addTasks(host, { id: "a" }, { id: "idle", writes: ["three"], depends_on: ["a"] });
  const replace = "*** Delete File: one/long.txt\n*** Add File: one/long.txt\n+x";
  const told = cast(replica, {
    "implementer a": [
      finishing("Done.", ["read", { path: "two/small.txt" }], write("two/small.txt", "x"), write("one/long.txt", "x")),
      finishing("Done.", write("one/long.txt", "x"), ["apply_patch", { patch: replace }]),
      finishing("Done.", write("two/small.txt", "line 0\n# ... rest unchanged ...\n"), write("two/small.txt", "\n")),
      calls(write("two/small.txt", "line 0\n")),
      final("Done."),
    ],
    "implementer idle": [final("Changed it."), final("Nothing needs changing.")],
  });
  await finish(work());
  const [, first, second, third, fourth] = told["implementer a"];
  assert.equal(first.match(/you have not seen all of it/g).length, 2);
  assert.match(second, /not seen all of it[^]*Read one\/long.txt before[^]*It did not count/);
  assert.match(third, /in place of 19 lines[^]*would empty/);
  assert.match(fourth, /19 old lines are gone/);
  assert.deepEqual([project.read("one/long.txt") === long, project.read("two/small.txt")], [true, "line 0\n"]);
  assert.match(told["implementer idle"][1], /No file has been changed/);
});

test("a second review is told what the first asked for", async (t) => {
  const { host, replica, work } = await setUp(t, {});
  await addTasks(host, { id: "a", review: true });
  const told = cast(replica, {
    "implementer a": [finishing("One.", write("a.txt", "one\n")), finishing("Two.", write("a.txt", "two\n"))],
    "reviewer a": [calls(["request_changes", { comment: "Say two." }]), APPROVE],
  });
  await finish(work());
  assert.match(told["reviewer a"][1], /An earlier review asked for this:\nSay two/);
});

test("diff shows and undo takes back a task or a run with no git, and keeps later edits", async (t) => {
  const { host, replica, project, work, cli } = await setUp(t, { "a.txt": LINES, "gone.txt": "gone\n" });
  await addTasks(host, { id: "a" }, { id: "b", depends_on: ["a"] }, { id: "c", depends_on: ["b"] });
  cast(replica, {
    "implementer a": [
      finishing("A.", edit("a.txt", "line 2\n", "two\n"), ["apply_patch", { patch: "*** Delete File: gone.txt" }]),
    ],
    "implementer b": [finishing("B.", edit("a.txt", "two", "deux"), write("new/b.txt", "b\n"))],
    "implementer c": [finishing("C.", edit("a.txt", "line 10", "ten"))],
  });
  await finish(work());
  await finish(work());
  await host.cli("stop");
  await host.serve();
  await host.connected();
  assert.match(await finish(cli("swarm", "diff", "b")), /-two\n\+deux[^]*\+\+\+ b\/new\/b.txt/);
  assert.match(await finish(cli("swarm", "diff")), /-line 2\n\+deux[^]*\+ten[^]*-gone/);

  project.write("a.txt", project.read("a.txt").replace("line 19", "the owner's"));
  assert.match((await cli("swarm", "undo", "a", "--yes").ended).stderr, /Later edits to a.txt overlap/);
  assert.match(await finish(cli("swarm", "undo", "c"), 2), /-ten\n\+line 10/);
  assert.deepEqual([project.has("gone.txt"), project.read("a.txt").includes("ten")], [false, true]);
  await finish(cli("swarm", "undo", "c", "--yes"));
  assert.match(project.read("a.txt"), /deux[^]*line 10/);
  await finish(cli("swarm", "undo", "--yes"));
  assert.equal(project.read("a.txt"), LINES.replace("line 19", "the owner's"));
  assert.deepEqual([project.read("gone.txt"), project.has("new")], ["gone\n", false]);
  assert.match(await finish(cli("swarm", "undo", "--yes")), /nothing to undo/);

  for (const id of ["a", "b"]) await finish(cli("task", "retry", id));
  assert.equal((await taskOf(host, "b")).status, "waiting");
  cast(replica, (actor) => [finishing("Again.", write(`${actor.at(-1)}.again`, ""))]);
  await finish(work());
  assert.ok(project.has("a.again") && project.has("b.again"));
});

test("an undo names the published changes that depend on it, directly or not", async (t) => {
  const { host, replica, project, work, cli } = await setUp(t, {});
  const needing = (id, needed) => ({ id, depends_on: [needed] });
  await addTasks(host, { id: "lib" }, { id: "other" }, { ...needing("study", "lib"), role: "researcher" });
  await addTasks(host, needing("app", "study"), needing("docs", "lib"));
  cast(replica, (actor) => {
    const id = actor.split(" ")[1];
    return [id === "study" ? final("It is sound.") : finishing("Done.", write(id, "text\n"))];
  });
  await finish(work());
  assert.deepEqual((await host.api("swarm_undo", { dry_run: true })).dependents, []);
  assert.match((await cli("swarm", "undo", "lib").ended).stderr, /no longer work: app, docs\.\nMake these/);
  assert.equal((await cli("swarm", "undo", "docs", "--yes").ended).stderr, "");
  assert.match((await cli("swarm", "undo", "lib", "--yes").ended).stderr, /no longer work: app\.\n$/);
  assert.deepEqual(["lib", "docs", "app"].map(project.has), [false, false, true]);
});

test("--branch commits each task, without the owner's own edits, and leaves HEAD and the index alone", async (t) => {
  const { host, replica, project, work, cli } = await setUp(t, { "a.txt": LINES, "staged.txt": "1" });
  project.commit().write("a.txt", LINES.replace("line 3\n", "private\n"));
  project.write("staged.txt", "2");
  project.git("add", "staged.txt");
  const state = () => [project.git("rev-parse", "HEAD"), project.git("diff", "--cached")];
  const before = state();
  await addTasks(host, { id: "a" }, { id: "b", depends_on: ["a"] });
  cast(replica, {
    "implementer a": [finishing("Said two.", edit("a.txt", "line 2\n", "two\n"))],
    "implementer b": [finishing("B.", write("b.txt", "b\n"))],
  });
  assert.match((await work("--branch", "main").ended).stderr, /checked out/);
  await finish(work("--branch", "swarm/x"));
  assert.equal(project.git("log", "--format=%s|%b", "main..swarm/x"), "Do b|B.\n\nDo a|Said two.");
  assert.equal(project.git("show", "swarm/x:a.txt"), LINES.replace("line 2\n", "two\n").trim());
  await finish(cli("swarm", "undo", "b", "--yes"));
  assert.equal(project.git("diff", "--name-only", "main", "swarm/x"), "a.txt");
  assert.deepEqual(state(), before);
});

test("--approve asks before a planned task starts and before it is published, at no message", async (t) => {
  const { host, replica, project, work, cli } = await setUp(t, {});
  const create = (id) => ["swarm_task_create", { id, title: `Write ${id}` }];
  const told = cast(replica, {
    orchestrator: [
      calls(create("a"), create("b"), ["wait"]),
      calls(["swarm_task_cancel", { task_id: "b" }], ["wait"]),
      final("Done."),
    ],
    "implementer a": [finishing("A.", write("a.txt", "one\n")), finishing("Now two.", write("a.txt", "two\n"))],
  });
  const running = work("--approve", "Write a");
  async function answer(id, question, words) {
    await until(`the question ${question}`, async () => question.test((await taskOf(host, id)).blocked.reason));
    await finish(cli("task", "resolve", id, words));
  }
  await answer("b", /start this task/, "not b");
  await reaches(host, "b", "cancelled");
  assert.equal(told["implementer a"], undefined);
  await answer("a", /start this task/, "yes");
  await until("the request", async () => /publish a.txt/.test((await taskOf(host, "a")).blocked.reason));
  assert.match(await finish(cli("swarm", "diff", "a")), /\+one/);
  await answer("a", /publish a.txt/, "Say two.");
  await until("the request", async () => /Now two/.test((await taskOf(host, "a")).blocked.reason));
  assert.ok(!project.has("a.txt"));
  await answer("a", /Now two/, "Y");
  await finish(running);
  assert.deepEqual([project.read("a.txt"), replica.prompts.length], ["two\n", 5]);
  assert.match(told.orchestrator[1], /does not want it as it is: not b/);
  assert.match(told["implementer a"][1], /The owner says: Say two/);
});

test("a task that names no path is shown the files that its words point to", async (t) => {
  const files = { "CHANGELOG.md": "logged", "lib/x.py": "def foreign_key(): pass", "lib/y.py": "unrelated" };
  const { host, replica, work } = await setUp(t, files);
  await addTasks(host, { id: "a", title: "Fix foreign_key, with a changelog line" });
  const told = cast(replica, { "implementer a": [final("Done.")] });
  await finish(work());
  assert.deepEqual(told["implementer a"][0].match(/(?<=^TOOL RESULT . read: ).*/gm), ["CHANGELOG.md", "lib/x.py"]);
});

test("an ignored file can be edited, but not committed, and a write through an ignored link ends", async (t) => {
  const { host, replica, project, work, cli } = await setUp(t, {
    ".gitignore": "local.cfg\ndata\n",
    "local.cfg": "a=1\nb=1\n",
  });
  project.commit();
  await addTasks(host, { id: "a", writes: ["local.cfg"] }, { id: "b", depends_on: ["a"] });
  const told = cast(replica, {
    "implementer a": [finishing("A.", edit("local.cfg", "a=1", "a=2"))],
    "implementer b": [
      () => (symlinkSync(host.folder, `${project.path}/data`), finishing("B.", write("data/x", "x"))),
      final("Left out."),
    ],
  });
  const { code, stderr } = await work("--branch", "side").ended;
  assert.deepEqual([code, project.read("local.cfg")], [0, "a=2\nb=1\n"]);
  assert.match(stderr, /Not committed.*local.cfg/);
  assert.match(told["implementer b"][1], /data\/x could not be merged/);
  await finish(cli("swarm", "undo", "a", "--yes"));
  assert.equal(project.read("local.cfg"), "a=1\nb=1\n");
});

test("an undo names the file that it cannot take back on the branch, and commits the rest", async (t) => {
  const { host, replica, project, work, cli } = await setUp(t, { "a.txt": "one\n", "b.txt": "one\n" });
  project.commit();
  await addTasks(host, { id: "a" });
  cast(replica, { "implementer a": [finishing("Done.", edit("a.txt", "one", "two"), edit("b.txt", "one", "two"))] });
  await finish(work("--branch", "x"));
  const other = join(host.folder, "other");
  project.git("worktree", "add", "--quiet", other, "x");
  writeFileSync(join(other, "a.txt"), "three\n");
  project.git("-C", other, "commit", "--all", "--message", "Say three");
  project.git("worktree", "remove", other);

  const { code, stderr } = await cli("swarm", "undo", "--yes").ended;
  assert.notEqual(code, 0);
  assert.match(stderr, /The files are back, but the branch is not.*: x:a.txt\./);
  assert.deepEqual([project.read("a.txt"), project.git("diff", "--name-only", "main", "x")], ["one\n", "a.txt"]);
});

test("a file with a line too long to show cannot be overwritten, but can be edited", async (t) => {
  const data = `const logo = "${"x".repeat(40_000)}";\n`;
  const { host, replica, project, work } = await setUp(t, { "a.js": `one\n${data}` });
  await addTasks(host, { id: "a" });
  const read = (offset) => ["read", { path: "a.js", offset }];
  const told = cast(replica, {
    "implementer a": [
      calls(read(1), read(2)),
      finishing("Done.", write("a.js", "two\n")),
      finishing("Done.", edit("a.js", "one", "two")),
    ],
  });
  await finish(work());
  assert.match(told["implementer a"][1], /too long to show whole/);
  assert.equal(project.read("a.js"), `two\n${data}`);
});

test("--branch takes neither the owner's mode nor, in an undo, their edits to a deleted file", async (t) => {
  const { host, replica, project, work, cli } = await setUp(t, { "gone.txt": "public", "run.sh": "one" });
  project.commit().write("gone.txt", "private");
  chmodSync(`${project.path}/run.sh`, 0o755);
  await addTasks(host, { id: "a" });
  const remove = ["apply_patch", { patch: "*** Delete File: gone.txt" }];
  cast(replica, { "implementer a": [finishing("Done.", remove, edit("run.sh", "one", "two"))] });
  await finish(work("--branch", "x"));
  assert.match(project.git("ls-tree", "x"), /^100644 \S+ \S+\trun.sh$/);
  await finish(cli("swarm", "undo", "--yes"));
  assert.deepEqual([project.git("diff", "main", "x"), project.read("gone.txt")], ["", "private"]);

  await host.api("swarm_task_retry", { task_id: "a" });
  assert.match(await finish(cli("swarm", "status")), /Since +1 open/);
  assert.match((await host.api("swarm_status")).activity.at(-1).text, /has been undone/);
});

test("the orchestrator is told at once that no role can take a task", async (t) => {
  const { replica, work } = await setUp(t, {});
  const create = (more) => ["swarm_task_create", { id: "a", title: "Write it", ...more }];
  const told = cast(replica, {
    orchestrator: [
      calls(create({ capabilities: ["javascript"] }), ["wait"]),
      calls(create(), ["wait"]),
      final("Done."),
    ],
    "implementer a": [finishing("Done.", write("a.js", "a"))],
  });
  await finish(work("Write it"));
  assert.match(told.orchestrator[1], /No role of this run can javascript/);
});
