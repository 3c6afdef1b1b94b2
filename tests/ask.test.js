// `ask-gpt`, in pipes and in a terminal.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { terminal } from "./rig/clients.js";
import { start, until } from "./rig/processes.js";
import { onScreen } from "./rig/screen.js";
import { conversationsOf, gate, halted, ownHost, ownScriptedRig, sharedScriptedRig, WHOLE } from "./rig/testing.js";

const ESCAPE = String.fromCharCode(27);
const TOKEN = `ghp_${"b2".repeat(18)}`;

function write(user, files) {
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(user.project, name)), { recursive: true });
    writeFileSync(join(user.project, name), contents);
  }
}

async function interrupted(user, held, ...args) {
  const asking = user.start("ask-gpt", ...args);
  await held.reached;
  await until("the first words", () => asking.output.stdout);
  process.kill(asking.pid, "SIGINT");
  return asking.ended;
}

describe("in one host", () => {
  const rig = sharedScriptedRig();
  let shared;
  const userOf = () => (shared ??= terminal(rig.host));

  test("any conversation can be listed and continued, with its own system text and model", async () => {
    const [{ replica }, { run }] = [rig, userOf()];
    replica.reset({}, ["Oui.", "Blue.", "Non."]);
    const first = JSON.parse(
      (await run("ask-gpt", "--json", "-s", "Answer in French", "-m", "6.2:high", "Yes?")).stdout,
    );
    const url = `https://chatgpt.com/c/${replica.prompts[0].conversation}`;
    assert.deepEqual(first, {
      text: "Oui.",
      conversation: first.conversation,
      url,
      model: "gpt-6-thinking",
      images: [],
    });
    await run("ask-gpt", "What colour?");
    assert.match(
      (await run("ask-gpt", "--list")).stdout,
      new RegExp(`${first.conversation} .* 6.2:high +1 +Yes\\?\n.* 1 +What colour`),
    );
    assert.equal((await run("ask-gpt", "--conversation", first.conversation, "No?")).stdout, "Non.\n");

    const [yes, colour, no] = replica.prompts;
    assert.match(yes.text, /Answer in French[^]*Yes\?/);
    assert.deepEqual(
      [colour.text, no.text, no.conversation, no.model, no.effort],
      ["What colour?", "No?", yes.conversation, "6.2", "high"],
    );
    for (const args of [
      ["--conversation", "../token", "hi"],
      ["-m", "hihg", "hi"],
    ])
      assert.equal((await run("ask-gpt", ...args)).code, 2);
  });

  test("after Ctrl-C the reply can be collected in three ways, and none sends it again", async () => {
    const [{ replica }, user] = [rig, userOf()];
    for (const [again, shown, sent] of [
      [["-c"], `${WHOLE}\n`, 1],
      [["Go", "on"], `${WHOLE}\n`, 1],
      [["-c", "More?"], `${WHOLE}\nMore.\n`, 2],
    ]) {
      const held = gate();
      replica.reset({}, [halted(held), "More."]);
      const { code, stderr } = await interrupted(user, held, "Go", "on");
      assert.match(
        `${code} ${stderr}`,
        /^130 [^]*Collect it: +ask-gpt --conversation (\w+)\n.*ask-gpt --conversation \1 --stop/,
      );
      held.open();
      assert.equal((await user.run("ask-gpt", ...again)).stdout, shown);
      assert.deepEqual([replica.prompts.length, conversationsOf(replica)], [sent, 1]);
    }
  });

  test("--stop presses Stop, and the conversation goes on without that question", async () => {
    const [{ replica }, user, held] = [rig, userOf(), gate()];
    replica.reset({}, ["One.", halted(held), "Three."]);
    await user.run("ask-gpt", "First");
    await interrupted(user, held, "-c", "Second");
    assert.equal((await user.run("ask-gpt", "--stop")).code, 0);
    assert.equal((await user.run("ask-gpt", "-c", "Third")).stdout, "Three.\n");
    assert.deepEqual([replica.prompts[1].stopped, conversationsOf(replica)], [true, 1]);
    assert.match((await user.run("ask-gpt", "--stop")).stderr, /awaits no reply/);
  });

  test("folders and globs go in as text under their paths, without ignored files or secrets", async () => {
    const [{ replica }, user] = [rig, userOf()];
    replica.reset({}, ["Read."]);
    write(user, {
      ".gitignore": "built.js",
      "src/index.js": `const token = "${TOKEN}";\r\n`,
      "src/other.js": "\ufeffother();",
      "src/built.js": "BUILT",
      "src/id_rsa": "PRIVATE",
      "src/data.bin": Buffer.from([0, 255]),
      "docs/a b.md": "# Guide",
    });
    const files = ["-f", "src", "-f", "docs/*.md"];
    const preview = await user.run("ask-gpt", "--dry-run", ...files, "Why?");
    assert.match(
      preview.stdout,
      /^ +\d+ +docs\/a b.md\n +\d+ +src\/index.js\n.*other.js\n +skipped +src\/data.bin\n[^]*Nothing was sent/,
    );
    assert.match((await user.run("ask-gpt", "-f", "src/id_rsa", "Why?")).stderr, /may hold credentials/);
    assert.match((await user.shell("ask-gpt -f src/*.js why")).stderr, /put a glob in quotes/);
    assert.deepEqual(replica.prompts, []);

    assert.match(
      (await user.run("ask-gpt", ...files, "Why?")).stderr,
      /not text: src\/data.bin\nSecrets taken out of the files: 1/,
    );
    const [{ text, files: uploads }] = replica.prompts;
    assert.match(
      text,
      /^Why\?\n\nFile docs\/a b.md:\n```\n# Guide[^]*File src\/index.js:[^]*\nother\(\);[^]*to memory\.$/,
    );
    assert.deepEqual([uploads, /BUILT|PRIVATE|ghp_/.test(text)], [[], false]);
  });

  test("a stray byte is replaced and named, and a parent's socket is read or said to be silent", async () => {
    const [{ replica }, user] = [rig, userOf()];
    replica.reset({}, () => "Seen.");
    const { stderr } = await user.shell(String.raw`printf 'one\ncaf\351\n' | ask-gpt review`);
    assert.match(stderr, /replaced with .: 1, the first in line 2/);
    assert.match((await user.shell(String.raw`printf '\0\377' | ask-gpt review`)).stderr, /is not text/);

    const withSocket = () => start(user.path("ask-gpt"), ["explain"], { env: user.env, stdio: "pipe" });
    const [fed, silent] = [withSocket(), withSocket()];
    fed.stdin.end("from the parent");
    await fed.ended;
    assert.match((await silent.ended).stderr, /Nothing came on stdin/);
    const texts = replica.prompts.map(({ text }) => text.replace(/\n\nSave nothing.*/, ""));
    assert.deepEqual(texts.sort(), ["explain", "explain\n\nfrom the parent", "review\n\none\ncaf\ufffd"]);
  });

  test("a terminal has a status line with the reasoning, and then rendered Markdown", async (t) => {
    const [{ replica }, user, thinking, writing] = [rig, userOf(), gate(), gate()];
    const code = "```python\ndef area(r):\n    return 3 * r * r\n```";
    replica.reset({}, [
      {
        thoughts: ["Weighing the formula", thinking.piece],
        pieces: [`## Area\n\nUse **this**:\n\n${code}\n\nIt is\n`, writing.piece, "rough."],
      },
    ]);
    const screen = await onScreen(t, user, "sh", "-c", `"$0" area; echo ENDED; sleep 99`, user.path("ask-gpt"));
    await screen.shows(/Thinking \d+s +Weighing the formula/);
    thinking.open();
    await screen.shows(/^Area\n\nUse this:\n\ndef area\(r\):\n {4}return 3 \* r \* r\n.*Writing \d+s +It is/);
    writing.open();
    await screen.shows(/r \* r\n\nIt is\nrough.\nENDED/);
    assert.match(await screen.text("-e"), new RegExp(`${ESCAPE}\\[[\\d;]+mreturn`));
  });

  test("--chat asks in one chat until Ctrl-D, and Ctrl-C stops only the reply", async (t) => {
    const [{ replica }, user, held] = [rig, terminal(rig.host), gate()];
    replica.reset({}, ["Hello there.", halted(held), "Still here."]);
    const screen = await onScreen(
      t,
      user,
      "sh",
      "-c",
      `trap : INT; "$0" --chat; echo ENDED $?; sleep 99`,
      user.path("ask-gpt"),
    );
    await screen.shows(/^> *$/m);
    await screen.enter("Hi");
    await screen.shows(/Hello there.\n\n>/);
    await screen.enter("Go on and on");
    await screen.shows(/Writing.*reply,/);
    // An impatient second Ctrl-C, while the host is slow to stop, must not reach the next reply.
    process.kill(rig.host.process.pid, "SIGSTOP");
    try {
      await screen.press("C-c");
      await screen.shows(/^The first half of the reply,$/m);
      await screen.press("C-c");
      await screen.shows(/^The first half of the reply,\n+\^C/m);
    } finally {
      process.kill(rig.host.process.pid, "SIGCONT");
    }
    await screen.shows(/Stopped.\n\n>/);
    await screen.enter("And now?");
    await screen.shows(/Still here.\n\n>/);
    await screen.press("C-d");
    await screen.shows(/ask-gpt --chat --conversation \w+\nENDED 0/);
    assert.deepEqual(
      [replica.prompts.map(({ stopped }) => stopped), conversationsOf(replica)],
      [[false, true, false], 1],
    );
  });
});

test("the one conversation that 0.1.0 kept can be continued, and old ones are removed", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  const messages = [
    { role: "user", content: [{ type: "text", text: "Before" }] },
    { role: "assistant", content: "Earlier." },
  ];
  host.write("last-ask.json", JSON.stringify({ model: "sol-web-high", messages, stream: true }));
  await terminal(host).run("ask-gpt", "-c", "After");
  assert.match(`${replica.prompts[0].effort} ${replica.prompts[0].text}`, /^high [^]*Before[^]*Earlier[^]*After/);
  host.configure({ transport: "websocket", keep_days: 0 });
  await host.restart();
  await until("the conversation to go", () => readdirSync(join(host.home, "questions")).length === 0);
});

test("before setup, it says so and does not wait for a browser", async (t) => {
  const { code, stderr } = await terminal(ownHost(t)).run("ask-gpt", "hi");
  assert.match(`${code} ${stderr}`, /^3 [^]*not set up yet; run `solweb setup`/);
  assert.doesNotMatch(stderr, /Waiting/);
});
