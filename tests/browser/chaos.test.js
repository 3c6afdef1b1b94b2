// A short chaos run. `scripts/chaos` is the long one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { askInChaos } from "../chaos/run.js";

test("random kills cause no duplicate, no wrong answer and no failure but an unknown turn", async () => {
  const { tallies, kills } = await askInChaos(50, 1);
  const { done, duplicates, wrong, failed } = tallies.endpoint;
  assert.deepEqual({ duplicates, wrong, failed }, { duplicates: [], wrong: [], failed: [] });
  assert.equal(Object.keys(kills).length, 4);
  // Only a new chat that loses its tab can be unknown. A slower machine has more kills, so 98% needs the long run.
  assert.ok(50 - done <= 4 * kills.browser + kills.tab, `${done} were answered through ${JSON.stringify(kills)}`);
});
