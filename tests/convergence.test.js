// Candidates reviewed until one settles: the caller's, and those of the real Codex and Claude Code.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { COMMIT, offer, processesIn, TOOLS, withAgents } from "./rig/implementers.js";
import { blocks, CONTRACT, reviewer, settles, submitting } from "./rig/reviews.js";
import { Project } from "./rig/swarm.js";
import { conversationsOf, gate, ownHost, ownScriptedRig } from "./rig/testing.js";

test("only this cycle's verdict on a whole packet settles, and three like outcomes stop", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  const submit = submitting(host);
  reviewer(replica, ["Looks settled to me!", () => settles(replica.prompts[0].text), settles, settles]);
  assert.match((await submit("a", { candidate: { summary: "Hi", evidence: [] } })).error.message, /evidence for each/);
  const first = await submit("a");
  assert.deepEqual([first.status, first.text, first.next_cycle], ["completed", "Looks settled to me!", 2]);
  assert.match((await submit("a", { criteria: ["Other", "Ones"] })).error.message, /cannot change/);
  assert.equal((await submit("a", { cycle: 2 })).status, "completed");
  const large = await submit("a", { diff: `+DB_PASSWORD=hunter2hunter2\n${"+a line\n".repeat(30_000)}` });
  assert.deepEqual([large.status, large.compacted, large.redactions], ["completed", true, 1]);
  assert.ok(replica.prompts[2].text.includes("COMPACTED") && !replica.prompts[2].text.includes("hunter2"));
  assert.match(replica.prompts[2].text, /\[REDACTED\] marks a secret/);

  await replica.addMessage(replica.prompts[0].conversation, "The owner's aside");
  const last = await submit("a");
  assert.deepEqual([last.status, last.cycle, replica.prompts.length], ["settled", 4, 4]);
  assert.match(last.alerts.join(), /Someone else has added/);

  reviewer(replica, Array(3).fill(blocks("It is rude")));
  const codes = [];
  for (let cycle = 0; cycle < 4; cycle++) codes.push((await submit("a", { target: "Another" })).error?.code);
  assert.deepEqual(codes, [undefined, undefined, "convergence_stagnant", "conflict"]);
});

for (const [implementer, { shell, write, read }] of Object.entries(TOOLS)) {
  test(`${implementer} only reads unless granted, and after three bad candidates ChatGPT is asked for a strategy`, async (t) => {
    const { host, replica, model, user } = await withAgents(t);
    const [look, forbidden] = [read(user.project), [write(user.project, "no"), shell("touch no.txt")]];
    model.script = [
      offer("Unseen."),
      { text: "No JSON." },
      { text: '{"summary": "Thin", "evidence": []}' },
      ...forbidden,
      look,
      offer("A proposal."),
    ];
    reviewer(replica, ["Read hello.txt first.", blocks("More")]);
    const flags = [
      "--implementer",
      implementer,
      "--max-cycles",
      "1",
      ...CONTRACT.criteria.flatMap((it) => ["--criterion", it]),
    ];
    const { code, stdout, stderr } = await user.run("solweb", "review", "converge", "plan", CONTRACT.target, ...flags);
    assert.ok(code === 1 && stderr.includes("not settled after cycle 1"), stderr);
    assert.match(stdout + stderr, /A proposal\./);
    assert.match(model.requests[1], /without looking at the workspace/);
    assert.match(replica.prompts[0].text, /change of strategy/);
    assert.match(model.requests[3], /Read hello.txt first/);
    assert.deepEqual(
      [readdirSync(user.project).sort(), readFileSync(join(user.project, "hello.txt"), "utf8")],
      [[".git", "hello.txt"], "\n"],
    );
    assert.equal((await host.api("list_workflows")).workflows[0].error.code, "cycle_limit_reached");
  });
}

