// A think that outlasts every client's own patience. It takes six real minutes, so it starts first.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import OpenAI from "openai";
import { claudeCode, startCcr } from "./rig/clients.js";
import { call, final, ownRig, TOOLS, user } from "./rig/testing.js";

test("a six-minute think costs each client one message", { concurrency: true }, async (t) => {
  const { host, replica } = await ownRig(t, { config: { parallel: 4 } });
  const thought = sleep(6 * 60_000);
  const think = async ({ ping }) => {
    const pings = setInterval(ping, 15_000);
    await thought;
    clearInterval(pings);
  };
  replica.reset({}, ({ turn }) =>
    turn > 0 ? final("Ran it.") : { pieces: [think, call("Bash", { command: "true" })] },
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
        [nameOf(await sdk({ fetch: counted }).create(body("WHOLE"))), requests, sends("WHOLE")],
        ["Bash", 2, 1],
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
      assert.ok(received.match(/thinking_delta/g).length > 10);
      assert.match((await (await post(false)).json()).content[0].text, /Bash/);
      assert.equal(sends("REPEATED"), 1);
    }),
    t.test("Claude Code waits through ccr, with its own time-outs", async (t) => {
      const ccr = await startCcr(host);
      t.after(ccr.close);
      const run = await claudeCode(host, ccr.url).say("AGENT");
      assert.deepEqual([run.result, run.retries, sends("\nAGENT")], ["Ran it.", 0, 1]);
    }),
  ]);
});
