// The context window, the queue and the disk.
import assert from "node:assert/strict";
import { test } from "node:test";
import { claudeCode, startCcr } from "./rig/clients.js";
import { until } from "./rig/processes.js";
import {
  assertFails,
  call,
  chat,
  conversationsOf,
  final,
  gate,
  halted,
  ownScriptedRig,
  result,
  system,
  TOOLS,
  user,
} from "./rig/testing.js";

test("a history over the window is refused before the send, and its summary opens one chat", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  replica.reset({}, () => "OK");
  const model = "sol-web-instant";
  const messages = [];
  for (let step = 1; step <= 4; step++) {
    messages.push(user(`${step} ${"word ".repeat(10_000)}`));
    const { message, usage } = await host.complete({ model, messages });
    assert.equal(Math.floor(usage.prompt_tokens / 10_000), step);
    messages.push(message);
  }
  messages.push(user("word ".repeat(2000)));
  const refusal = await host.complete({ model, messages, stream: true });
  assertFails(refusal, 400, "context_length_exceeded", "maximum context length is 41000 tokens");
  assert.match(refusal.error.message, /^prompt is too long: 42\d{3} tokens > 41000 maximum/);
  assertFails(await host.ask("word ".repeat(6e6)), 400, "context_length_exceeded", "> 90000 maximum");
  assert.deepEqual([replica.prompts.length, conversationsOf(replica)], [4, 1]);

  const say = chat(host);
  for (const text of ["A summary of it all.", "Go on."]) await say(text, { model });
  assert.deepEqual([replica.prompts.length, conversationsOf(replica)], [6, 2]);
});

test("Claude Code compacts on that refusal, and finishes", async (t) => {
  const { host, replica } = await ownScriptedRig(t, { config: { "context_tokens.medium": 30_000 } });
  const ccr = await startCcr(host);
  t.after(ccr.close);
  let steps = 0;
  replica.reset({}, ({ text }) => {
    if (text.includes("MY-SUMMARY")) return final("Finished.");
    if (text.includes("<summary>")) return final("<summary>MY-SUMMARY</summary>");
    return call("Bash", { command: `seq ${++steps}0000 ${steps}2000` });
  });
  assert.equal((await claudeCode(host, ccr.url).say("count for ever")).result, "Finished.");
  assert.ok(steps > 1 && steps < 8, `${steps} steps`);
});

test("two agents with no session header get two chats, each told its system text once", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  replica.reset({}, () => call("Bash", { command: "ls" }));
  const work = async (name) => {
    const messages = [system(`You are agent ${name}.`), user("Go.")];
    for (let step = 0; step < 10; step++) {
      const { message } = await host.complete({ messages, tools: TOOLS });
      messages.push(message, result(message.tool_calls[0], `${name} ${step}`));
    }
  };
  await Promise.all([work("A"), work("B")]);
  assert.deepEqual([replica.prompts.length, conversationsOf(replica), replica.loads.length], [20, 2, 2]);
  for (const name of ["A", "B"])
    assert.equal(replica.prompts.filter(({ text }) => text.includes(`agent ${name}.`)).length, 1);
});

test("a full queue and a full disk refuse before the send", async (t) => {
  const { host, replica } = await ownScriptedRig(t, { config: { parallel: 1, max_queue: 1 } });
  const held = gate();
  replica.reset({}, [halted(held), "OK"]);
  const asked = [host.ask("One")];
  await held.reached;
  asked.push(host.ask("Two"));
  await until("the queue", async () => (await host.health()).queue === 1);
  assertFails(await host.ask("Three"), 429, "queue_full", "max_queue");
  assert.match((await host.cli("status")).stdout, /1 in flight, 1 queued/);
  assert.match((await host.cli("turns")).stdout, /^1 .* waiting .*\n2 .* queued /m);
  held.open();
  await Promise.all(asked);

  host.configure({ min_free_mib: 4e9 });
  await host.restart();
  assertFails(await host.ask("Four"), 503, "storage_failed", "nothing was sent");
  assert.equal(replica.prompts.length, 2);
});
