// Child processes, and waiting for things.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const running = new Set();
process.on("exit", () => running.forEach(({ pid }) => signalGroup(pid, "SIGKILL")));

let cleanUp = async () => {};
export const onInterrupt = (action) => (cleanUp = action);
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => cleanUp().finally(() => process.exit(130)));

/** In a process group of its own, so that all it starts can be ended with it. */
export function start(command, args, options) {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], detached: true, ...options });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  return {
    pid: child.pid,
    stdin: child.stdin,
    output,
    ended: once(child, "close").then(([code]) => ({ code, ...output })),
    kill: trackGroup(child.pid, options?.env?.HOME, once(child, "exit")).kill,
  };
}

/** Has a process group ended with its `home`, or at the latest with this process. */
export function trackGroup(pid, home, exited) {
  const group = {
    pid,
    home,
    async kill(signal = "SIGKILL") {
      if (running.delete(group)) signalGroup(pid, signal);
      await exited;
    },
  };
  running.add(group);
  return group;
}

/** Ends all that has its home in `folder`, so that nothing writes there while it is removed. */
export function killAllIn(folder) {
  return Promise.all([...running].filter(({ home }) => home?.startsWith(folder)).map(({ kill }) => kill()));
}

export async function run(command, args, options) {
  const child = start(command, args, options);
  const result = await child.ended;
  await child.kill();
  return result;
}

function signalGroup(pid, signal) {
  try {
    process.kill(-pid, signal);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

/** Gives the first truthy value of `probe`. An error counts as not yet. */
export async function until(what, probe, limitMs = 45_000) {
  const deadline = performance.now() + limitMs;
  for (;;) {
    let cause;
    const value = await Promise.resolve()
      .then(probe)
      .catch((error) => void (cause = error));
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${what}`, { cause });
    await sleep(25);
  }
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
