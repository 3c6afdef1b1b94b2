// A short chaos run. `scripts/chaos` is the long one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { askInChaos } from "./chaos/run.js";

test("random kills cause no duplicate, no wrong answer and no failure but an unknown turn", async () => {
  const { tallies, kills } = await askInChaos(50, 1);
  const { done, duplicates, wrong, failed } = tallies.endpoint;
  assert.deepEqual({ duplicates, wrong, failed }, { duplicates: [], wrong: [], failed: [] });
  assert.equal(Object.keys(kills).length, 4);
  // One kill of the browser can leave four new chats unknown, so 98% needs the long run.
  assert.ok(done >= 40, `${done} were answered`);
});
