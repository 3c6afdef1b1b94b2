// `solweb doctor` names the link that is broken.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { chat, ownRig } from "../rig/testing.js";

const QUICK = { files: { "page.toml": "site.load_limit_ms = 3000" } };

async function broken(host, ...flags) {
  const { code, stdout } = await host.cli("doctor", "--json", ...flags);
  const found = JSON.parse(stdout).checks.filter(({ verdict }) => verdict === "broken");
  assert.equal(code, found.length ? 1 : 0);
  return found.map(({ name, detail }) => `${name}: ${detail}`).join("\n");
}

test("each missing piece of the installation is named, and a round trip ends it", async (t) => {
  const { host, replica } = await ownRig(t, { config: { transport: "native" } });
  const browsers = { Chrome: "google-chrome", Edge: "microsoft-edge", Chromium: "chromium" };
  const manifest = (name) =>
    join(host.userHome, ".config", browsers[name], "NativeMessagingHosts/dev.solweb.host.json");
  for (const name in browsers) mkdirSync(join(manifest(name), "../.."), { recursive: true });
  const rewrite = (path, from, to) => writeFileSync(path, readFileSync(path, "utf8").replace(from, to));
  const inHome = (name) => join(host.home, name);

  for (const [harm, named] of [
    ...Object.keys(browsers).map((name) => [
      () => rmSync(manifest(name)),
      `^manifest: ${name}: .*Zoë O'Neil.* is missing. Run \`solweb setup\`.$`,
    ]),
    [() => rewrite(manifest("Edge"), "iklmph", "aaaaaa"), "^manifest: Edge: .* has the wrong `allowed_origins`"],
    [() => rmSync(inHome("solweb-relay")), "^relay: .* is missing"],
    [() => rmSync(inHome("extension/popup.js")), "^setup: .*popup.js is missing"],
    [() => rewrite(inHome("extension/popup.js"), "pause", "wait"), "^setup: .*popup.js is of another version"],
    [() => rmSync(inHome("extension/pairing.json")), "^setup: .* is not paired"],
  ]) {
    await host.cli("setup");
    harm();
    assert.match(await broken(host), new RegExp(named));
  }
  await host.cli("setup");
  // With the WebSocket to fall back on, a browser that has no registration breaks nothing.
  const native = host.read("config.toml");
  host.write("config.toml", native.replace('"native"', '"auto"'));
  rmSync(manifest("Edge"));
  const lenient = await host.cli("doctor");
  assert.match(lenient.stdout, /^warning +manifest +Edge: .* is missing. That browser cannot start the host. Run/m);
  assert.equal(lenient.code, 0);
  host.write("config.toml", native);
  await host.cli("setup");
  assert.deepEqual([await broken(host), replica.prompts], ["", []]);

  replica.reset({}, ({ text }) => text.slice(text.indexOf("A **bold**")));
  const { code, stdout } = await host.cli("doctor", "--live");
  assert.match(
    stdout,
    /^ok +round trip .*gpt-6\nok +prompt .*arrived exactly.\nok +readers +The stream and the page give the same reply/m,
  );
  assert.match(stdout, /^ok +typing +A hidden tab loaded, and took 159\d{3} characters exactly/m);
  assert.deepEqual([code, replica.prompts.length], [0, 1]);
  // The long prompt is no draft of the owner's.
  replica.reset();
  assert.equal(await chat(host)("hi"), "OK");
});

test("a bad setting, a stopped host, a missing browser and an old extension are named", async (t) => {
  const rig = await ownRig(t, { config: { transport: "websocket" } });
  const { host } = rig;
  await rig.closeBrowser();
  await host.cli("stop");
  host.configure({ paralel: 1 });
  await host.cli("serve");
  assert.match(await broken(host), /^settings: [^]*paralel[^]*\nhost: It is not running. Its last start failed/);

  host.configure({ transport: "websocket" });
  await host.serve();
  assert.match(await broken(host), /^extension: No browser is connected[^\n]*$/);

  host.write("extension/manifest.json", host.read("extension/manifest.json").replace(/"[\d.]+\+\w+"/, '"99.0.0+new"'));
  rig.startBrowser();
  await host.connected();
  await host.cli("setup", "--profile", rig.profile);
  assert.match(await broken(host), /^extension: The browser runs version 99.*reload the extension[^\n]*$/);
});

test("a selector that the site has broken is named, and --mend writes one that fits", async (t) => {
  const { host, replica } = await ownRig(t);
  await host.ask("Make a chat to look at.");
  const own = "# Slow line\nsite.load_limit_ms = 9000\n";
  host.write("page.toml", own);
  for (const [generation, from, named] of [
    ["shell", "data-codex-intelligence-trigger", "picker.trigger"],
    ["classic", "send-button", "generations.classic.send"],
    ["dil", "data-user-message-bubble", "generations.shell.prompt_text"],
  ]) {
    replica.reset({ generation, renames: { [from]: "data-new" } });
    assert.match(
      (await host.cli("doctor")).stdout,
      new RegExp(`^warning +fallback .*\\n +${named}\\n.*doctor --mend`, "m"),
    );
  }
  assert.equal(host.read("page.toml"), own);
  assert.match((await host.cli("doctor", "--mend")).stdout, /^ok +mend .*\n.*\n +prompt_text = /m);
  assert.ok(host.read("page.toml").startsWith(own));
  assert.match((await host.cli("doctor", "--mend")).stdout, /^ok +selectors[^]*^ok +mend +Nothing was found/m);
  assert.deepEqual(replica.prompts, []);

  replica.reset({ screen: "login" });
  assert.match(await broken(host), /^sign-in: The browser is signed out[^\n]*$/);
});

test("--live tells when a reader fails or the two differ", async (t) => {
  const { host, replica } = await ownRig(t, QUICK);
  replica.reset({ stream: "opaque" });
  assert.match(await broken(host, "--live"), /^readers: The stream was not understood/);
  replica.reset({ renames: { "data-d-default-strong": "data-new" } }, ["A **bold** word."]);
  assert.match(await broken(host, "--live"), /^readers: They differ/);
  replica.reset({ linksOnSend: true });
  assert.match(await broken(host, "--live"), /^round trip: The page altered the prompt. In line \d.* another way/);
});

test("--report has the page's structure and none of the conversation", async (t) => {
  const { host, replica } = await ownRig(t);
  replica.reset({}, ["# SECRET\n\n[SECRET](https://example.com/SECRET)\n\n```SECRET\nSECRET\n```"]);
  await chat(host)("A SECRET question");
  const path = join(host.folder, "report.txt");
  assert.equal(await broken(host, "--report", path), "");
  const report = readFileSync(path, "utf8");
  assert.match(
    report,
    /generations\.shell\.answer: Found[^]*div data-turn-key\n[^]*data-chatgpt-copy-code[^]*form data-chatgpt-composer/,
  );
  for (const hidden of ["SECRET", "Zoë", replica.prompts[0].conversation]) assert.ok(!report.includes(hidden), hidden);
});
