// A short chaos run. `scripts/chaos` is the long one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runChaos } from "./rig/chaos.js";

test("random kills cause no duplicate, no wrong answer and no failure but an unknown turn", async () => {
  const { answered, kills, duplicates, wrong, failed } = await runChaos({ turns: 50, seed: 1 });
  assert.deepEqual({ duplicates, wrong, failed }, { duplicates: [], wrong: [], failed: [] });
  assert.equal(Object.keys(kills).length, 4);
  // One kill of the browser can leave four new chats unknown, so 98% needs the long run.
  assert.ok(answered >= 40, `${answered} were answered`);
});
