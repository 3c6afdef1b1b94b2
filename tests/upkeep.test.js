// Registering the reviewer, keeping watch over the host, and upgrading.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { terminal } from "./rig/clients.js";
import { BINARY } from "./rig/host.js";
import { run, start, until } from "./rig/processes.js";
import { ownHost } from "./rig/testing.js";

const WAITING = { binding: "a", prompt: "There is no browser.", operation_id: "1" };

for (const [client, file, other, timeout] of [
  [
    "claude",
    ".claude.json",
    '{"theme": "mine", "mcpServers": {"solweb": {"command": "other"}}}',
    /"timeout": 29100000/,
  ],
  [
    "codex",
    ".codex/config.toml",
    '# mine\r\n[mcp_servers.solweb]\r\ncommand = "other"\r\n',
    /tool_timeout_sec = 29100\r\n/,
  ],
  [
    "zcode",
    ".zcode/cli/config.json",
    '\ufeff{// mine\n"mcp": {"servers": {"solweb": {"command": "other"}}}}',
    /"timeoutMs": 29100000/,
  ],
]) {
  test(`connect ${client} --mcp registers once, replaces only by force, and is checked by doctor`, async (t) => {
    const user = terminal(ownHost(t));
    const [path, skill] = [join(user.env.HOME, file), join(user.env.HOME, `.${client}/skills/solweb-review/SKILL.md`)];
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, other);
    const connect = (...more) => user.run("solweb", "connect", client, "--mcp", ...more);
    const doctor = async () => (await user.run("solweb", "doctor")).stdout;
    assert.match((await connect()).stderr, /different entry.*--force/);
    assert.match(await doctor(), /warning +mcp/);
    await connect("--force", "--dry-run");
    assert.deepEqual([readFileSync(path, "utf8"), existsSync(skill)], [other, false]);

    assert.equal((await connect("--force")).code, 0);
    for (const pattern of [timeout, /mine/, /"consult"/]) assert.match(readFileSync(path, "utf8"), pattern);
    assert.match(readFileSync(skill, "utf8"), /^---\nname: solweb-review/);
    assert.match((await connect()).stdout, /^\S.* is set up already.\n$/);
    assert.match(await doctor(), /ok +mcp/);
    if (client === "codex")
      assert.equal(
        JSON.parse((await user.run("codex", "mcp", "get", "solweb", "--json")).stdout).tool_timeout_sec,
        29_100,
      );

    assert.equal((await user.run("solweb", "setup", "--undo")).code, 0);
    assert.deepEqual([/"consult"/.test(readFileSync(path, "utf8")), existsSync(skill)], [false, false]);
    assert.match(readFileSync(path, "utf8"), /mine/);
  });
}

test("connect codex --mcp keeps the user's rules when it renews its own entry", async (t) => {
  const user = terminal(ownHost(t));
  const path = join(user.env.HOME, ".codex/config.toml");
  await user.run("solweb", "connect", "codex", "--mcp");
  const rule = 'default_tools_approval_mode = "prompt" # mine\n';
  const entry = readFileSync(path, "utf8").match(/\[mcp_servers.solweb\][^]*?tool_timeout_sec.*\n/)[0];
  writeFileSync(path, entry.replace('"consult"', '"review"') + rule);
  assert.equal((await user.run("solweb", "connect", "codex", "--mcp")).code, 0);
  const renewed = readFileSync(path, "utf8");
  assert.ok(renewed.includes(rule) && renewed.includes('"consult"') && !renewed.includes('"approve"'), renewed);
});

