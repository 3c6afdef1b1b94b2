// The host and its command line, with no browser.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertFails, ownHost, user } from "./rig/testing.js";

test("with no browser it is not ok, and a request is a 503", async (t) => {
  const host = await ownHost(t).serve();
  assert.deepEqual(await host.health(), { ok: false, conversations: 0, queue: 0, turn_p50_s: null });
  assertFails(await host.ask("hi"), 503, "no_browser");
});

test("bad requests are refused by name", async (t) => {
  const host = await ownHost(t).serve();
  const models = (await (await host.fetch("/v1/models")).json()).data.map(({ id }) => id);
  assert.deepEqual(
    models,
    ["instant", "medium", "high", "xhigh", "pro", "auto"].map((effort) => `sol-web-${effort}`),
  );
  assertFails(await host.ask("hi", { model: "gpt-4" }), 400, "model_not_found", models.join(", "));
  assertFails(await host.complete({}, { body: "{" }), 400, "invalid_request");
  assertFails(await host.complete({}, { body: `{"tool_choice":${"[".repeat(100_000)}` }), 400, "invalid_request");
  assertFails(await host.complete({ messages: [] }), 400, "invalid_request", "no text");
  assertFails(
    await host.complete({ messages: [user("a"), { role: "robot" }] }),
    400,
    "invalid_request",
    "messages[1].role",
  );
  assertFails(await host.ask("hi", { tool_choice: "required" }), 400, "invalid_request", "tool_choice");
  assertFails(await host.ask("hi", { n: 2 }), 400, "unsupported", "`n`");
  assertFails(await host.ask("x".repeat(32 << 20)), 413, "request_too_large", "32 MiB");
});

test("a second host on the folder is refused, and the first stops cleanly", async (t) => {
  const host = await ownHost(t).serve();
  const second = await host.cli("serve");
  assert.equal(second.code, 1);
  assert.ok(second.stderr.includes(`already running at ${host.url}`), second.stderr);
  assert.equal((await host.fetch("/shutdown", { method: "POST" })).status, 200);
  assert.equal((await host.process.ended).code, 0);
});

test("an unknown key in config.toml is named", async (t) => {
  const { code, stderr } = await ownHost(t, { paralel: 2 }).cli("serve");
  assert.equal(code, 1);
  assert.match(stderr, /config\.toml[^]*unknown field `paralel`/);
});

test("setup registers with each browser that it finds, and --undo removes that", async (t) => {
  const host = ownHost(t);
  const browsers = ["google-chrome", "microsoft-edge", "chromium", "BraveSoftware/Brave-Browser"];
  const manifests = browsers.map((name) =>
    join(host.userHome, ".config", name, "NativeMessagingHosts/dev.solweb.host.json"),
  );
  for (const manifest of manifests) mkdirSync(join(manifest, "../.."), { recursive: true });
  await host.cli("setup");
  const pairing = host.read("extension/pairing.json");
  assert.equal((await host.cli("setup")).code, 0);
  assert.equal(host.read("extension/pairing.json"), pairing);
  for (const manifest of manifests) assert.ok(existsSync(JSON.parse(readFileSync(manifest)).path));

  assert.equal((await host.cli("setup", "--undo")).code, 0);
  assert.deepEqual([...manifests, join(host.home, "extension")].filter(existsSync), []);
});

test("setup --profile touches nothing else, and the extension asks for little", async (t) => {
  const host = ownHost(t);
  mkdirSync(join(host.userHome, ".config/chromium"), { recursive: true });
  await host.cli("setup", "--profile", join(host.folder, "profile"));
  assert.deepEqual(readdirSync(join(host.userHome, ".config"), { recursive: true }), ["chromium"]);
  assert.deepEqual(readdirSync(join(host.folder, "profile/NativeMessagingHosts")), ["dev.solweb.host.json"]);
  const manifest = JSON.parse(host.read("extension/manifest.json"));
  assert.deepEqual(manifest.host_permissions, ["https://chatgpt.com/*", "http://127.0.0.1/*"]);
  assert.equal(`solweb ${manifest.version.replace(/\.\d+$/, "")}\n`, (await host.cli("--version")).stdout);
});
