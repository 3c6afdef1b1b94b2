// What six tabs gain, and what a lane costs. Each figure stands beside a baseline from the same run.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { Host } from "./rig/host.js";
import { final } from "./rig/replies.js";
import { Rig } from "./rig/rig.js";
import { addTasks, calls, cast, Project, swarm, write } from "./rig/swarm.js";

const [TASKS, REPLY_MS, FILES] = [18, 4000, 20_000];

async function timed(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

async function tasksOn(tabs) {
  const rig = new Rig();
  try {
    const { host, replica } = await rig.start({ config: { parallel: tabs } });
    await host.ask("Warm up.");
    const project = new Project(host);
    await addTasks(host, ...Array.from({ length: TASKS }, (_, n) => ({ id: `t${n}` })));
    const slowly = (reply) => ({ pieces: [() => sleep(REPLY_MS), reply] });
    cast(replica, (actor) => [calls(write(`${actor}.txt`, actor)), final("Done.")].map(slowly));
    const seconds = await timed(async () =>
      assert.equal((await swarm(host, project, "run", "--max-workers", `${tabs}`).ended).code, 0),
    );
    return [seconds, replica.prompts.length];
  } finally {
    await rig.close();
  }
}

const row = (name, seconds, ratio) => console.log(`| ${name} | ${seconds.toFixed(2)} s | ${ratio} |`);

async function lanes() {
  const host = await new Host().serve();
  try {
    const file = (_, n) => [`src/${n % 40}/${n % 500}/${n}.js`, `export const value${n} = ${n};\n`.repeat(60)];
    const { path } = new Project(host, Object.fromEntries(Array.from({ length: FILES }, file)));
    execFileSync("sync");
    // A file that has only just been written is read again at each scan.
    await sleep(2500);
    const copy = await timed(() => execFileSync("cp", ["-r", path, `${path} copy`]));
    row("`cp -r` of 20,000 files (baseline)", copy, "1.00");
    for (const name of ["The first lane on them", "The second lane"]) {
      const seconds = await timed(async () => assert.ok((await host.api("swarm_lane_start", { workspace: path })).id));
      row(name, seconds, (seconds / copy).toFixed(2));
    }
  } finally {
    await host.close();
  }
}

console.log("\n| Swarm | Time | Ratio |\n|---|---|---|");
await lanes();
const [[alone, spentAlone], [together, spent]] = [await tasksOn(1), await tasksOn(6)];
row(`${TASKS} tasks on one tab, in ${spentAlone} messages (baseline)`, alone, "1.00");
row(`${TASKS} tasks on six tabs, in ${spent} messages`, together, `${(alone / together).toFixed(2)} times faster`);
