// What six tabs gain, and what a lane costs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { Host } from "../rig/host.js";
import { final } from "../rig/replies.js";
import { addTasks, calls, cast, Project, swarm, write } from "../rig/swarm.js";
import { row, timed, withRig } from "./measuring.js";

const [TASKS, REPLY_MS, FILES] = [18, 4000, 20_000];

/** Tasks a minute. */
const rateOn = (tabs) =>
  withRig({ parallel: tabs }, async ({ host, replica }) => {
    const project = new Project(host);
    await addTasks(host, ...Array.from({ length: TASKS }, (_, n) => ({ id: `t${n}` })));
    const slowly = (reply) => ({ pieces: [() => sleep(REPLY_MS), reply] });
    cast(replica, (actor) => [calls(write(`${actor}.txt`, actor)), final("Done.")].map(slowly));
    const time = await timed(async () =>
      assert.equal((await swarm(host, project, "run", "--max-workers", `${tabs}`).ended).code, 0),
    );
    assert.equal(replica.prompts.length, 2 * TASKS);
    return (TASKS * 60_000) / time;
  });

const host = await new Host().serve();
try {
  const file = (_, n) => [`src/${n % 40}/${n % 500}/${n}.js`, `export const value${n} = ${n};\n`.repeat(60)];
  const { path } = new Project(host, Object.fromEntries(Array.from({ length: FILES }, file)));
  execFileSync("sync");
  // A file that has only just been written is read again at each scan.
  await sleep(2500);
  const copy = await timed(() => execFileSync("cp", ["-r", path, `${path} copy`]));
  const lane = async () => assert.ok((await host.api("swarm_lane_start", { workspace: path })).id);
  await lane();
  row("A second lane on 20,000 files", await timed(lane), "ms", "`cp -r`", copy);
} finally {
  await host.close();
}
row("A swarm of six tabs", await rateOn(6), "tasks/min", "One tab", await rateOn(1));
