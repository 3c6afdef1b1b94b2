// The built binary, on a data folder and a home of its own.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { killAllIn, run, start, until } from "./processes.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BINARY = process.env.SOLWEB_BINARY ?? join(ROOT, "target/debug/solweb");
// What a workspace's commands can find.
const COMMANDS_PATH = `${dirname(process.execPath)}:/usr/bin:/bin`;

export class Host {
  folder = mkdtempSync(join(tmpdir(), "solweb-"));
  userHome = join(this.folder, "Zoë O'Neil");
  home = join(this.userHome, "données solweb");
  env = { HOME: this.userHome, SOLWEB_HOME: this.home };

  constructor(config, binary = BINARY) {
    this.binary = binary;
    mkdirSync(this.home, { recursive: true, mode: 0o700 });
    this.configure(config);
  }

  configure(config) {
    const entries = Object.entries({ port: 0, send_gap_ms: 0, ...config });
    this.write("config.toml", entries.map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`).join(""));
  }

  read = (name) => readFileSync(join(this.home, name), "utf8");
  write = (name, text) => writeFileSync(join(this.home, name), text);
  cli = (...args) => run(this.binary, args, { env: this.env });

  get port() {
    return Number(this.read("host.port"));
  }

  get token() {
    return this.read("token");
  }

  get url() {
    return `http://127.0.0.1:${this.port}`;
  }

  async serve(...args) {
    this.process = start(this.binary, ["serve", ...args], { env: { PATH: COMMANDS_PATH, ...this.env } });
    const { output, ended } = this.process;
    let hasEnded = false;
    ended.then(() => (hasEnded = true));
    await until("the host", () => hasEnded || output.stdout.includes("is serving"));
    if (hasEnded) throw new Error(`the host ended: ${output.stderr}`);
    return this;
  }

  fetch(path, init = {}) {
    return fetch(this.url + path, { ...init, headers: { authorization: `Bearer ${this.token}`, ...init.headers } });
  }

  async health() {
    return (await this.fetch("/healthz")).json();
  }

  async countTokens(text) {
    const body = JSON.stringify({ model: "sol-web-medium", messages: [{ role: "user", content: text }] });
    return (await (await this.fetch("/v1/messages/count_tokens", { method: "POST", body })).json()).input_tokens;
  }

  connected() {
    return until("a browser to connect", async () => (await this.health()).ok);
  }

  post(body, init) {
    const json = JSON.stringify({ model: "sol-web-medium", ...body });
    return this.fetch("/v1/chat/completions", { method: "POST", body: json, ...init });
  }

  /** Gives the status, the body's fields, and the message. */
  async complete(body, init) {
    const response = await this.post(body, init);
    const reply = await response.json();
    return { status: response.status, headers: response.headers, ...reply, message: reply.choices?.[0].message };
  }

  ask(content, more) {
    return this.complete({ messages: [{ role: "user", content }], ...more });
  }

  /** Runs an operation, and gives its output or its error. */
  async api(name, input = {}) {
    return (await this.fetch(`/api/${name}`, { method: "POST", body: JSON.stringify(input) })).json();
  }

  async lastTurn() {
    return (await this.api("list_turns")).turns.at(-1);
  }

  /** Waits until the site has taken the latest turn's prompt, and the host knows. */
  sentTurn() {
    return until("a sent turn", async () => {
      const turn = await this.lastTurn();
      return turn.state === "waiting" && turn.message_id && turn.url && turn;
    });
  }

  /** `signal` ends the host in place of `solweb stop`. It needs the WebSocket, or the browser would start one. */
  async restart(signal) {
    await (signal ? this.process.kill(signal) : this.cli("stop"));
    await this.serve();
    await this.connected();
  }

  async close() {
    // This also ends a host that the browser started.
    await this.cli("stop");
    await this.process?.kill();
    // A test's own `after` hooks run later than the rig's.
    await killAllIn(this.folder);
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
