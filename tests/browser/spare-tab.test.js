// The spare tab loads a new chat ahead of time.
import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../rig/processes.js";
import { assertFails, chat, ownRig } from "../rig/testing.js";

/** Overfills a pool of one tab, and waits until the spare has checked its picker. */
async function withSpare(t) {
  const rig = await ownRig(t, { config: { max_tabs: 1, parallel: 1 } });
  const { host, replica } = rig;
  replica.reset({ effort: "medium" }, () => "OK");
  for (const text of ["One.", "Two."]) await chat(host)(text);
  await until("the spare's menu", () => replica.seen.menu.length === 3);
  return rig;
}

test("a new chat takes the page that the spare has loaded, at its own effort", async (t) => {
  const { host, replica, browser } = await withSpare(t);
  const spare = (await browser.chatTabs()).find(({ url }) => url === "https://chatgpt.com/");
  assert.equal(await chat(host)("Three.", { model: "sol-web-high" }), "OK");
  const { conversation, effort, turn, surface } = replica.prompts[2];
  assert.deepEqual([effort, turn, surface], ["high", 0, "chat"]);
  await until("the next spare", () => replica.seen.menu.length > 4 && replica.loads.length === 4);
  assert.ok((await browser.chatTabs()).find(({ id }) => id === spare.id).url.endsWith(conversation));
  assert.equal(replica.loads.length, 4);
});

test("a draft that the owner has begun since the spare loaded survives", async (t) => {
  const { host, replica, browser } = await withSpare(t);
  // The spare's page restores a sent prompt as a draft, and stores it again a moment later.
  const drafts = replica.seen.draft;
  await until("the spare's draft", () => drafts.slice(0, -1).some((text) => text.endsWith("Two.")));
  replica.reset({ draft: "Dear Sam," });
  const popup = await browser.openPage("popup.html");
  await popup.evaluate(`chrome.tabs.create({ url: "https://chatgpt.com/", active: false })`);
  await until("the owner's draft", () => replica.seen.draft.length > 1);
  assertFails(await host.ask("Three."), 409, "foreign_draft");
  assert.deepEqual([replica.prompts, new Set(replica.seen.draft)], [[], new Set(["Dear Sam,"])]);
});
