// An extension that is older than the host.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freePort, until } from "../rig/processes.js";
import { chat, gate, halted, ownRig, WHOLE } from "../rig/testing.js";

const buildOf = async (host) => (await host.api("status")).extension;

/** Leaves the browser closed, and the extension's folder as an earlier release would have it. */
async function olderExtension(t) {
  const rig = await ownRig(t, { config: { transport: "websocket", port: await freePort() } });
  const { host } = rig;
  const [build, manifest, popup] = [
    await buildOf(host),
    ...["manifest.json", "popup.js"].map((it) => host.read(`extension/${it}`)),
  ];
  const age = async () => {
    await rig.closeBrowser();
    // As for every user who has loaded it unpacked.
    writeFileSync(join(rig.profile, "Default/Preferences"), '{"extensions": {"ui": {"developer_mode": true}}}');
    host.write(
      "extension/manifest.json",
      JSON.stringify({ ...JSON.parse(manifest), version: "0.0.1", version_name: "0.0.1+old" }),
    );
    host.write("extension/popup.js", "// Old.");
  };
  const isRenewed = async () => (await buildOf(host)) === build && host.read("extension/popup.js") === popup;
  return { rig, host, age, renewed: () => until("the new extension", isRenewed, 90_000) };
}

test("an idle host refreshes it, and it reloads itself", async (t) => {
  const { rig, host, age, renewed } = await olderExtension(t);
  await age();
  rig.startBrowser();
  await renewed();
  assert.equal((await host.ask("Hi")).message.content, "OK");
});

test("a turn under way ends first, and its chat goes on afterwards in one tab", async (t) => {
  const { rig, host, age, renewed } = await olderExtension(t);
  const [held, say] = [gate(), chat(host)];
  rig.replica.reset({}, [halted(held), "Again."]);
  const said = say("One");
  await host.sentTurn();
  await age();
  rig.startBrowser();
  await until("the old extension", async () => (await buildOf(host)) === "0.0.1+old");
  await until("the chat's page", () => rig.replica.loads.length > 1);
  assert.equal(host.read("extension/popup.js"), "// Old.");
  held.open();
  assert.equal(await said, WHOLE);
  await renewed();
  assert.equal(await say("Two"), "Again.");
  assert.deepEqual([rig.replica.prompts.map(({ turn }) => turn), (await rig.browser.chatTabs()).length], [[0, 1], 1]);
});
