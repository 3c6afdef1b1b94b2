// The database's file: after a stop, in a backup, and damaged.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { addTasks } from "./rig/swarm.js";
import { ownHost } from "./rig/testing.js";

const database = (host) => join(host.home, "solweb.db");

async function withTasks(t) {
  const host = await ownHost(t).serve();
  await addTasks(
    host,
    Array.from({ length: 500 }, (_, index) => ({ id: `n${index}` })),
  );
  return host;
}

async function tasksIn(t, file) {
  const other = ownHost(t);
  copyFileSync(file, database(other));
  return (await (await other.serve()).api("swarm_task_count")).total;
}

test("the file stands alone after a stop, and a backup while the host runs", async (t) => {
  const host = await withTasks(t);
  const backup = join(host.userHome, "my backup.db");
  assert.equal((await host.cli("backup", backup)).code, 0);
  assert.match((await host.cli("backup", backup)).stderr, /is there already/);
  assert.deepEqual([await tasksIn(t, backup), statSync(backup).mode & 0o777], [500, 0o600]);
  await host.cli("stop");
  assert.equal(await tasksIn(t, database(host)), 500);
});

test("damage is named by the host, doctor and backup, and the file is kept", async (t) => {
  const host = await withTasks(t);
  await host.cli("stop");
  const sound = readFileSync(database(host));
  assert.match((await host.cli("doctor")).stdout, /ok +database/);
  for (const bytes of [
    Buffer.alloc(0),
    Buffer.from("This is no database. ".repeat(50)),
    sound.subarray(0, sound.length / 2),
    Buffer.from(sound).fill(7, sound.length - 40_960, sound.length - 20_480),
    // The format version, which a file has lost with its log.
    Buffer.from(sound).fill(0, 60, 64),
  ]) {
    writeFileSync(database(host), bytes);
    await assert.rejects(host.serve(), /solweb.db is damaged: .*put a backup there/);
    assert.match((await host.cli("doctor")).stdout, /BROKEN +database .*is damaged/);
    assert.match((await host.cli("backup", join(host.userHome, "copy.db"))).stderr, /is damaged/);
    assert.ok(readFileSync(database(host)).equals(bytes));
  }
});

test("a restore says what it dropped, and can itself be undone", async (t) => {
  const host = await ownHost(t).serve();
  await addTasks(host, { id: "old" });
  const { id } = await host.api("swarm_checkpoint_create");
  await addTasks(host, { id: "new" });
  const { dropped, dropped_task_ids, saved_as } = await host.api("swarm_checkpoint_restore", { checkpoint_id: id });
  assert.deepEqual([dropped, dropped_task_ids], [1, ["new"]]);
  await host.api("swarm_checkpoint_restore", { checkpoint_id: saved_as });
  assert.equal((await host.api("swarm_task_count")).total, 2);
});
