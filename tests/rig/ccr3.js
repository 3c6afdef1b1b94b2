// The pinned ccr 3, which `scripts/install-test-tools ccr3` installs.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { outcomeOf, terminal } from "./clients.js";
import { ROOT } from "./host.js";
import { freePort, trackGroup } from "./processes.js";

const FOLDER = join(ROOT, "node_modules/.ccr3");
const PROGRAMS = { ccr: join(FOLDER, "package/dist/main/cli.js"), node: join(FOLDER, "node/bin/node") };
const PRINT = ["-p", "--allowedTools=Bash", "--verbose", "--output-format", "stream-json"];
/** Before it starts the agent, ccr gives its own gateway 1.2 s to answer, which a busy machine can miss. */
const SLOW_GATEWAY = /cannot serve solweb right now \(HTTP 0\)/;
const MAX_LAUNCHES = 10;

/** A user's terminal with a ccr 3 that has never run. Its only settings are free ports. */
export async function ccr3Terminal(host) {
  assert.ok(existsSync(PROGRAMS.ccr), "ccr 3 is missing; run `scripts/install-test-tools ccr3`");
  const shell = terminal(host, PROGRAMS);
  const folder = join(shell.env.HOME, ".claude-code-router");
  mkdirSync(folder);
  writeFileSync(join(folder, "config.json"), JSON.stringify({ PORT: await freePort() }));

  let service;
  return {
    ...shell,
    folder,
    async startService() {
      const { code, stderr } = await shell.run("ccr", "start", "--port", String(await freePort()));
      assert.equal(code, 0, stderr);
      // The service leads a process group of its own.
      service = trackGroup(JSON.parse(readFileSync(join(folder, "service.json"), "utf8")).pid, shell.env.HOME);
    },
    async stopService() {
      assert.equal((await shell.run("ccr", "stop")).code, 0);
      await service.kill();
    },
    /** Runs one prompt to its end in the Claude Code that `ccr solweb` starts. */
    async say(prompt, ...more) {
      for (let launches = 1; ; launches++) {
        const run = await shell.run("ccr", "solweb", "--", ...PRINT, ...more, prompt);
        if (!SLOW_GATEWAY.test(run.stderr) || launches === MAX_LAUNCHES) return outcomeOf(run);
      }
    },
  };
}
