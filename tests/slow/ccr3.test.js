// The real Claude Code through the real ccr 3, as `solweb connect ccr` and `sw --via ccr` set it up.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ccr3Terminal } from "../rig/ccr3.js";
import { statusOf } from "../rig/sw.js";
import { call, conversationsOf, final, ownScriptedRig } from "../rig/testing.js";

const CAP = { status: 429, detail: { code: "model_cap_exceeded", clears_in: 7200 } };
const LOOP = [call("Bash", { command: "echo hi > hello.txt" }), final("Created.")];
/** The host begins a stream with its first heartbeat, which comes after five seconds. */
const streamBegun = () => sleep(5500);

/** Gives the user settings of their own, and returns the check that nothing has changed them. */
function ownSettings({ env }) {
  mkdirSync(join(env.HOME, ".claude"));
  writeFileSync(join(env.HOME, ".claude/settings.json"), '{"model":"haiku"}');
  const read = () => [
    ...[".claude/settings.json", ".codex/config.toml"].map((file) => readFileSync(join(env.HOME, file), "utf8")),
    existsSync(join(env.HOME, ".config/Claude-3p")),
  ];
  const before = read();
  return () => assert.deepEqual(read(), before);
}

function assertLoop({ result }, { project }, replica, effort) {
  assert.equal(result, "Created.");
  assert.equal(readFileSync(join(project, "hello.txt"), "utf8"), "hi\n");
  assert.deepEqual([replica.prompts.map((it) => it.effort), conversationsOf(replica)], [[effort, effort], 1]);
  assert.ok(replica.prompts[0].text.includes(project), "the model is told the working directory");
  assert.ok(replica.prompts[1].text.length < 1000, replica.prompts[1].text);
}

test("a new ccr 3", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  const ccr = await ccr3Terminal(host);
  const assertUntouched = ownSettings(ccr);
  assert.match((await ccr.run("solweb", "connect", "ccr")).stdout, /`ccr solweb`/);
  await ccr.startService();

  await t.test("runs a tool loop, and leaves the user's settings alone", async () => {
    replica.reset({}, LOOP);
    const run = await ccr.say("create hello.txt");
    assertLoop(run, ccr, replica, "medium");
    assert.ok(run.usage.input_tokens > 5000, "usage reaches Claude Code");
    assert.equal(Object.values(run.modelUsage)[0].contextWindow, 90_000);
    assert.match((await ccr.run("solweb", "connect", "ccr")).stdout, /config\.sqlite is set up already/);
    const settings = JSON.parse(readFileSync(join(ccr.folder, "profiles/solweb/claude/settings.json"), "utf8"));
    assert.equal(settings.permissions.disableAutoMode, "disable");
    assertUntouched();
  });

  await t.test("compacts when the window is full", async () => {
    let steps = 0;
    replica.reset({}, ({ text }) => {
      if (text.includes("MY-SUMMARY")) return final("Finished.");
      if (steps > 0 && text.includes("<summary>")) return "<summary>MY-SUMMARY</summary>";
      return call("Bash", { command: `seq ${++steps + 10}0000 ${steps + 10}2999` });
    });
    assert.equal((await ccr.say("count for ever", "--model", "solweb/sol-web-instant")).result, "Finished.");
  });

  await t.test("does not take a failure in mid-stream for an answer", async () => {
    const waits = [streamBegun];
    replica.reset({}, () => ({ pieces: ["Half an ans", ...waits.splice(0)], ending: "error" }));
    ccr.env.CLAUDE_CODE_MAX_RETRIES = "0";
    const { code, is_error, result } = await ccr.say("fail");
    delete ccr.env.CLAUDE_CODE_MAX_RETRIES;
    assert.deepEqual([code, is_error], [1, true], result);
  });

  await t.test("stops at a usage cap that comes when the stream has begun", async () => {
    replica.reset({}, () => streamBegun().then(() => CAP));
    const { code, api_error_status, retries } = await ccr.say("go on", "--model", "solweb/sol-web-pro");
    // The one retry follows the aborted stream, and gets the status.
    assert.deepEqual([code, api_error_status, retries], [1, 402, 1]);
    assert.deepEqual(
      replica.prompts.map((it) => it.effort),
      ["pro"],
    );
  });
});

test("connect edits the database of a ccr 3 that is running or stopped, and undoes that", async (t) => {
  const { host, replica } = await ownScriptedRig(t, { config: { model: "high" } });
  const ccr = await ccr3Terminal(host);
  const assertUntouched = ownSettings(ccr);
  const connect = async (...more) => {
    const { code, stdout, stderr } = await ccr.run("solweb", "connect", "ccr", ...more);
    assert.ok(code === 0 && !stdout.includes(host.token), stdout + stderr);
    return stdout;
  };
  const backup = (number) => join(ccr.folder, `config.sqlite.json.solweb-backup-${number}`);
  // This first run stores ccr's default profiles, which would take over Claude Code and Codex.
  await ccr.startService();

  assert.match(await connect("--dry-run"), /config\.sqlite\n[^]*"api_key": "<token>"/);
  assert.ok(!existsSync(backup(1)));
  assert.match(await connect("--keep-default"), /The running ccr has loaded the change/);
  replica.reset({}, LOOP);
  assertLoop(await ccr.say("create hello.txt"), ccr, replica, "high");
  assertUntouched();

  await ccr.stopService();
  assert.doesNotMatch(await connect("--undo", "--dry-run"), /Written/);
  assert.match(await connect("--undo"), /Written/);
  assert.match(await connect("--undo"), /nothing of solweb's/);
  // The next backup shows what the undo has left.
  await connect();
  const [first, undone] = [1, 3].map((number) => JSON.parse(readFileSync(backup(number), "utf8")));
  assert.deepEqual([undone.Providers, undone.profile.profiles], [first.Providers, first.profile.profiles]);
  assert.match((await ccr.run("solweb", "setup", "--undo")).stdout, /config\.sqlite\n[^]*Written/);
});

test("sw runs a private ccr 3, even one behind a wrapper script", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  const ccr = await ccr3Terminal(host);
  const assertUntouched = ownSettings(ccr);
  const wrapper = `#!/bin/sh\nexec '${realpathSync(ccr.path("ccr"))}' "$@"\n`;
  rmSync(ccr.path("ccr"));
  writeFileSync(ccr.path("ccr"), wrapper, { mode: 0o755 });
  replica.reset({}, LOOP);
  const task = ["--workspace", ccr.project, "--task-slug", "hello", "--trust", "--model", "high"];
  assertLoop(statusOf(await ccr.run("sw", ...task, "--via", "ccr", "create hello.txt")), ccr, replica, "high");
  assertUntouched();
  assert.deepEqual(readdirSync(ccr.folder), ["config.json"]);
});
