// What solweb adds to a turn. Each figure stands beside the obvious design's, from the same run.
import { cpus } from "node:os";
import { Rig } from "./rig/rig.js";
import { call, result, system, TOOLS, user } from "./rig/replies.js";

const code = (bytes) => "    const total = items.reduce(add, 0); // sum\n".repeat(bytes).slice(0, bytes);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** From the end of each reply until the next prompt is at the replica. */
async function stepGaps({ host, replica }, steps, rewritesHistory) {
  replica.reset({}, () => call("Bash", { command: "ls" }));
  const messages = [system(code(40_000)), user("Go on.")];
  for (let step = 0; step <= steps; step++) {
    if (rewritesHistory) messages[1] = user(`Go on. ${step}`);
    const { message } = await host.complete({ messages, tools: TOOLS });
    messages.push(message, result(message.tool_calls[0], code(1000)));
  }
  return replica.prompts.slice(1).map((prompt, index) => prompt.receivedAt - replica.prompts[index].endedAt);
}

/** From the request until a 145 KB prompt is at the replica, a new tab's load included. */
async function longSends({ host, replica }, generation, count) {
  const times = [];
  for (let index = 0; index < count; index++) {
    replica.reset({ generation });
    const start = performance.now();
    await host.ask(`${index}\n${code(145_000)}`);
    times.push(replica.prompts[0].receivedAt - start);
  }
  return times;
}

async function withRig(transport, measure, pageOverride = "") {
  const rig = new Rig();
  try {
    await rig.start({ config: { transport, tab_timeout_s: 600 }, files: { "page.toml": pageOverride } });
    await rig.host.ask("Warm up.");
    return median(await measure(rig));
  } finally {
    await rig.close();
  }
}

function row(name, ms, baseline) {
  console.log(`| ${name} | ${ms.toFixed(0)} | ${(ms / baseline).toFixed(3)} |`);
}

console.log(`${cpus().length} × ${cpus()[0].model}\n\n| Measure | Median, ms | Ratio |\n|---|---|---|`);
const replayed = await withRig("native", (rig) => stepGaps(rig, 9, true));
row("Between steps, replaying into a new chat (baseline)", replayed, replayed);
for (const transport of ["native", "websocket"]) {
  row(`Between steps, ${transport}`, await withRig(transport, (rig) => stepGaps(rig, 41, false)), replayed);
}
const typed = await withRig(
  "native",
  (rig) => longSends(rig, "classic", 1),
  '[generations.classic]\ninsertion = ["text"]',
);
row("145 KB prompt, inserted as if typed (baseline)", typed, typed);
for (const generation of ["classic", "dil"]) {
  row(`145 KB prompt, ${generation} page`, await withRig("native", (rig) => longSends(rig, generation, 7)), typed);
}
