// The pinned Claude Code and ccr, each with an emptied environment and a temporary home.
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "./host.js";
import { freePort, run, start, until } from "./processes.js";

const MODULES = join(ROOT, "node_modules");
const CCR = join(MODULES, "@musistudio/claude-code-router/dist/cli.js");
const CLAUDE = join(MODULES, `@anthropic-ai/claude-code-${process.platform}-${process.arch}/claude`);

function sandbox(host, name) {
  const home = mkdtempSync(join(host.folder, `${name}-`));
  return { HOME: home, TMPDIR: home, PATH: `${dirname(process.execPath)}:/usr/bin:/bin` };
}

export async function startCcr(host) {
  const env = sandbox(host, "ccr");
  const port = await freePort();
  const provider = {
    name: "solweb",
    api_base_url: `${host.url}/v1/chat/completions`,
    api_key: host.token,
    models: ["sol-web-medium"],
  };
  const config = {
    HOST: "127.0.0.1",
    PORT: port,
    LOG: false,
    Providers: [provider],
    Router: { default: "solweb,sol-web-medium" },
  };
  mkdirSync(join(env.HOME, ".claude-code-router"));
  writeFileSync(join(env.HOME, ".claude-code-router/config.json"), JSON.stringify(config));
  const ccr = start(process.execPath, [CCR, "start"], { env, cwd: env.HOME });
  const url = `http://127.0.0.1:${port}`;
  await until("ccr", async () => (await fetch(`${url}/health`)).ok);
  return { url, close: () => ccr.kill() };
}

/** A Claude Code with a project folder of its own. `say` runs one prompt to its end. */
export function claudeCode(host, baseUrl) {
  const project = mkdtempSync(join(host.folder, "project-"));
  const env = {
    ...sandbox(host, "claude"),
    DISABLE_TELEMETRY: "1",
    DISABLE_ERROR_REPORTING: "1",
    DISABLE_AUTOUPDATER: "1",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    // From here on, as in the README.
    ANTHROPIC_BASE_URL: baseUrl,
    ANTHROPIC_AUTH_TOKEN: "unused",
    CLAUDE_CODE_MODEL_CAPABILITIES: "-mid_conv_system",
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: "90000",
    CLAUDE_CODE_DISABLE_TERMINAL_TITLE: "1",
  };
  async function say(prompt, ...more) {
    const permissions = ["--permission-mode", "acceptEdits", "--allowedTools=Bash,Read,Write,Edit"];
    const args = [
      "-p",
      "--model",
      "sol-web-medium",
      ...permissions,
      "--verbose",
      "--output-format",
      "stream-json",
      ...more,
      prompt,
    ];
    const { code, stdout, stderr } = await run(CLAUDE, args, { env, cwd: project });
    if (!stdout) throw new Error(`Claude Code exited with ${code}: ${stderr}`);
    const events = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    return {
      code,
      retries: events.filter(({ subtype }) => subtype === "api_retry").length,
      ...events.findLast(({ type }) => type === "result"),
    };
  }
  return { project, say };
}
