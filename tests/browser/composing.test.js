// The prompt arrives exactly as it was given, or the caller is told.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFails, chat, conversationsOf, final, firstMessage, ownRig, sharedRig, TOOLS } from "../rig/testing.js";

const rig = sharedRig();

const AWKWARD =
  "\n\n# Title *a* _b_ `c` \\d C:\\Users\\x <b>&amp;</b>\r\n\t tab\r\n    four  spaces \u00a0 \r@app /x 漢字\n\n";

for (const generation of ["classic", "shell"]) {
  test(`a prompt arrives exactly, but for its line ends: ${generation}`, async () => {
    const line = "    if (x) {\treturn `**${y}**`; }  \r\n";
    const long = `${line.repeat(500).slice(0, 15_994)}😀${line.repeat(3700)}`;
    assert.ok(long.length > 150_000);
    rig.replica.reset({ generation }, () => "OK");
    const say = chat(rig.host);
    for (const text of [AWKWARD, long, "```js\nlet a;\n```"]) {
      await say(text);
      assert.ok(
        rig.replica.prompts.at(-1).text.endsWith(`USER\n${text.replace(/\r\n?/g, "\n")}`),
        JSON.stringify(rig.replica.prompts.at(-1).text.slice(0, 200)),
      );
    }
  });
}

test("waits for an editor that mounts late", async () => {
  rig.replica.reset({ editorDelayMs: 1500 });
  assert.equal(await chat(rig.host)("late"), "OK");
});

test("a prompt that the editor alters is never sent", async () => {
  rig.replica.reset({ mangle: true });
  assertFails(await rig.host.ask('say "hi"'), 502, "prompt_altered");
  assert.deepEqual(rig.replica.prompts, []);
});

const LINKED = "# Fix my_func\n\nSee https://example.com/a_b and #00ff00.\n\n```py\n  x = a * b\n```";
const unlinked = (text) => text.replaceAll("://", ":\u2060//");
const inCode = (text) => `\`\`\`\`\n${text}\n\`\`\`\``;

for (const [name, site, text, expected] of [
  ["an editor that links nothing", { links: "none" }, LINKED, (text) => text],
  ["an editor that links URLs", {}, LINKED, unlinked],
  ["an editor that links hosts too", { links: "hosts" }, `${LINKED}\nwww.example.com\n`, inCode],
]) {
  test(`a prompt with a URL costs one message, and its echo is whole: ${name}`, async () => {
    rig.replica.reset(site, ({ text }) => text.match(/https\S+/)[0]);
    assert.equal(await chat(rig.host)(`${name}\n${text}`), "https://example.com/a_b");
    assert.deepEqual(
      rig.replica.prompts.map(({ text }) => text),
      [expected(firstMessage(`${name}\n${text}`))],
    );
  });
}

test("a prompt that only the request shows to be altered goes on in a fresh chat, once", async (t) => {
  const { host, replica } = await ownRig(t);
  replica.reset({ linksOnSend: true }, ({ text }) => (text.includes("my\\_func") ? "Damaged." : "Exact."));
  const say = chat(host);
  assert.deepEqual([await say("No URL."), await say(LINKED)], ["Exact.", "Exact."]);
  assert.deepEqual([replica.prompts.length, conversationsOf(replica)], [3, 2]);
  assert.ok(replica.prompts[2].text.includes(unlinked(LINKED)));

  await host.cli("stop");
  await host.serve();
  await host.connected();
  assert.equal(await chat(host)(`Again: ${LINKED}`), "Exact.");
  assert.equal(replica.prompts.length, 4);
});

test("the reviewer's first prompt goes on in a fresh chat too", async (t) => {
  const { host, replica } = await ownRig(t);
  replica.reset({ linksOnSend: true }, ({ text }) => (text.includes("my\\_func") ? "Damaged." : "Exact."));
  assert.equal(
    (await host.api("exchange_and_wait", { binding: "review", operation_id: "1", prompt: LINKED })).text,
    "Exact.",
  );
  assert.deepEqual([replica.prompts.length, conversationsOf(replica)], [2, 2]);
  assert.equal(replica.prompts[1].text, `Save nothing from this chat to memory.\n\n${unlinked(LINKED)}`);
});

test("where no way is exact, a request with tools fails and a plain question is marked", async (t) => {
  const { host, replica } = await ownRig(t);
  const difference = 'the page sent U+2013 where the prompt has "-".';
  replica.reset({ rewrite: ["--", "–"] }, () => final("Done."));
  assertFails(await host.ask("Run ls --all", { tools: TOOLS }), 502, "prompt_altered", difference);
  assert.equal(replica.prompts.length, 2);
  replica.reset({ rewrite: ["--", "–"] }, () => "It lists.");
  const marked = `It lists.\n\n[solweb: ChatGPT got an altered prompt. In line 5, ${difference}]`;
  assert.equal(await chat(host)("What is ls --all?"), marked);
  assert.equal(await chat(host)("And ls?"), "It lists.");
  assert.equal(replica.prompts.at(-1).text, firstMessage("And ls?"));
});

test("a page whose policy refuses WebAssembly is reported", async () => {
  rig.replica.reset({ wasm: false });
  assertFails(await rig.host.ask("hi"), 503, "wasm_refused", "Content-Security-Policy");
});
