// From a goal to a project whose tests pass, though the host dies.
import { test } from "node:test";
import { reachGoal } from "./rig/goal.js";
import { freePort } from "./rig/processes.js";
import { ownScriptedRig } from "./rig/testing.js";

test("a goal is planned, fanned out, repaired and reviewed, with the host killed halfway", async (t) => {
  const rig = await ownScriptedRig(t, { config: { transport: "websocket", port: await freePort() } });
  await reachGoal(rig, ({ host }) => host.restart("SIGKILL"));
});
