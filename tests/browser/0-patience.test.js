// A think that outlasts every client's own patience. It takes six real minutes, so it starts first.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import OpenAI from "openai";
import { ccr3Terminal } from "../rig/ccr3.js";
import { claudeCode, startCcr, terminal } from "../rig/clients.js";
import { until } from "../rig/processes.js";
import { call, final, ownRig, TOOLS, user } from "../rig/testing.js";

const MINUTES = Number(process.env.THINK_MINUTES ?? 6);

test(`a think of ${MINUTES} minutes costs each client one message`, { concurrency: true }, async (t) => {
  const { host, replica } = await ownRig(t, { config: { parallel: 8 } });
  const thought = sleep(MINUTES * 60_000);
  const think = async ({ ping }) => {
    const pings = setInterval(ping, 15_000);
    await thought;
    clearInterval(pings);
  };
  replica.reset({}, ({ turn, text }) =>
    turn > 0
      ? final("Ran it.")
      : { pieces: [think, /\nDIRECT/.test(text) ? final("Thought.") : call("Bash", { command: "true" })] },
  );
  const sends = (words) => replica.prompts.filter(({ text }) => text.includes(words)).length;
  const body = (words) => ({ model: "sol-web-medium", messages: [user(words)], tools: TOOLS });
  const sdk = (options) => new OpenAI({ baseURL: `${host.url}/v1`, apiKey: host.token, ...options }).chat.completions;
  const nameOf = (reply) => reply.choices[0].message.tool_calls[0].function.name;

  await Promise.all([
    t.test("a stream outlives Node's five minutes for headers and for silence", async () => {
      const reply = await sdk({ maxRetries: 0 }).stream(body("STREAMED")).finalChatCompletion();
      assert.deepEqual([nameOf(reply), sends("STREAMED")], ["Bash", 1]);
    }),
    t.test("a request that is not streamed times out, and its retry collects the turn", async () => {
      let requests = 0;
      const counted = (...args) => (requests++, fetch(...args));
      assert.deepEqual(
        [nameOf(await sdk({ fetch: counted, maxRetries: 99 }).create(body("WHOLE"))), requests > 1, sends("WHOLE")],
        ["Bash", true, 1],
      );
    }),
    t.test("bytes reach a client through ccr, and its repeat without a stream joins", async (t) => {
      const ccr = await startCcr(host);
      t.after(ccr.close);
      const request = {
        model: "m",
        max_tokens: 9,
        system: "x-anthropic-billing-header: cc_version=2;\nHi.",
        messages: [user("REPEATED")],
      };
      const post = (stream, signal) =>
        fetch(`${ccr.url}/v1/messages`, {
          method: "POST",
          headers: { "content-type": "application/json" },
          body: JSON.stringify({ ...request, stream }),
          signal,
        });
      let received = "";
      await assert.rejects(
        async () => {
          for await (const bytes of (await post(true, AbortSignal.timeout(200_000))).body)
            received += Buffer.from(bytes);
        },
        { name: "TimeoutError" },
      );
      assert.ok(received.match(/thinking_delta/g).length >= 3);
      const repeat = () =>
        post(false)
          .then((response) => response.json())
          .then((reply) => reply.content[0].text);
      assert.match(await until("the answer", repeat, MINUTES * 60_000), /Bash/);
      assert.equal(sends("REPEATED"), 1);
    }),
    t.test("Claude Code waits through ccr 2, with its own time-outs", async (t) => {
      const ccr = await startCcr(host);
      t.after(ccr.close);
      const run = await claudeCode(host, ccr.url).say("AGENT");
      assert.deepEqual([run.result, run.retries, sends("\nAGENT")], ["Ran it.", 0, 1]);
    }),
    t.test("and through ccr 3", async () => {
      const ccr = await ccr3Terminal(host);
      await ccr.run("solweb", "connect", "ccr");
      await ccr.startService();
      const run = await ccr.say("THIRD-CCR");
      assert.deepEqual([run.result, run.retries, sends("THIRD-CCR")], ["Ran it.", 0, 1]);
    }),
    t.test("and without ccr", async () => {
      const run = await claudeCode(host, host.url, host.token).say("DIRECT-CLAUDE");
      assert.deepEqual([run.result, run.retries, sends("DIRECT-CLAUDE")], ["Thought.", 0, 1]);
    }),
    ...Object.entries({ codex: ["exec", "--skip-git-repo-check"], opencode: ["run", "--print-logs"] }).map(
      ([name, args]) =>
        t.test(`so does ${name}`, async () => {
          const { stdout, stderr } = await terminal(host).run("solweb", name, ...args, `DIRECT-${name}`);
          assert.ok(
            stdout.includes("Thought.") && !/Reconnecting|stream error/i.test(stderr),
            stdout + stderr.slice(-2000),
          );
          assert.equal(sends(`DIRECT-${name}`), 1);
        }),
    ),
  ]);
});