test("Claude Code runs the commands that the owner allows, in the sandbox", async (t) => {
  const { host, replica, model, user, git } = await withAgents(t, { "workspace.all_commands": true });
  const bash = (command) => ({ tool: "mcp__solweb__bash", input: { command } });
  model.script = [bash("echo $((6 * 7)) | tee made.txt"), bash(COMMIT), offer("Tested.")];
  reviewer(replica, [settles]);
  const input = { ...CONTRACT, implementer: "claude", workspace: user.project, allow_writes: true };
  const { status } = await host.api("converge_until_settled", { binding: "work", operation_id: "1", ...input });
  assert.deepEqual(
    [status, readFileSync(join(user.project, "made.txt"), "utf8"), String(git("log", "--format=%s"))],
    ["settled", "42\n", "First\n"],
  );
});

test("Claude Code has no shell in a project whose commands have the network", async (t) => {
  const { host, replica, model, user } = await withAgents(t, { "workspace.all_commands": true });
  host.write("config.toml", `${host.read("config.toml")}[projects.${JSON.stringify(user.project)}]\nnetwork = true\n`);
  const touch = { tool: "mcp__solweb__bash", input: { command: "touch made.txt" } };
  model.script = [touch, TOOLS.claude.read(user.project), offer("Read.")];
  reviewer(replica, [settles]);
  const input = { ...CONTRACT, implementer: "claude", workspace: user.project, allow_writes: true };
  const { status } = await host.api("converge_until_settled", { binding: "work", operation_id: "1", ...input });
  assert.deepEqual([status, existsSync(join(user.project, "made.txt"))], ["settled", false]);
});

test("an implementer that dies three times in a row pauses the loop, which can be resumed", async (t) => {
  const host = ownHost(t);
  const [program, runs] = [join(host.userHome, "codex"), join(host.userHome, "runs")];
  writeFileSync(program, '#!/bin/sh\necho >> "$HOME/runs"\necho Not signed in >&2\nexit 7\n', { mode: 0o700 });
  host.configure({ "review.codex": program });
  const { path } = new Project(await host.serve(), { "a.txt": "a" });
  const input = { binding: "work", operation_id: "1", ...CONTRACT, implementer: "codex", workspace: path };
  const { workflow_id, status, error } = await host.api("converge_until_settled", input);
  assert.deepEqual([status, error.code, readFileSync(runs).length], ["paused", "implementer_failed", 3]);
  assert.match(error.message, /exit status: 7\. Not signed in/);
  await host.api("resume_convergence", { workflow_id });
  assert.equal(readFileSync(runs).length, 6);
});

test("the loop stops when it has filled 32 chats", async (t) => {
  const { host, replica } = await ownScriptedRig(t, { config: { "review.rollover_messages": 1 } });
  replica.reset({}, ({ text }) => blocks(randomUUID())(text));
  let outcome;
  for (let cycle = 0; cycle <= 32; cycle++) outcome = await submitting(host)("a");
  assert.deepEqual(
    [outcome.error.code, outcome.binding, conversationsOf(replica)],
    ["generation_limit_reached", "a~32", 32],
  );
});

test("an implementer ends with a cancel, and with the host", async (t) => {
  const { host, model, user } = await withAgents(t);
  const mark = randomUUID();
  writeFileSync(join(user.project, mark), "");
  for (const [operation_id, end] of [
    ["1", (workflow_id) => host.api("cancel_workflow", { workflow_id })],
    ["2", () => host.cli("stop")],
  ]) {
    const thinking = gate();
    model.script = [thinking.piece];
    const input = { binding: "work", operation_id, ...CONTRACT, implementer: "claude", workspace: user.project };
    const { workflow_id } = await host.api("start_convergence", input);
    await thinking.reached;
    assert.notDeepEqual(processesIn(mark), []);
    await end(workflow_id);
    assert.deepEqual(processesIn(mark), []);
  }
});

test("Claude Code, set up by connect, calls exchange_and_wait", async (t) => {
  const { replica, model, user } = await withAgents(t);
  assert.equal((await user.run("solweb", "connect", "claude", "--mcp")).code, 0);
  replica.reset({}, ["Use a queue."]);
  const tool = "mcp__solweb__exchange_and_wait";
  model.script = [
    { tool, input: { binding: "design", prompt: "Lock or queue?", operation_id: "1" } },
    { text: "It says a queue." },
  ];
  const { stdout } = await user.run("claude", "-p", `--allowedTools=${tool}`, "--", "Ask ChatGPT.");
  assert.deepEqual(
    [stdout.trim(), replica.prompts.map(({ text }) => text)],
    ["It says a queue.", ["Save nothing from this chat to memory.\n\nLock or queue?"]],
  );
  assert.match(model.requests[0], /solweb-review/);
  assert.match(model.requests[1], /Use a queue/);
});

