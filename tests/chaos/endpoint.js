// Clients that hold conversations with the endpoint.
import { setTimeout as sleep } from "node:timers/promises";
import { final, TOOLS, user } from "../rig/replies.js";

const CLIENT_PATIENCE_MS = 180_000;

const answerTo = (number) => Array.from({ length: 8 }, (_, line) => `Line ${line} of answer ${number}.`).join("\n\n");

export const endpoint = {
  /** A replay holds earlier questions too. The last is the one that is asked. */
  nameOf: ({ text }) => [...text.matchAll(/Question (\d+)\?/g)].at(-1)?.[1],

  replyTo(prompt) {
    const answer = answerTo(endpoint.nameOf(prompt));
    return /CONTRACT|REMINDER/.test(prompt.text) ? final(answer) : answer;
  },

  async work({ host, random, pick, goesOn }, tally) {
    const body = { model: "sol-web-medium", messages: [], tools: pick([undefined, TOOLS]) };
    for (let left = pick([1, 3, 5, 8]); left > 0 && goesOn(); left--) {
      const number = ++tally.asked;
      body.messages.push(user(`Question ${number}?`));
      const { content, error } = await askUntilSettled(host, { ...body, stream: random() < 0.5 });
      if (error) return (error.code === "send_unknown" ? tally.needHuman : tally.failed).push({ number, ...error });
      if (content === answerTo(number)) tally.done++;
      else tally.wrong.push({ number, content });
      body.messages.push({ role: "assistant", content });
    }
  },
};

/** As agents do, it repeats a request after any failure but one that says to stop. */
async function askUntilSettled(host, body) {
  const signal = AbortSignal.timeout(CLIENT_PATIENCE_MS);
  for (;;) {
    const reply = await Promise.resolve()
      .then(() => host.post(body, { signal }))
      .then(read)
      .catch((error) => ({ error: { code: "no_reply", message: error.message } }));
    if (!reply.error || reply.error.code === "send_unknown" || signal.aborted) return reply;
    await sleep(250);
  }
}

async function read(response) {
  const text = await response.text();
  if (!response.headers.get("content-type").includes("event-stream")) {
    const { choices, error } = JSON.parse(text);
    return { content: choices?.[0].message.content, error };
  }
  const events = [...text.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json));
  return { content: events.map(({ choices }) => choices?.[0].delta.content).join(""), error: events.at(-1)?.error };
}
