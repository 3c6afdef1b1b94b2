// The scripted extension itself: a script that it cannot play must fail its test.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ScriptedRig } from "./rig/scripted/rig.js";
import { ScriptedSite } from "./rig/scripted/site.js";
import { assertFails, gate, halted, ownScriptedRig, WHOLE } from "./rig/testing.js";

test("a site option, a listed reply or a record that it does not model is refused by name", () => {
  const site = new ScriptedSite();
  assert.throws(() => site.reset({ plan: "free" }), /site option `plan`/);
  assert.throws(() => site.reset({}, [{ pictures: ["red"] }]), /reply field `pictures`/);
  assert.throws(() => site.reset({}, [{ ending: "silent" }]), /ending "silent"/);
  assert.throws(() => site.reset({}, [{ status: 413 }]), /status 413/);
  assert.throws(() => site.seen, /does not model `seen`/);
});

test("a computed reply that it does not model fails the turn, and then the rig", async (t) => {
  const printed = t.mock.method(console, "error", () => {});
  const rig = new ScriptedRig();
  t.after(() => assert.rejects(rig.close(), /reply field `rival`/));
  await rig.start();
  rig.replica.reset({}, () => ({ text: "One.", rival: "Another." }));
  assertFails(await rig.host.ask("Hi."), 502, "site_error", "reply field `rival`");
  assert.equal(printed.mock.callCount(), 1);
});

test("a reply under way outlives the host and the extension", async (t) => {
  const rig = await ownScriptedRig(t);
  const [{ host, replica }, held] = [rig, gate()];
  replica.reset({}, [halted(held)]);
  const died = assert.rejects(host.ask("Go."));
  await held.reached;
  await host.sentTurn();
  await host.restart("SIGKILL");
  await died;
  await rig.restartBrowser();
  await host.connected();
  held.open();
  assert.deepEqual([(await host.ask("Go.")).message.content, replica.prompts.length], [WHOLE, 1]);
});
