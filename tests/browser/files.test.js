// Attachments, generated images, long prompts, and where chats are kept.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, test } from "node:test";
import { claudeCode, startCcr } from "../rig/clients.js";
import { ROOT } from "../rig/host.js";
import { freePort, until } from "../rig/processes.js";
import {
  assertFails,
  call,
  chat,
  conversationsOf,
  final,
  firstMessage,
  gate,
  ownRig,
  sharedRig,
  user,
} from "../rig/testing.js";

const PNG = readFileSync(join(ROOT, "extension/static/icon.png"));
const text = (words) => ({ type: "text", text: words });
const image = (url) => ({ type: "image_url", image_url: { url } });
const file = (filename, bytes) => ({
  type: "file",
  file: { filename, file_data: Buffer.from(bytes).toString("base64") },
});
const dataUrl = (bytes) => `data:image/png;base64,${bytes.toString("base64")}`;
const lines = (count) => Array.from({ length: count }, (_, line) => `This is line number ${line}.\n`).join("");
const joined = (prompts) =>
  prompts.map((it) => it.text.replace(/^PART [^]*?\n\n/, "").replace(/\n\nEND OF PART [^]*/, "")).join("");

describe("in one host", () => {
  const rig = sharedRig();

  for (const generation of ["classic", "shell"]) {
    test(`files are uploaded once, and the send waits for them: ${generation}`, async () => {
      // In base64 the larger is past the 16 MiB that a WebSocket's frame may usually have.
      const large = randomBytes((generation === "shell" ? 13 : 1) << 20);
      rig.replica.reset({ generation, uploadDelayMs: 1500 }, () => "Seen.");
      const messages = [
        user([text(`Look, ${generation}.`), image(dataUrl(PNG)), file("Too many requests.pdf", large)]),
      ];
      const { message } = await rig.host.complete({ messages });
      await rig.host.complete({
        messages: [...messages, message, user([text("Again."), image(dataUrl(PNG)), file("b.txt", "b")])],
      });

      const [first, second] = rig.replica.prompts;
      assert.deepEqual(
        first.files.map(({ type }) => type),
        ["image/png", "application/pdf"],
      );
      assert.ok(first.files[0].bytes.equals(PNG) && first.files[1].bytes.equals(large));
      for (const { name } of first.files) assert.ok(first.text.includes(`[Attached file: ${name}]`), first.text);
      assert.deepEqual([second.turn, second.files.map(({ bytes }) => String(bytes))], [1, ["b"]]);
    });

    test(`a generated image is saved and returned: ${generation}`, async () => {
      const stream = generation === "classic" ? "opaque" : "http";
      rig.replica.reset({ generation, stream }, [
        { pictures: ["red", "blue"] },
        { pictures: ["green"], text: "A green one." },
      ]);
      const { message } = await rig.host.ask(`Draw, ${generation}.`);
      const saved = [...message.content.matchAll(/!\[Generated image\]\(<(.*)>\)/g)].map(([, path]) =>
        readFileSync(path),
      );
      assert.deepEqual(
        message.images,
        saved.map((png) => image(dataUrl(png))),
      );
      assert.deepEqual(
        saved.map((png) => [png.toString("latin1", 1, 4), png.readUInt32BE(16), png.readUInt32BE(20)]),
        Array(2).fill(["PNG", 6, 4]),
      );
      assert.ok(!saved[0].equals(saved[1]));

      const next = await rig.host.complete({ messages: [user(`Draw, ${generation}.`), message, user("Another.")] });
      assert.match(next.message.content, /^A green one\.\n\n!\[Generated image\]\(<[^\n]*>\)$/);
      assert.equal(conversationsOf(rig.replica), 1);
    });
  }

  test("a file that the site refuses is named as such, and nothing is sent", async () => {
    rig.replica.reset();
    assertFails(await rig.host.ask([text("Run."), file("tool.exe", "MZ")]), 400, "upload_failed");
    assert.deepEqual(rig.replica.prompts, []);
    assert.deepEqual([await chat(rig.host)("Plain."), rig.replica.prompts[0].files], ["OK", []]);
  });

  test("no URL is ever fetched", async (t) => {
    let requests = 0;
    const server = createServer((_, response) => response.end(String(++requests))).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    for (const url of [`http://127.0.0.1:${server.address().port}/a.png`, `file://${rig.host.home}/token`]) {
      assertFails(await rig.host.ask([image(url)]), 400, "unsupported", "fetches no URL");
      assertFails(
        await rig.host.ask([{ type: "file", file: { file_data: url } }]),
        400,
        "unsupported",
        "fetches no URL",
      );
    }
    assertFails(await rig.host.ask([image("data:image/png;base64,%%")]), 400, "invalid_request", "base64");
    assert.equal(requests, 0);
  });

  test("an image that Claude Code reads arrives as an attachment", async (t) => {
    const ccr = await startCcr(rig.host);
    t.after(ccr.close);
    const { project, say } = claudeCode(rig.host, ccr.url);
    writeFileSync(join(project, "sun.png"), PNG);
    rig.replica.reset({}, [call("Read", { file_path: join(project, "sun.png") }), final("A sun.")]);
    assert.equal((await say("what is in sun.png?")).result, "A sun.");
    const { text: typed, files } = rig.replica.prompts[1];
    assert.deepEqual(
      files.map(({ type }) => type),
      ["image/png"],
    );
    assert.ok(typed.includes(files[0].name) && typed.length < 1000, typed.slice(0, 1000));
  });

  test("a message that the site finds too long goes again in parts", async () => {
    rig.replica.reset({ longestMessage: 30_000 }, ({ text: typed }) =>
      typed.includes("THE LAST") ? "Read it all." : "OK",
    );
    assert.equal(await chat(rig.host)(lines(3000)), "Read it all.");
    assert.ok(joined(rig.replica.prompts) === firstMessage(lines(3000)));
    assert.equal(conversationsOf(rig.replica), 1);
  });
});