test("the monitor only records in shadow mode, and in safe mode restarts a dead host but no stopped one", async (t) => {
  const host = ownHost(t, { "monitor.every_s": 1, "monitor.stall_s": 2 });
  const monitor = async (...args) => (await host.cli("monitor", ...args)).stdout;
  const seen = (key, isSo = () => true) =>
    until(key, async () =>
      JSON.parse(await monitor("incidents", "--json")).incidents.find((it) => it.key.startsWith(key) && isSo(it)),
    );
  try {
    await host.serve();
    await monitor("start", "--no-service");
    await host.api("start_exchange", WAITING);
    await host.api("swarm_interrupt_create", {
      task_id: (await host.api("swarm_task_create", { title: "A" })).id,
      question: "Secret?",
    });
    await seen("stall/");
    assert.match(await monitor("status"), /shadow mode[^]*t1 has a question/);
    await host.process.kill();
    assert.equal((await seen("host_dead")).action, null);
    assert.equal((await host.cli("status")).code, 1);

    await monitor("start", "--no-service", "--mode", "safe");
    assert.equal((await seen("host_dead", (it) => it.ended_at)).action, "It was started again.");
    assert.match((await seen("person/", (it) => it.action)).action, /notif/);
    await host.cli("stop");
    await until("quiet", async () => !(await monitor("status")).includes("Open"));
    assert.equal((await host.cli("status")).code, 1);
  } finally {
    assert.equal(await monitor("stop"), "The monitor has stopped.\n");
  }
  assert.equal(await monitor("status"), "No monitor is running.\n");
});

test("the monitor notifies, and keeps the machine awake only while it runs", async (t) => {
  const host = await ownHost(t, { "monitor.every_s": 1, "monitor.stall_s": 1 }).serve();
  const user = terminal(host);
  const said = (name) => readFileSync(join(user.env.HOME, name), "utf8");
  writeFileSync(user.path("notify-send"), '#!/bin/sh\necho "$@" > "$HOME/notified"\n', { mode: 0o755 });
  const inhibit = '#!/bin/sh\necho held > "$HOME/awake"\ncat\necho released > "$HOME/awake"\n';
  writeFileSync(user.path("systemd-inhibit"), inhibit, { mode: 0o755 });
  await host.api("start_exchange", WAITING);
  try {
    await user.run("solweb", "monitor", "start", "--no-service", "--mode", "safe", "--keep-awake");
    await until("a notification", () => /solweb needs you The review \S+ has stalled/.test(said("notified")));
    await until("the inhibitor", () => said("awake") === "held\n");
  } finally {
    await user.run("solweb", "monitor", "stop");
  }
  await until("its end", () => said("awake") === "released\n");
});

test("the monitor's unit quotes its paths, and a service that will not start leaves a plain process", async (t) => {
  const user = terminal(ownHost(t));
  const standIn = '#!/bin/sh\ncp "$HOME"/.config/systemd/user/*.service "$HOME/unit"\ntest "$2" != start\n';
  writeFileSync(user.path("systemctl"), standIn, { mode: 0o755 });
  const { stdout } = await user.run("solweb", "monitor", "start");
  await user.run("solweb", "monitor", "stop");
  assert.match(stdout, /No service could be installed[^]*running in shadow mode/);
  const unit = readFileSync(join(user.env.HOME, "unit"), "utf8");
  assert.match(
    unit,
    /"SOLWEB_HOME=.*données solweb"[^]*ExecStart="\/.*" monitor watch --mode shadow\nKillMode=process/,
  );
});

test("an upgrade takes over from an idle host only, and an older MCP process then changes nothing", async (t) => {
  const host = ownHost(t);
  const [older, bytes] = [join(host.folder, "solweb"), readFileSync(BINARY)];
  const version = (await host.cli("--version")).stdout.trim().split(" ")[1];
  const stamp = `solweb-version/${version}`;
  for (let at; (at = bytes.indexOf(stamp)) >= 0;) bytes.write(stamp.replace(/\d/g, "0"), at);
  writeFileSync(older, bytes, { mode: 0o755 });
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: older, args: ["mcp"], env: host.env, stderr: "ignore" }));
  t.after(() => client.close());
  const use = async (name, input) => (await client.callTool({ name, arguments: input })).structuredContent;

  const { workflow_id } = await use("start_exchange", WAITING);
  assert.match((await run(BINARY, ["serve"], { env: host.env })).stderr, /already running/);
  assert.match((await run(BINARY, ["ask", "Hi"], { env: host.env })).stderr, /older host is still at work/);
  await use("cancel_workflow", { workflow_id });
  assert.notEqual(host.read("host.version"), stamp);
  host.process = start(BINARY, ["serve"], { env: host.env });
  await until("the new host", () => host.process.output.stdout.includes("is serving"));

  assert.equal((await use("swarm_task_create", { title: "A" })).error.code, "restart_required");
  assert.equal((await use("swarm_task_count")).total, 0);
});
