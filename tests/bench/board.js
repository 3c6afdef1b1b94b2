// What the board costs.
import { closeSync, fsyncSync, openSync, writeSync } from "node:fs";
import { createConnection } from "node:net";
import { join } from "node:path";
import { Host } from "../rig/host.js";
import { median, row } from "./measuring.js";

const hosts = [];

/** A kept-alive connection, by hand: Node's own HTTP clients would take as much of the two cores as the host. */
function connect({ port, token }) {
  const socket = createConnection({ port, host: "127.0.0.1", noDelay: true }).unref().setEncoding("latin1");
  let [received, answer] = ["", undefined];
  socket.on("data", (data) => {
    received += data;
    const body = received.indexOf("\r\n\r\n") + 4;
    if (body < 4 || received.length < body + Number(received.match(/content-length: (\d+)/)[1])) return;
    answer(JSON.parse(received.slice(body)));
    received = "";
  });
  return async (name, input) => {
    const body = JSON.stringify(input);
    const headers = `host: 127.0.0.1\r\nauthorization: Bearer ${token}\r\ncontent-length: ${body.length}`;
    socket.write(`POST /api/swarm_task_${name} HTTP/1.1\r\n${headers}\r\n\r\n${body}`);
    const output = await new Promise((resolve) => (answer = resolve));
    if (output.error) throw new Error(output.error.message);
    return output;
  };
}

async function boardOf(count) {
  const host = new Host();
  hosts.push(await host.serve());
  const task = (_, n) => ({
    id: `n${n}`,
    title: `Task ${n}`,
    priority: n % 5,
    role: ["implementer", "tester", null][n % 3],
    capabilities: n % 7 ? [] : ["gpu"],
    depends_on: n % 4 === 3 ? [`n${n - 1}`] : [],
    writes: [`src/${n}.rs`],
  });
  await connect(host)("import", { tasks: Array.from({ length: count }, task) });
  return host;
}

/** Gives the time that the claim took. */
async function pair(api, worker) {
  const start = performance.now();
  const { task, lease } = await api("claim", { worker, role: "tester" });
  const time = performance.now() - start;
  await api("release", { task_id: task.id, lease, status: "done", result: { ok: true } });
  return time;
}

async function pairsPerSecond(host, clients, pairs) {
  const start = performance.now();
  const work = async (_, client) => {
    const api = connect(host);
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

try {
  const [small, large] = [await boardOf(1000), await boardOf(100_000)];
  const [times, apis] = [[[], []], [small, large].map(connect)];
  for (let round = 0; round < 500; round++)
    for (const [index, api] of apis.entries()) times[index].push(await pair(api, "w"));
  const [few, many] = times.map(median);
  row("A claim among 100,000 tasks", many, "ms", "Among 1,000", few);

  const together = await pairsPerSecond(large, 16, 16_000);
  const flushes = flushesPerSecond(hosts[0].folder, 2000) / 2;
  row("Claim and release, 16 clients", together, "pairs/s", "Two bare writes, each flushed", flushes);
} finally {
  await Promise.all(hosts.map((host) => host.close()));
}
