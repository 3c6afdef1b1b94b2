// The main job: the real Claude Code, through the real ccr, on a hidden tab.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { claudeCode, startCcr } from "./rig/clients.js";
import { call, conversationsOf, fenced, final, ownRig } from "./rig/testing.js";

async function agentOn(t, transport) {
  const rig = await ownRig(t, { config: { transport } });
  const ccr = await startCcr(rig.host);
  t.after(ccr.close);
  return { replica: rig.replica, ...claudeCode(rig.host, ccr.url) };
}

for (const [transport, generation, stream] of [
  ["native", "dil", "http"],
  ["websocket", "shell", "socket"],
  ["native", "classic", "http"],
  ["websocket", "dil", "opaque"],
]) {
  test(`creates hello.txt: ${transport}, ${generation} page, ${stream} stream`, async (t) => {
    const { replica, project, say } = await agentOn(t, transport);
    const file = join(project, "hello.txt");
    replica.reset({ generation, stream }, [
      call("Write", { file_path: file, content: "hi" }),
      final("Created hello.txt."),
    ]);

    const run = await say("create hello.txt containing hi");

    assert.deepEqual([run.code, run.result], [0, "Created hello.txt."]);
    assert.equal(readFileSync(file, "utf8"), "hi");
    assert.ok(run.usage.input_tokens > 5000, "usage reaches Claude Code");
    const [first, second, ...more] = replica.prompts;
    assert.deepEqual([conversationsOf(replica), more], [1, []]);
    assert.ok(replica.prompts.every((prompt) => !prompt.wasEverVisible && prompt.effort === "medium"));
    assert.match(first.text, /^CONTRACT\n[^]*\nTOOL Write\n[^]*\nSYSTEM\n[^]*\nUSER\ncreate hello.txt containing hi\n/);
    assert.ok(first.text.includes(project), "the model is told the working directory");
    assert.doesNotMatch(first.text, /DeferredToolPlaceholder|x-anthropic-billing-header/);
    assert.match(
      second.text,
      /^TOOL RESULT Write \[call_\d+_[0-9a-f]{8}\]\nFile created successfully[^]*\n\nREMINDER: .*$/,
    );
    assert.ok(second.text.length < 800, second.text);
  });
}

test("parallel calls, a correction and a resumed session stay in one conversation", async (t) => {
  const { replica, say } = await agentOn(t, "auto");
  const echo = (word) => ({ tool: "Bash", arguments: { command: `echo ${word}` } });
  replica.reset({}, [
    "I don't have access to a shell in this chat.",
    `Running both.\n\n${fenced([echo("alpha"), echo("beta")])}`,
    "Both ran:\n\n```\nalpha\nbeta\n```",
    final("You're welcome."),
  ]);

  assert.equal((await say("echo two words")).result, "Both ran:\n\n```\nalpha\nbeta\n```");
  assert.equal((await say("thanks", "--continue")).result, "You're welcome.");

  const [, correction, results, thanks] = replica.prompts.map((prompt) => prompt.text);
  assert.deepEqual([conversationsOf(replica), replica.prompts.length], [1, 4]);
  assert.match(correction, /^CORRECTION\n/);
  for (const word of ["alpha", "beta"]) assert.match(results, new RegExp(`^TOOL RESULT Bash \\[.*\\]\\n${word}`, "m"));
  assert.match(thanks, /^USER\nthanks$/m);
  assert.doesNotMatch(thanks, /CONTRACT|alpha|echo two words/);
});
