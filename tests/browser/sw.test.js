// `sw` where the browser matters: tabs for sub-agents, and a site or a browser that cannot be reached.
import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { user } from "../rig/sw.js";
import { conversationsOf, fenced, final, gate, ownRig } from "../rig/testing.js";

test("twin sub-agents get a tab each", async (t) => {
  const { host, replica } = await ownRig(t);
  const twin = { tool: "Agent", arguments: { description: "look", prompt: "THE-SUBTASK" } };
  const [bothAsked, subagents] = [gate(), new Set()];
  replica.reset({}, ({ text, turn, conversation }) => {
    if (turn > 0) return final("Done.");
    if (!text.includes("THE-SUBTASK")) return fenced([twin, twin]);
    if (subagents.add(conversation).size === 2) bothAsked.open();
    return { pieces: [bothAsked.piece, final("Looked.")] };
  });
  assert.equal((await user(host).sw("--trust", "--timeout", "60", "delegate")).exit_code, 0);
  assert.deepEqual([subagents.size, conversationsOf(replica)], [2, 3]);
});

test("whatever is unreachable is 3, and nothing is dispatched", async (t) => {
  const rig = await ownRig(t, { config: { transport: "websocket" } });
  const { host, replica } = rig;
  const { path, sw } = user(host);
  const refused = async (named, ...args) => {
    const { exit_code, error, log } = await sw(...args, "go");
    assert.ok(exit_code === 3 && error.includes(named) && !log, error);
  };
  rmSync(path("ccr"));
  writeFileSync(path("ccr"), "#!/bin/sh\nexit 1", { mode: 0o755 });
  await refused("ccr did not start", "--via", "ccr");
  replica.reset({ screen: "login" });
  await refused("signed out");
  await rig.closeBrowser();
  await refused("No browser is connected");
  await host.cli("stop");
  host.configure({ port: replica.port });
  await refused("could not listen");
  assert.deepEqual(replica.prompts, []);
});
