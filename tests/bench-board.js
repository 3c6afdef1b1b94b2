// What the board costs. Each figure stands beside a baseline from the same run.
import { closeSync, fsyncSync, openSync, writeSync } from "node:fs";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { Host } from "./rig/host.js";

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const hosts = [];

/** Gives a function that runs an operation. `fetch` would cost the client more than the host spends. */
async function boardOf(count) {
  const host = new Host();
  hosts.push(await host.serve());
  const options = {
    method: "POST",
    agent: new Agent({ keepAlive: true }),
    headers: { authorization: `Bearer ${host.token}` },
  };
  const { url } = host;
  const api = async (name, input) => {
    const [response] = await once(
      request(`${url}/api/swarm_task_${name}`, options).end(JSON.stringify(input)),
      "response",
    );
    const output = await json(response);
    if (response.statusCode !== 200) throw new Error(output.error.message);
    return output;
  };
  const task = (_, n) => ({
    id: `n${n}`,
    title: `Task ${n}`,
    priority: n % 5,
    role: ["implementer", "tester", null][n % 3],
    capabilities: n % 7 ? [] : ["gpu"],
    depends_on: n % 4 === 3 ? [`n${n - 1}`] : [],
    writes: [`src/${n}.rs`],
  });
  await api("import", { tasks: Array.from({ length: count }, task) });
  return api;
}

/** Gives the time that the claim took. */
async function pair(api, worker) {
  const start = performance.now();
  const { task, lease } = await api("claim", { worker, role: "tester" });
  const time = performance.now() - start;
  await api("release", { task_id: task.id, lease, status: "done", result: { ok: true } });
  return time;
}

async function pairsPerSecond(api, clients, pairs) {
  const start = performance.now();
  const work = async (_, client) => {
    for (let done = 0; done < pairs / clients; done++) await pair(api, `w${client}`);
  };
  await Promise.all(Array.from({ length: clients }, work));
  return (pairs * 1000) / (performance.now() - start);
}

function flushesPerSecond(folder, count) {
  const [file, start] = [openSync(join(folder, "flushed"), "w"), performance.now()];
  for (let done = 0; done < count; done++) (writeSync(file, Buffer.alloc(4096)), fsyncSync(file));
  closeSync(file);
  return (count * 1000) / (performance.now() - start);
}

const row = (name, figure, value, baseline) =>
  console.log(`| ${name} | ${figure} | ${(value / baseline).toFixed(2)} |`);

try {
  console.log("\n| Board | Figure | Ratio |\n|---|---|---|");
  const [small, large] = [await boardOf(1000), await boardOf(100_000)];
  const times = [[], []];
  for (let round = 0; round < 500; round++)
    for (const [index, api] of [small, large].entries()) times[index].push(await pair(api, "w"));
  const [few, many] = times.map(median);
  row("A claim among 1,000 tasks (baseline)", `${few.toFixed(2)} ms`, few, few);
  row("A claim among 100,000 tasks", `${many.toFixed(2)} ms`, many, few);

  const [alone, together] = [await pairsPerSecond(large, 1, 2000), await pairsPerSecond(large, 16, 16_000)];
  row("Claim and release, 1 client (baseline)", `${alone.toFixed(0)} pairs/s`, alone, alone);
  row("Claim and release, 16 clients", `${together.toFixed(0)} pairs/s`, together, alone);
  const flushes = flushesPerSecond(hosts[0].folder, 2000) / 2;
  row("Two bare writes to the disk, each flushed", `${flushes.toFixed(0)} pairs/s`, flushes, alone);
} finally {
  await Promise.all(hosts.map((host) => host.close()));
}
