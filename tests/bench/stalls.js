// What one long write costs those who are not writing.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { user } from "../rig/replies.js";
import { row, timed, withRig } from "./measuring.js";

const task = (_, n) => ({ id: `n${n}`, title: `Task ${n}`, depends_on: n % 4 === 3 ? [`n${n - 1}`] : [] });
const body = JSON.stringify({ tasks: Array.from({ length: 100_000 }, task) });

await withRig({}, async ({ host, replica }) => {
  let isImporting = true;
  const pause = () => isImporting && sleep(40);
  replica.reset({}, [{ pieces: Array.from({ length: 3000 }, () => ["word ", pause]).flat() }]);
  const response = await host.post({ messages: [user("Talk.")], stream: true });
  const arrivals = [];
  const streamed = response.body.pipeTo(new WritableStream({ write: () => void arrivals.push(performance.now()) }));

  const start = performance.now();
  const imported = host.fetch("/api/swarm_task_import", { method: "POST", body }).finally(() => (isImporting = false));
  const calls = [];
  while (isImporting) {
    calls.push(await timed(() => Promise.all([host.api("status"), host.api("swarm_task_count")])));
    await sleep(100);
  }
  const end = performance.now();
  assert.equal((await imported).status, 200);
  await streamed;
  const times = [start, ...arrivals.filter((at) => at > start && at < end), end];
  const gap = Math.max(...times.slice(1).map((at, index) => at - times[index]));
  row("A stream's longest gap during an import", gap, "ms", "The import", end - start);
  row("The slowest `status` call during it", Math.max(...calls), "ms", "The import", end - start);
});