test("a long prompt goes in ordered parts, each once, though the host dies among them", async (t) => {
  const config = { message_chars: 10_000, transport: "websocket", port: await freePort() };
  const { host, replica } = await ownRig(t, { config });
  const held = gate();
  replica.reset({}, ({ text: typed, turn }) =>
    typed.includes("THE LAST") ? "Read it all." : { pieces: turn === 1 ? [held.piece, "OK"] : ["OK"] },
  );
  const content = [text(lines(1500)), ...Array.from({ length: 12 }, (_, index) => file(`${index}.txt`, String(index)))];
  const died = assert.rejects(host.ask(content));
  await held.reached;
  host.configure({ ...config, message_chars: 7000 });
  await host.restart("SIGKILL");
  await died;
  held.open();
  assert.equal((await host.ask(content)).message.content, "Read it all.");
  assert.ok(joined(replica.prompts).startsWith(firstMessage(lines(1500))));
  assert.deepEqual(
    replica.prompts.map((it) => it.text.match(/^PART (\d+)/)[1] - 1),
    [...replica.prompts.keys()],
  );
  assert.deepEqual([replica.prompts.flatMap((it) => it.files).length, conversationsOf(replica)], [12, 1]);
});

test("chats can be kept in a project, and never fall out of it", async (t) => {
  const { host, replica, browser } = await ownRig(t, {
    config: { project: "https://chatgpt.com/g/g-p-1f2e3d-work/project" },
  });
  replica.reset({}, () => "OK");
  const say = chat(host);
  await say("First.");
  await browser.closeChats();
  await say("Second.");
  assert.deepEqual(
    replica.prompts.map(({ turn }) => turn),
    [0, 1],
  );
  assert.equal(replica.prompts[0].project, "g-p-1f2e3d-work");

  host.configure({ project: "https://chatgpt.com/g/g-p-0-gone/project" });
  await host.restart();
  assertFails(await host.ask("Third."), 503, "wrong_start_page");
  assert.equal(replica.prompts.length, 2);
});

test("a temporary chat goes on in its tab, and is replayed when that is gone", async (t) => {
  const { host, replica, browser } = await ownRig(t, { config: { temporary_chats: true } });
  replica.reset({}, () => "OK");
  const say = chat(host);
  await say("First.");
  await say("Second.");
  await browser.closeChats();
  await until("the host to know", async () => (await host.health()).conversations === 0);
  await say("Third.");
  assert.deepEqual(
    replica.prompts.map(({ turn, temporary }) => [turn, temporary]),
    [
      [0, true],
      [1, true],
      [0, true],
    ],
  );
  assert.match(replica.prompts[2].text, /First\.[^]*Second\.[^]*Third\./);
});
