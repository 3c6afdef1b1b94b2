// The link between the extension and the host, over both transports.
import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import WebSocket, { WebSocketServer } from "ws";
import { linkAsExtension, ORIGIN, PROTOCOL } from "../rig/link.js";
import { freePort, until } from "../rig/processes.js";
import { assertFails, chat, firstMessage, ownHost, ownRig } from "../rig/testing.js";

test("native messaging starts the host, and carries more than 1 MiB each way", async (t) => {
  const { host, replica, browser } = await ownRig(t, {
    serve: false,
    config: { transport: "native", message_chars: 2e6, "context_tokens.medium": 2e6 },
  });
  await (await browser.openPage("popup.html")).shows(/Connected by native messaging/);
  // Six bytes of JSON for each, so few tokens make a large message.
  const [prompt, reply] = ["\u0001".repeat(30_000) + '"'.repeat(300_000), `${"漢".repeat(400_000)}.`];
  replica.reset({}, [reply]);
  assert.ok((await chat(host)(prompt)) === reply);
  assert.ok(replica.prompts[0].text === firstMessage(prompt));
});

for (const transport of ["native", "websocket"]) {
  test(`reconnects to a new host, and goes on in the same tab: ${transport}`, async (t) => {
    const { host, replica } = await ownRig(t, { config: { transport, port: await freePort() } });
    replica.reset({}, ["One", "Two"]);
    const say = chat(host);
    await say("First");
    await host.restart();
    assert.equal(await say("Second"), "Two");
    assert.deepEqual([replica.prompts[1].text, replica.loads], ["USER\nSecond", ["/"]]);
  });
}

test("falls back to the WebSocket where no native host is registered", async (t) => {
  const { browser, host } = await ownRig(t, { register: false });
  await (await browser.openPage("popup.html")).shows(new RegExp(`Connected by WebSocket to 127.0.0.1:${host.port}`));
});

test("the host refuses another origin, another version and a wrong proof", async (t) => {
  const host = await ownHost(t).serve();
  const open = (origin) => new WebSocket(`ws://127.0.0.1:${host.port}/link`, { origin });
  await assert.rejects(once(open("https://chatgpt.com"), "open"), /401/);
  async function answerTo(socket, message) {
    if (socket.readyState !== WebSocket.OPEN) await once(socket, "open");
    socket.send(JSON.stringify(message));
    return String((await once(socket, "message"))[0]);
  }

  await host.cli("setup", "--profile", join(host.folder, "profile"));
  host.write("extension/manifest.json", "old");
  const stranger = open(ORIGIN);
  await answerTo(stranger, { hello: { protocol: 0, nonce: "n" } });
  assert.match(await answerTo(stranger, "pong"), /refused/);
  assert.equal(host.read("extension/manifest.json"), "old");

  await once(await linkAsExtension(host, () => {}, { protocol: 0 }), "close");
  assertFails(await host.ask("hi"), 503, "version_mismatch", "run `solweb setup`");
  assert.notEqual(host.read("extension/manifest.json"), "old");

  const socket = open(ORIGIN);
  const challenge = await answerTo(socket, { hello: { protocol: PROTOCOL, nonce: "n" } });
  assert.ok(!challenge.includes(host.read("pairing-secret")));
  const reflected = { proof: JSON.parse(challenge).challenge.proof, state: { tabs: [], paused: false, build: "" } };
  assert.match(await answerTo(socket, { proof: reflected }), /refused.*pairing_failed/);
});

test("the extension tells nothing to a host that cannot prove the secret", async (t) => {
  const { browser, host } = await ownRig(t);
  const impostor = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  t.after(() => impostor.close());
  await once(impostor, "listening");
  const heard = [];
  impostor.on("connection", (socket) =>
    socket.on("message", (message) => {
      heard.push(...Object.keys(JSON.parse(message)));
      socket.send(JSON.stringify({ challenge: { nonce: "n", proof: "00" } }));
      socket.send(JSON.stringify({ welcome: { profile: {} } }));
    }),
  );
  const options = await browser.openPage("options.html");
  await options.submit({ address: `127.0.0.1:${impostor.address().port}`, secret: host.read("pairing-secret") });
  await options.shows(/Not connected[^]*does not know this extension's pairing secret/);
  await until("another try", () => heard.length > 1);
  assert.deepEqual(new Set(heard), new Set(["hello"]));
});

test("a history goes to another browser profile only on the owner's word", async (t) => {
  const rig = await ownRig(t, { config: { transport: "websocket", port: await freePort() } });
  const { host, replica } = rig;
  const say = chat(host);
  replica.reset({}, () => "OK");
  await say("My secret plan");
  rig.profile = join(host.userHome, "other profile");
  await rig.restartBrowser();
  await host.cli("stop");
  await host.serve();
  const { id } = await until("a waiting browser", async () => (await host.api("status")).waiting_browsers[0]);
  await assert.rejects(say("And then?"), /other_browser/);
  assert.match((await host.cli("status")).stdout, new RegExp(`Chromium \\(profile ${id}\\)[^]*accept-browser ${id}`));
  assert.equal(replica.prompts.length, 1);

  assert.equal((await host.cli("accept-browser", "wrong")).code, 1);
  assert.equal((await host.cli("accept-browser", id)).code, 0);
  await host.connected();
  assert.equal(await say("And then?"), "OK");
});
