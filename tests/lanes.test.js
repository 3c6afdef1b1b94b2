// Lanes: claims, conflicts, forks, and a host that is killed during a commit.
import assert from "node:assert/strict";
import { readdirSync, renameSync, utimesSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "./rig/processes.js";
import { ownWorkspace } from "./rig/testing.js";

const FILES = { "src/a.txt": "1\n2\n3\n4\n5\n", "src/b.txt": "b\n", "docs/c.txt": "c\n" };

test("claims keep lanes and direct writes apart, and scratch is never published", async (t) => {
  const { host, project, use, refused } = await ownWorkspace(t, FILES);
  const { id: lane } = await use("swarm_lane_start", { reads: ["docs"], writes: ["src", "db:main"], scratch: ["tmp"] });
  for (const claims of [
    { writes: ["src/a.txt"] },
    { reads: ["."] },
    { writes: ["docs/c.txt"] },
    { reads: ["db:main"] },
  ])
    await refused(/conflict: Lane .* holds a claim/, "swarm_lane_start", claims);
  await use("swarm_lane_discard", { lane: (await use("swarm_lane_start", { reads: ["docs"], writes: ["src2"] })).id });
  for (const path of ["src/new.txt", "docs/c.txt"]) await refused(/protected by lane/, "write", { path, content: "" });
  await refused(/outside the lane's claims/, "write", { lane, path: "docs/c.txt", content: "" });
  for (const path of ["src/new.txt", "tmp/x", ".scratch/y"]) await use("write", { lane, path, content: "new" });
  await use("write", { path: "free.txt", content: "free" });
  assert.ok(!project.has("src/new.txt"));

  const { id: task_id } = await host.api("swarm_task_create", { title: "Build", reads: ["src"] });
  const fingerprint = async () => {
    const output = await host.api("swarm_task_step_fingerprint", { task_id, step: "build" });
    return output.fingerprint ?? assert.fail(output.error.message);
  };
  const before = await fingerprint();
  const revision = (await use("show_changes", { lane })).text.match(/Revision (\w+)/)[1];
  await refused(/changed since that revision/, "swarm_lane_commit", { lane, revision: "0" });
  for (const repeat of [revision, undefined])
    assert.deepEqual((await use("swarm_lane_commit", { lane, revision: repeat })).published, ["src/new.txt"]);
  assert.deepEqual(readdirSync(project.path).sort(), ["docs", "free.txt", "src"]);
  assert.notEqual(await fingerprint(), before);
  await use("write", { path: "src/new.txt", content: "direct" });
});

test("a commit fails on what the lane read, searched or listed, and on nothing else", async (t) => {
  const { project, use, refused } = await ownWorkspace(t, FILES);
  for (const [round, [tool, input, changed, conflicts]] of [
    ["read", { path: "src/b.txt" }, "src/b.txt", true],
    ["read", { path: "src/b.txt" }, "src/a.txt", false],
    ["search", { pattern: "nowhere", path: "src" }, "src/deep/new.txt", true],
    ["search", { pattern: "nowhere", path: "src" }, "docs/c.txt", false],
    ["search", { pattern: "nowhere" }, "docs/c.txt", true],
    ["tree", { path: "docs" }, "docs/new.txt", true],
    ["tree", { path: "docs" }, "docs/c.txt", false],
  ].entries()) {
    const { id: lane } = await use("swarm_lane_start");
    await use(tool, { lane, ...input });
    await use("write", { lane, path: `out-${round}.txt`, content: "" });
    project.write(changed, `round ${round}\n`);
    await (conflicts ? refused(/lane_conflict/, "swarm_lane_commit", { lane }) : use("swarm_lane_commit", { lane }));
    assert.equal(project.has(`out-${round}.txt`), !conflicts);
  }
});

test("a conflict keeps the lane and the owner's edits, and a fork merges what it can", async (t) => {
  const { project, use, refused } = await ownWorkspace(t, FILES);
  const { id: lane, path } = await use("swarm_lane_start");
  await use("edit", { lane, path: "src/a.txt", old_text: "5", new_text: "five" });
  await use("write", { lane, path: "src/b.txt", content: "mine\n" });
  writeFileSync(join(path, "by-hand.txt"), "hand");
  project.write("src/a.txt", "one\n2\n3\n4\n5\n");
  project.write("src/b.txt", "the owner's\n");
  await refused(/lane_conflict.*src\/a.txt, src\/b.txt/, "swarm_lane_commit", { lane });
  assert.ok(!project.has("by-hand.txt"));

  const fork = await use("swarm_lane_fork", { lane });
  assert.deepEqual(fork.unmerged, ["src/b.txt"]);
  assert.match(fork.unmerged_diff, /\+mine/);
  await use("swarm_lane_commit", { lane: fork.lane.id });
  assert.deepEqual(["src/a.txt", "src/b.txt", "by-hand.txt"].map(project.read), [
    "one\n2\n3\n4\nfive\n",
    "the owner's\n",
    "hand",
  ]);
  assert.match((await use("read", { lane, path: "src/b.txt" })).text, /mine/);
});

test("kill -9 in a commit leaves the old tree or the new, or a closed workspace if the owner has edited since", async (t) => {
  const names = Array.from({ length: 300 }, (_, n) => `f${1000 + n}`);
  const { host, project, use, refused } = await ownWorkspace(t, Object.fromEntries(names.map((name) => [name, "old"])));
  const { id: lane, path } = await use("swarm_lane_start");
  for (const name of names) writeFileSync(join(path, name), "new");
  const contents = () => [...new Set(readdirSync(project.path).map(project.read))];
  const killAt = async (name) => {
    const killed = new Promise((resolve) => {
      const watcher = watch(
        project.path,
        (_, changed) => changed === name && (watcher.close(), resolve(host.process.kill())),
      );
    });
    await Promise.all([killed, use("swarm_lane_commit", { lane }).catch(() => {})]);
  };

  await killAt(names[0]);
  project.write(names[0], "the owner's");
  await host.serve();
  await refused(/workspace_closed.*f1000.*swarm_lane_recover/, "read", { path: names[1] });
  await use("swarm_lane_recover", { keep_edits: true });
  assert.deepEqual(contents(), ["the owner's", "old"]);
  project.write(names[0], "old");

  for (const name of [names[1], names[100], names.at(-1)]) {
    await killAt(name);
    await host.serve();
    const [{ state }] = (await use("tree").then(() => use("swarm_lane_list"))).lanes;
    assert.deepEqual(contents(), [state === "committed" ? "new" : "old"]);
    if (state === "committed") break;
  }
  await use("swarm_lane_commit", { lane });
  assert.deepEqual(contents(), ["new"]);
});

test("a lane with no claims cannot publish under another's, and brackets in a claim are literal", async (t) => {
  const { project, use, refused } = await ownWorkspace(t, FILES);
  const free = (await use("swarm_lane_start")).id;
  const holder = (await use("swarm_lane_start", { writes: ["src", "app/[id]/*.tsx"] })).id;
  await use("write", { lane: free, path: "src/b.txt", content: "free" });
  await refused(new RegExp(`conflict: src/b.txt is protected by lane ${holder}`), "swarm_lane_commit", { lane: free });
  for (const path of ["src/b.txt", "app/[id]/page.tsx"]) await use("write", { lane: holder, path, content: "held" });
  await use("swarm_lane_commit", { lane: holder });
  assert.deepEqual([project.read("src/b.txt"), project.read("app/[id]/page.tsx")], ["held", "held"]);
});

test("neither age nor an absent project costs unpublished work", async (t) => {
  const { host, project, use } = await ownWorkspace(t, FILES);
  const worked = (await use("swarm_lane_start")).id;
  await use("swarm_lane_start");
  await use("write", { lane: worked, path: "work.txt", content: "unpublished" });
  await use("handoff_write", { text: "Half done." });
  await host.cli("stop");
  const folder = join(host.home, "workspaces");
  for (const name of readdirSync(folder, { recursive: true })) utimesSync(join(folder, name), 1, 1);

  renameSync(project.path, `${project.path} unplugged`);
  await (await host.serve()).cli("stop");
  renameSync(`${project.path} unplugged`, project.path);
  await host.serve();
  await until("the idle lane to go", async () => (await use("swarm_lane_list")).lanes.length < 2);
  assert.match((await use("handoff_read")).text, /Half done/);
  await use("swarm_lane_commit", { lane: worked });
  assert.equal(project.read("work.txt"), "unpublished");
});

test("the first lane of an empty project can be committed after a restart", async (t) => {
  const { host, project, use } = await ownWorkspace(t, {});
  const { id: lane } = await use("swarm_lane_start");
  await host.cli("stop");
  // A host has tidied up by the time that it has stopped.
  await (await host.serve()).cli("stop");
  await host.serve();
  await use("write", { lane, path: "a.txt", content: "a" });
  await use("swarm_lane_commit", { lane });
  assert.equal(project.read("a.txt"), "a");
});
