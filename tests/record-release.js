// Uses every part of solweb, and keeps the data folder with what the operations say of it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BINARY } from "./rig/host.js";
import { projectOf, RELEASES } from "./rig/releases.js";
import { call, final, TOOLS, user } from "./rig/replies.js";
import { blocks, candidate, CONTRACT, reviewer, settles } from "./rig/reviews.js";
import { Rig } from "./rig/rig.js";
import { calls, cast, swarm, write } from "./rig/swarm.js";

/** Every key, so that none can be dropped. */
// prettier-ignore
const CONFIG = {
  transport: "auto", mode: "attach", browser: "chromium", browser_args: [], 'model_aliases."gpt-*"': "high",
  local_titles: true, "profiles.p.workspace": "/tmp", "profiles.p.trust": true, "profiles.p.model": "sol-web-high",
  "profiles.p.timeout": 60, "profiles.p.via": "ccr", parallel: 3, max_queue: 64, max_tabs: 8, preload: true, model: "sol-web-medium", restore_effort_s: 60,
  tab_idle_s: 1800,
  tab_timeout_s: 60, stall_s: 600, turn_budget_s: 7200, rate_limit_pause_s: 120, "context_tokens.instant": 41000,
  message_chars: 160000, project: "https://chatgpt.com/g/g-p-1f2e3d-work/project", temporary_chats: false,
  keep_days: 36500, keep_mib: 256, min_free_mib: 64, "review.rollover_messages": 120, "review.allowances.pro.day": 50,
  "review.allowances.pro.week": 200, "review.codex": "codex", "review.claude": "claude", "review.judgments": "off",
  "review.judge_url": "http://127.0.0.1:1", "monitor.every_s": 15, "monitor.stall_s": 5400, "swarm.max_workers": 6,
  "swarm.max_messages": 200, "swarm.task_messages": 40, "swarm.grace_s": 300, "swarm.sidecars": true,
  "roles.writer.capabilities": [], "roles.writer.effort": "high", "roles.writer.prompt": "You write.",
  "workspace.commands": ["npm test"], "workspace.all_commands": false, "workspace.network": false,
  "workspace.readable": [], "workspace.unblock": ["build"], "workspace.unsandboxed": false, "workspace.roots": [],
  ...Object.fromEntries(Object.entries({
    commands: ["make"], unblock: [], readable: [], all_commands: false, network: false, unsandboxed: false,
    max_workers: 2, max_messages: 50, task_messages: 20, sidecars: false,
  }).map(([key, value]) => [`projects."/srv/shop".${key}`, value])),
};

const version = execFileSync(BINARY, ["--version"], { encoding: "utf8" }).trim().split(" ")[1];
const [rig, project, readings] = [new Rig(), projectOf(version), []];
const later = (name, input = {}) => readings.push({ name, input });

async function api(name, input) {
  const output = await rig.host.api(name, input);
  assert.ok(!output.error?.code, `${name}: ${output.error?.message}`);
  return output;
}

async function useEndpoint({ host, replica }) {
  replica.reset({}, [call("Bash", { command: "ls" }), "Zoë says hi."]);
  await host.complete({ messages: [user("List the files.")], tools: TOOLS });
  await host.fetch("/v1/responses", { method: "POST", body: JSON.stringify({ model: "sol-web-medium", input: "Hi" }) });
  later("list_turns");
  for (const id of [1, 2]) later("get_turn", { id });
}

async function useSwarm({ host, replica }) {
  await api("swarm_task_create", { id: "hello", title: "Greet" });
  cast(replica, { "implementer hello": [calls(write("hello.txt", "hi")), final("Done.")] });
  const { code, stdout, stderr } = await swarm(host, project, "run").ended;
  assert.equal(code, 0, stdout + stderr);
  later("swarm_transcript", { job: "task/hello" });
  const workspace = project.path;
  const { id: lane } = await api("swarm_lane_start", { workspace, writes: ["open.txt"] });
  await api("write", { workspace, lane, path: "open.txt", content: "Unpublished." });
  await api("handoff_write", { workspace, text: "Go on with open.txt." });
  for (const name of ["swarm_lane_list", "handoff_read"]) later(name, { workspace });
  later("read", { workspace, lane, path: "open.txt" });
}

async function useReviewer({ replica }) {
  reviewer(replica, ["Yes.", blocks("Too long"), settles]);
  const review = (id) =>
    api("review_candidate_and_wait", { binding: "work", operation_id: id, ...CONTRACT, candidate: candidate(id) });
  const exchange = { binding: "questions", operation_id: "one", prompt: "Is it so?" };
  for (const { workflow_id } of [await api("exchange_and_wait", exchange), await review("two"), await review("three")])
    later("workflow_status", { workflow_id });
  for (const name of ["list_workflows", "list_conversations"]) later(name);
  later("exchange_and_wait", exchange);
}

async function useBoard() {
  const tasks = ["open", "staged", "asked"].map((id) => ({ id, title: id, payload: { id }, writes: [`db:${id}`] }));
  await api("swarm_task_import", { tasks: [...tasks, { id: "last", title: "Last", depends_on: ["asked"] }] });
  await api("swarm_task_fanout", { title: "Shard", shards: [{ payload: 1 }, { payload: 2 }] });
  const edges = [{ from: "staged", to: "last", condition: { source: "task_result", op: "truthy" } }];
  await api("swarm_graph_create", { activate: true, nodes: [{ id: "staged" }, { id: "last" }], edges });
  const { id: superstep_id } = await api("swarm_superstep_begin", { task_ids: ["staged"] });
  const held = { task_id: "staged", lease: (await api("swarm_task_claim", { worker: "w", task_id: "staged" })).lease };
  const { fingerprint } = await api("swarm_task_step_acquire", { ...held, step: "build" });
  await api("swarm_task_step_complete", { ...held, fingerprint, result: "built" });
  await api("swarm_superstep_stage", { ...held, superstep_id, result: true, writes: { phase: "two" } });
  await api("swarm_superstep_commit", { superstep_id });
  await api("swarm_interrupt_create", { task_id: "asked", question: "Which?", options: ["A", "B"] });
  await api("swarm_checkpoint_create", { label: "Released" });
  for (const kind of ["task", "status", "event", "interrupt", "graph", "superstep", "checkpoint"])
    later(`swarm_${kind}_list`);
  for (const task_id of ["hello", "staged", "asked"]) later("swarm_task_get", { task_id });
  later("swarm_graph_get");
  later("swarm_task_step_fingerprint", { task_id: "staged", step: "build" });
}

try {
  const { host } = await rig.start({
    config: CONFIG,
    files: { "page.toml": "[generations.shell]\nsend = 'button[type=\"submit\"]'\n" },
  });
  for (const use of [useEndpoint, useSwarm, useReviewer, useBoard]) await use(rig);
  for (const reading of readings) reading.output = await api(reading.name, reading.input);
  await host.cli("stop");
  const folder = join(RELEASES, version);
  mkdirSync(folder, { recursive: true });
  writeFileSync(
    join(folder, "calls.jsonl"),
    readings.map((it) => `${JSON.stringify(it).replaceAll(host.home, "<data>")}\n`).join(""),
  );
  const kept = "config.toml page.toml solweb.db* workspaces";
  execFileSync("sh", ["-c", `tar --numeric-owner -czf "$0" ${kept}`, join(folder, "data.tar.gz")], { cwd: host.home });
} finally {
  await rig.close();
  project.remove();
}
