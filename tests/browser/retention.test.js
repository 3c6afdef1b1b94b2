// What the host keeps of old conversations, and of their pictures.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "../rig/processes.js";
import { chat, gate, halted, ownRig } from "../rig/testing.js";

test("old conversations go whole, and an unresolved one stays", async (t) => {
  const { host, replica } = await ownRig(t);
  const held = gate();
  replica.reset({}, [{ text: "A-SECRET-REPLY", pictures: ["red"] }, halted(held), "Replayed."]);
  const say = chat(host);
  const [, picture] = (await say("A-SECRET-PROMPT")).match(/<(.*)>/);
  const unresolved = host.ask("Still under way");
  await host.sentTurn();
  host.configure({ keep_days: 0 });
  await host.restart();
  await unresolved;
  await until("the pruning", async () => (await host.api("list_turns")).turns.length === 1);
  assert.deepEqual([(await host.lastTurn()).id, existsSync(picture)], [2, false]);
  assert.doesNotMatch(readFileSync(join(host.home, "logs/solweb.log"), "utf8"), /SECRET/);
  assert.equal(await say("More"), "Replayed.");
  assert.match(replica.prompts[2].text, /A-SECRET-PROMPT[^]*More/);
});
