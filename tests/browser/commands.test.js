// `ask-gpt`, the browser modes, and the binary's other names.
import assert from "node:assert/strict";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { startReplica } from "../../fixtures/replica/server.js";
import { findChromium, isolationFlags } from "../rig/browser.js";
import { terminal } from "../rig/clients.js";
import { BINARY } from "../rig/host.js";
import { freePort, run, start, until } from "../rig/processes.js";
import { chat, conversationsOf, gate, ownHost, ownRig } from "../rig/testing.js";

test("ask-gpt starts the host, streams, takes a pipe and a file, goes on, and saves a picture", async (t) => {
  const { host, replica } = await ownRig(t, { config: { transport: "websocket", port: await freePort() } });
  const user = terminal(host);
  await host.cli("stop");
  const held = gate();
  replica.reset({}, [
    { pieces: ["Scattering.\n\nOf", held.piece, " light."] },
    "Reviewed.",
    "Plus.",
    { pictures: ["red"] },
    { status: 429, detail: { code: "model_cap_exceeded" } },
  ]);
  const first = user.start("ask-gpt", "why", "is", "the", "sky", "blue");
  await until("the first words", () => first.output.stdout.includes("Scattering."));
  held.open();
  assert.deepEqual([(await first.ended).code, first.output.stdout], [0, "Scattering.\n\nOf light.\n"]);

  writeFileSync(join(user.project, "notes.pdf"), "%PDF my notes");
  assert.equal((await user.shell("echo a diff | ask-gpt -m high --file notes.pdf review this")).stdout, "Reviewed.\n");
  assert.equal((await user.shell("ask-gpt what does wc -c do")).code, 2);
  assert.equal((await user.shell("echo more | ask-gpt --continue")).stdout, "Plus.\n");
  const [sky, review, more] = replica.prompts;
  assert.deepEqual(
    [sky.text, more.text, more.turn, more.effort, more.files],
    ["why is the sky blue", "more", 1, "high", []],
  );
  assert.match(review.text, /^review this\n\na diff\n\nSave nothing.*\n\n\[Attached file: notes.*\]$/);
  assert.equal(String(review.files[0].bytes), "%PDF my notes");

  writeFileSync(join(user.project, "image-1.png"), "mine");
  assert.match((await user.run("ask-gpt", "draw me a cat")).stderr, /Saved \.\/image-2\.png/);
  assert.deepEqual(
    ["1", "2"].map((number) => readFileSync(join(user.project, `image-${number}.png`), "latin1").slice(1, 4)),
    ["ine", "PNG"],
  );
  assert.equal(conversationsOf(replica), 3);

  const codes = [];
  for (const args of [["hi"], [], ["--file", "none.txt", "hi"]]) codes.push((await user.run("ask-gpt", ...args)).code);
  assert.deepEqual(codes, [75, 2, 2]);
});

async function hostWithOwnBrowser(t) {
  const replica = await startReplica();
  t.after(() => replica.close());
  const host = ownHost(t, { browser: findChromium(), browser_args: isolationFlags(replica.port) });
  Object.assign(host.env, { PATH: "/usr/bin:/bin", TMPDIR: host.folder });
  const browserPid = () => parseInt(readlinkSync(join(host.home, "browser/SingletonLock")).split("-").at(-1));
  return { host, replica, browserPid };
}

test("the virtual mode runs a browser, starts it again when it dies, and ends it", async (t) => {
  const { host, browserPid } = await hostWithOwnBrowser(t);
  await host.serve("--mode", "virtual");
  await host.connected();
  assert.equal(await chat(host)("hi"), "OK");
  host.env.DISPLAY = ":none";
  assert.match((await host.cli("login")).stderr, /profile is in use/);

  const first = browserPid();
  process.kill(first, "SIGKILL");
  const second = await until("another browser", () => browserPid() !== first && browserPid());
  await host.connected();
  await host.cli("stop");
  assert.throws(() => assert.doesNotMatch(readFileSync(`/proc/${second}/stat`, "utf8"), /\) Z/));
});

test("login opens the site in the profile that the window mode then uses", async (t) => {
  const { host, replica, browserPid } = await hostWithOwnBrowser(t);
  assert.match((await host.cli("serve", "--mode", "window")).stderr, /no display/);
  const display = start("Xvfb", ["-displayfd", "1", "-nolisten", "tcp"]);
  t.after(() => display.kill("SIGTERM"));
  host.env.DISPLAY = `:${await until("the display", () => display.output.stdout.trim())}`;

  const login = host.cli("login");
  await until("the site", () => replica.loads.length > 0);
  await host.connected();
  process.kill(browserPid(), "SIGTERM");
  assert.equal((await login).code, 0);

  await host.serve("--mode", "window");
  await host.connected();
  assert.equal(await chat(host)("hi"), "OK");
});

test("setup gives the binary its other names, and replaces nothing that is not ours", async (t) => {
  const host = ownHost(t);
  const bin = join(host.folder, "bin");
  mkdirSync(bin);
  copyFileSync(BINARY, join(bin, "solweb"));
  writeFileSync(join(bin, "sw"), "mine");
  const cli = (name, ...args) => run(join(bin, name), args, { env: host.env });
  await cli("solweb", "setup", "--profile", join(host.folder, "profile"));
  assert.ok(!existsSync(join(bin, "ask-gpt")));

  await cli("solweb", "setup");
  const again = await cli("solweb", "setup");
  assert.ok(again.code === 0 && /sw is not solweb's/.test(again.stdout) && !/ask-gpt/.test(again.stdout), again.stdout);
  assert.match((await cli("ask-gpt", "--help")).stdout, /^Ask one question/);
  assert.match((await cli("solwebd", "--help")).stdout, /^Run the host/);
  assert.match((await cli("solweb", "setup", "--undo")).stdout, /^Removed \S.*solwebd\nRemoved \S.*ask-gpt$/m);
  assert.deepEqual([readdirSync(bin).sort(), readFileSync(join(bin, "sw"), "utf8")], [["solweb", "sw"], "mine"]);
});

test("setup and doctor say how to use a snap browser, and the window mode does not pick one", async (t) => {
  const host = ownHost(t);
  mkdirSync(join(host.userHome, "snap/chromium/common"), { recursive: true });
  for (const command of ["setup", "doctor"]) {
    const advice = /The Chromium snap cannot start the host[^]*snap\/chromium\/common\/solweb-extension/;
    assert.match((await host.cli(command)).stdout, advice);
  }
  writeFileSync(join(host.folder, "chromium"), '#!/bin/sh\nexec /snap/bin/chromium "$@"\n', { mode: 0o755 });
  const env = { HOME: host.userHome, PATH: host.folder, DISPLAY: ":none" };
  const { stderr } = await run(BINARY, ["serve", "--mode", "window"], { env });
  assert.match(stderr, /chromium is a snap or a Flatpak, which cannot open .*\.local\/share\/solweb/);
});
