// Clients hold conversations while the host, the worker, tabs and the browser are killed at random.
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "./processes.js";
import { final, TOOLS, user } from "./replies.js";
import { Rig } from "./rig.js";

const CLIENTS = 4;
const CLIENT_PATIENCE_MS = 180_000;
const LONGEST_CALM_MS = 4000;

const KILLS = {
  async host({ host }) {
    await host.process.kill();
    await host.serve();
  },
  worker: ({ browser }) => browser.killWorker(),
  async tab({ browser }, pick) {
    const tab = pick(await browser.chatTabs());
    if (tab) await browser.closeTab(tab);
  },
  browser: (rig) => rig.restartBrowser(),
};

const answerTo = (number) => Array.from({ length: 8 }, (_, line) => `Line ${line} of answer ${number}.`).join("\n\n");
/** A replay holds earlier questions too. The last is the one that is asked. */
const askedIn = (prompt) => [...prompt.matchAll(/Question (\d+)\?/g)].at(-1)[1];

/** The seed fixes the choices. Timing decides which of them meets which turn. */
export async function runChaos({ turns, seed, onProgress = () => {} }) {
  const random = generator(seed);
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const tally = { asked: 0, answered: 0, wrong: [], needHuman: [], failed: [], kills: {} };
  const rig = new Rig();
  try {
    await rig.start({ config: { transport: "websocket", port: await freePort(), parallel: CLIENTS } });
    const { replica, host } = rig;
    const post = { url: `${host.url}/v1/chat/completions`, headers: { authorization: `Bearer ${host.token}` } };
    replica.reset({ generation: pick(["classic", "shell", "dil"]) }, ({ text }) => {
      replica.site.stream = pick(["http", "http", "http", "socket", "socket", "opaque"]);
      const answer = answerTo(askedIn(text));
      const whole = /CONTRACT|REMINDER/.test(text) ? final(answer) : answer;
      return { pieces: whole.match(/[^]{1,50}/g).flatMap((piece) => [() => sleep(random() * 500), piece]) };
    });

    async function client() {
      while (tally.asked < turns) {
        const body = { model: "sol-web-medium", messages: [], tools: pick([undefined, TOOLS]) };
        for (let left = pick([1, 3, 5, 8]); left > 0 && tally.asked < turns; left--) {
          const number = ++tally.asked;
          body.messages.push(user(`Question ${number}?`));
          const { content, error } = await askUntilSettled(post, { ...body, stream: random() < 0.5 });
          if (error) (error.code === "send_unknown" ? tally.needHuman : tally.failed).push({ number, ...error });
          else if (content === answerTo(number)) tally.answered++;
          else tally.wrong.push({ number, content });
          onProgress(tally);
          if (error) break;
          body.messages.push({ role: "assistant", content });
        }
      }
    }

    let isOver = false;
    const clients = Promise.all(Array.from({ length: CLIENTS }, client)).finally(() => (isOver = true));
    for (let round = []; !isOver;) {
      await sleep(random() * LONGEST_CALM_MS);
      if (round.length === 0) round = Object.keys(KILLS);
      const [victim] = round.splice(random() * round.length, 1);
      await KILLS[victim](rig, pick);
      tally.kills[victim] = (tally.kills[victim] ?? 0) + 1;
    }
    await clients;
    const received = replica.prompts.map(({ text }) => askedIn(text));
    return { ...tally, duplicates: received.filter((number, index) => received.indexOf(number) !== index) };
  } finally {
    await rig.close();
  }
}

/** As agents do, it repeats a request after any failure but one that says to stop. */
async function askUntilSettled({ url, headers }, body) {
  const signal = AbortSignal.timeout(CLIENT_PATIENCE_MS);
  for (;;) {
    const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(body), signal })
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

function generator(seed) {
  let state = (seed % 2_147_483_646) + 1;
  const next = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
  next();
  return next;
}
