// The real Codex and Claude Code as a convergence's implementers, and the steps that their model is scripted with.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scriptedAgents } from "./models.js";
import { freePort } from "./processes.js";
import { candidate } from "./reviews.js";
import { ownScriptedRig } from "./testing.js";

export const offer = (summary) => ({ text: `Here it is.\n${JSON.stringify(candidate(summary))}` });
export const TOOLS = {
  codex: {
    shell: (cmd) => ({ tool: "exec_command", input: { cmd } }),
    write: (_, text) => TOOLS.codex.shell(`echo ${text} > ${text}.txt`),
    read: () => TOOLS.codex.shell("cat hello.txt"),
  },
  claude: {
    shell: (command) => ({ tool: "Bash", input: { command } }),
    write: (project, text) => ({ tool: "Write", input: { file_path: join(project, `${text}.txt`), content: text } }),
    read: (project) => ({ tool: "Read", input: { file_path: join(project, "hello.txt") } }),
  },
};

export const COMMIT = "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m mine";

/** A rig whose host runs the pinned agents on a scripted model, and a project under git. */
export async function withAgents(t, config, startRig = ownScriptedRig) {
  const rig = await startRig(t, { config: { transport: "websocket", port: await freePort(), ...config } });
  const { model, user } = await scriptedAgents(t, rig.host);
  rig.host.env = user.env;
  await rig.host.restart();
  writeFileSync(join(user.project, "hello.txt"), "\n");
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], {
      cwd: user.project,
      stdio: "pipe",
    });
  for (const args of [["init"], ["add", "."], ["commit", "-m", "First"]]) git(...args);
  return { ...rig, model, user, git };
}

/** Every process whose folder has a file of that name. */
export const processesIn = (mark) =>
  readdirSync("/proc").filter((id) => /^\d+$/.test(id) && existsSync(`/proc/${id}/cwd/${mark}`));
