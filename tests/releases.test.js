// What each release stored opens whole. `scripts/record-release` makes the fixtures.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { projectOf, RELEASES } from "./rig/releases.js";
import { ownHost } from "./rig/testing.js";

/** Without the fields that a later release has added. */
function asKnown(value, recorded) {
  if (!value || !recorded || typeof recorded !== "object") return value;
  if (Array.isArray(value)) return value.map((item, index) => asKnown(item, recorded[index]));
  return Object.fromEntries(Object.keys(recorded).map((key) => [key, asKnown(value[key], recorded[key])]));
}

for (const version of readdirSync(RELEASES)) {
  test(`the data folder of ${version}`, async (t) => {
    const [host, project] = [ownHost(t), projectOf(version)];
    t.after(project.remove);
    execFileSync("tar", ["-xzf", join(RELEASES, version, "data.tar.gz"), "-C", host.home]);
    await host.serve();
    const calls = readFileSync(join(RELEASES, version, "calls.jsonl"), "utf8")
      .trim()
      .split("\n");
    for (const { name, input, output } of calls.map((line) => JSON.parse(line.replaceAll("<data>", host.home))))
      assert.deepEqual(asKnown(await host.api(name, input), output), output, name);

    // What was left open can be finished.
    const { lanes } = await host.api("swarm_lane_list", { workspace: project.path });
    await host.api("swarm_lane_commit", { workspace: project.path, lane: lanes.at(-1).id });
    assert.equal(readFileSync(join(project.path, "open.txt"), "utf8"), "Unpublished.");
    assert.equal((await host.api("swarm_checkpoint_restore", { checkpoint_id: "checkpoint-1" })).error, undefined);
    assert.equal((await host.api("swarm_task_claim", { worker: "w", task_id: "open" })).task.id, "open");
  });
}