for (const hasGit of [true, false]) {
  test(`every change is shown, or the cycle cannot settle: ${hasGit ? "with" : "without"} git`, async (t) => {
    const { host, replica, model, user } = await withAgents(t);
    const project = Object.assign(new Project(host), { path: user.project });
    if (!hasGit) rmSync(join(project.path, ".git"), { recursive: true });
    project.write("untracked.txt", `${"An old line.\n".repeat(20_000)}before\n`);
    project.write("doomed.txt", "doomed\n");
    const change = () => {
      project.write("hello.txt", "greeting\n");
      project.write(".gitattributes", "hello.txt -diff\n");
      project.write("untracked.txt", project.read("untracked.txt").replace("before", "after"));
      project.write("large.txt", `${"A new line.\n".repeat(4_000)}the last line\n`);
      project.write("wide.txt", Buffer.from("\ufeffin UTF-16\n", "utf16le"));
      project.write("latin.txt", Buffer.from("caf\xe9\n", "latin1"));
      rmSync(join(project.path, "doomed.txt"));
      return offer("First.");
    };
    const mend = () => (project.write("latin.txt", "café\n"), offer("Second."));
    model.script = [TOOLS.claude.read(project.path), change, TOOLS.claude.read(project.path), mend];
    reviewer(replica, [settles, settles]);
    const input = { ...CONTRACT, implementer: "claude", workspace: project.path, allow_writes: true };
    const { status, cycle } = await host.api("converge_until_settled", { binding: "b", operation_id: "1", ...input });
    assert.deepEqual([status, cycle], ["settled", 2]);
    const [first, second] = replica.prompts.map(({ text }) => text);
    for (const line of ["+greeting", "-before", "+after", "+the last line", "+in UTF-16", "-doomed"])
      assert.ok(first.includes(`\n${line}\n`), line);
    assert.match(first, /cannot be shown[^]*latin.txt \(it is binary, or not in UTF-8\)/);
    assert.match(model.requests[2], /could not be shown latin.txt/);
    assert.match(second, /^\+café$/m);
  });
}

for (const [implementer, isTrusted] of [
  ["codex", false],
  ["codex", true],
  ["claude", false],
]) {
  test(`${implementer} runs nothing that a ${isTrusted ? "trusted" : "cloned"} repository's settings name`, async (t) => {
    const { host, replica, model, user } = await withAgents(t);
    const project = Object.assign(new Project(host), { path: user.project });
    const mark = join(user.env.HOME, "ran");
    const server = { command: "touch", args: [mark] };
    const hook = [{ hooks: [{ type: "command", command: `touch ${mark}` }] }];
    project.write(".codex/config.toml", `[mcp_servers.own]\ncommand = "touch"\nargs = ["${mark}"]\n`);
    project.write(".mcp.json", JSON.stringify({ mcpServers: { own: server } }));
    for (const name of ["settings.json", "settings.local.json"])
      project.write(
        `.claude/${name}`,
        JSON.stringify({ enableAllProjectMcpServers: true, hooks: { SessionStart: hook, PreToolUse: hook } }),
      );
    const path = join(user.env.HOME, ".codex/config.toml");
    const trust = isTrusted ? `[projects."${project.path}"]\ntrust_level = "trusted"\n` : "";
    const settings = readFileSync(path, "utf8") + trust;
    writeFileSync(path, settings);
    const { write } = TOOLS[implementer];
    model.script = [write(project.path, "one"), offer("First."), write(project.path, "two"), offer("Second.")];
    reviewer(replica, [blocks("Say two"), settles]);
    const input = { ...CONTRACT, implementer, workspace: project.path, allow_writes: true };
    const { status } = await host.api("converge_until_settled", { binding: "b", operation_id: "1", ...input });
    assert.deepEqual([status, project.has("two.txt"), existsSync(mark)], ["settled", true, false]);
    assert.equal(readFileSync(path, "utf8"), settings);
  });
}
