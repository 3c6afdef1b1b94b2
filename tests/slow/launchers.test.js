// What the launchers add to the real agents: models, the lean mode, and Codex's use of solweb's MCP tools.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { terminal } from "../rig/clients.js";
import { start, until } from "../rig/processes.js";
import { call, fenced, final, ownScriptedRig } from "../rig/testing.js";

function saveClaudeSettings(env, settings) {
  mkdirSync(join(env.HOME, ".claude"));
  const path = join(env.HOME, ".claude/settings.json");
  writeFileSync(path, JSON.stringify(settings));
  return path;
}

/** Starts a launcher in a terminal, which `script` provides. */
function interactive(t, { env, project, path }, name) {
  const line = `stty cols 120 rows 40; exec "${path("solweb")}" ${name}`;
  const options = { env: { ...env, TERM: "xterm" }, cwd: project, stdio: "pipe" };
  const agent = start("script", ["--quiet", "--command", line, "/dev/null"], options);
  t.after(() => agent.kill());
  return {
    agent,
    shown: (pattern) => until(String(pattern), () => pattern.test(agent.output.stdout)),
    async enter(text) {
      agent.stdin.write(text);
      // An Enter that comes with the text is taken for part of a paste.
      await sleep(400);
      agent.stdin.write("\r");
    },
  };
}

test("`model` is the default of ask-gpt and of every sub-agent, whatever provider the user has chosen", async (t) => {
  const { host, replica } = await ownScriptedRig(t, { config: { model: "high" } });
  const { env, run } = terminal(host);
  saveClaudeSettings(env, {
    env: { ANTHROPIC_DEFAULT_FABLE_MODEL: "claude-fable-9", CLAUDE_CODE_SUBAGENT_MODEL: "claude-haiku-9" },
  });
  const agent = (model) => ({ tool: "Agent", arguments: { description: "look", prompt: `SUBTASK ${model}`, model } });
  replica.reset({}, ({ text, turn }) =>
    turn > 0 || text.includes("SUBTASK") ? final("Done.") : fenced([agent("fable"), agent(undefined)]),
  );
  // If this were not cleared, Claude Code would ask for a route that the host does not have.
  Object.assign(env, { CLAUDE_CODE_USE_MANTLE: "1", CLAUDE_CODE_SKIP_MANTLE_AUTH: "1" });
  env.ANTHROPIC_BEDROCK_MANTLE_BASE_URL = `${host.url}/elsewhere`;
  assert.equal((await run("solweb", "claude", "-p", "delegate")).code, 0);
  await run("ask-gpt", "SUBTASK of a person");
  const efforts = replica.prompts.filter((it) => it.turn === 0).map((it) => it.effort);
  assert.deepEqual(efforts, ["high", "high", "high", "high"]);
});

test("--lean on Instant leaves 25,000 tokens for work, and then compacts", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  let steps = 0;
  replica.reset({}, ({ text }) => {
    if (text.includes("MY-SUMMARY")) return final("Finished.");
    if (steps > 0 && text.includes("<summary>")) return "<summary>MY-SUMMARY</summary>";
    return call("Bash", { command: `seq ${++steps + 10}000 ${steps + 10}999` });
  });
  const args = [
    "--lean",
    "--model",
    "sol-web-instant",
    "-p",
    "--allowedTools=Bash",
    "--verbose",
    "--output-format=json",
  ];
  const events = JSON.parse((await terminal(host).run("solweb", "claude", ...args, "count for ever")).stdout);
  const sizes = events.filter(({ type }) => type === "assistant").map(({ message }) => message.usage.input_tokens);
  assert.equal(events.at(-1).result, "Finished.");
  assert.ok(sizes[0] < 6000 && Math.max(...sizes) - sizes[0] >= 25_000, String(sizes));
});

test("/model lists the efforts, costs no message, and leaves the user's own model as it was", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  const shell = terminal(host);
  const { env, project } = shell;
  const settings = saveClaudeSettings(env, { model: "haiku", effortLevel: "low" });
  const projects = { [realpathSync(project)]: { hasTrustDialogAccepted: true } };
  writeFileSync(join(env.HOME, ".claude.json"), JSON.stringify({ hasCompletedOnboarding: true, projects }));
  replica.reset({}, [final("Greetings.")]);

  const { agent: claude, shown, enter } = interactive(t, shell, "claude");
  await shown(/shortcuts/);
  await enter("/model");
  await shown(/sol-web-instant[^]*sol-web-pro/);
  await enter("");
  await shown(/saved|Kept/);
  claude.output.stdout = "";
  await enter("/model sol-web-xhigh");
  await shown(/saved/);
  await enter("Hi");
  await shown(/Greetings/);
  assert.deepEqual(
    replica.prompts.map((it) => it.effort),
    ["xhigh"],
  );
  await until("the user's model", () => JSON.parse(readFileSync(settings, "utf8")).model === "haiku");
  await enter("/exit");
  assert.equal((await claude.ended).code, 0);
});

test("a model that Codex saves under the launcher is taken out of the user's settings", async (t) => {
  const { host } = await ownScriptedRig(t);
  const shell = terminal(host);
  const file = join(shell.env.HOME, ".codex/config.toml");
  const mine = 'model = "gpt-5.5" # usual\nmodel_reasoning_effort = "high"\n';
  writeFileSync(file, mine);
  // This stand-in writes what Codex's /model does, and exits at once.
  rmSync(shell.path("codex"));
  for (const model of ["sol-web-pro", "gpt-5.5:high"]) {
    const saved = `model = "${model}" # usual\nmodel_reasoning_effort = "none"`;
    writeFileSync(shell.path("codex"), `#!/bin/sh\necho '${saved}' > ~/.codex/config.toml`, { mode: 0o755 });
    assert.equal((await interactive(t, shell, "codex").agent.ended).code, 0);
    await until("the user's model", () => readFileSync(file, "utf8") === mine);
  }
});

test("Claude Code's probe of a model is answered locally, but a person's Hi is not", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  replica.reset({}, () => "Greetings.");
  const hi = async (...system) => {
    const texts = ["x-anthropic-billing-header: cc_version=2;", "You are Claude Code.", ...system];
    const messages = [...texts.map((content) => ({ role: "system", content })), { role: "user", content: "Hi" }];
    return (await host.complete({ messages })).message.content;
  };
  assert.deepEqual([await hi(), await hi("Be kind."), replica.prompts.length], ["Hi", "Greetings.", 1]);
});

test("Codex's request for a title is answered locally, though it offers apply_patch", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  replica.reset({}, () => final({ title: "From ChatGPT" }));
  const schema = { type: "object", properties: { title: { type: "string", maxLength: 36 } }, required: ["title"] };
  const response = await fetch(`${host.url}/v1/responses`, {
    method: "POST",
    headers: { authorization: `Bearer ${host.token}`, "content-type": "application/json", "user-agent": "codex-tui" },
    body: JSON.stringify({
      model: "sol-web-medium",
      input: "Generate a concise, single-line task title.\n\nUser prompt:\nfix the tests",
      tools: [{ type: "custom", name: "apply_patch" }],
      text: { format: { type: "json_schema", name: "title", schema } },
    }),
  });
  const { output } = await response.json();
  assert.deepEqual([output[0].content[0].text, replica.prompts], ['{"title":"fix the tests"}', []]);
});

test("codex exec calls the board and the reviewer, but no destructive tool", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  const { project, run, path } = terminal(host);
  await run("solweb", "connect", "codex", "--mcp");
  const board = [path("solweb"), "mcp", "--tools", "tasks"];
  await run("codex", "mcp", "add", "board", "--env", `SOLWEB_HOME=${host.home}`, "--", ...board);
  const contract = { binding: "work", operation_id: "1", target: "A test", criteria: ["It passes"] };
  const steps = [
    ["swarm_task_create", { title: "From Codex" }],
    ["swarm_task_cancel", { task_id: "none" }],
    ["exchange_and_wait", { binding: "work", operation_id: "0", prompt: "" }],
    ["converge_until_settled", { ...contract, implementer: "codex", workspace: project }],
  ];
  const nameOf = (tool) => replica.prompts[0].text.match(new RegExp(`^TOOL (\\S*${tool})$`, "m"))[1];
  replica.reset({}, () => {
    const [tool, input] = steps.shift() ?? [];
    return tool ? call(nameOf(tool), input) : final("Done.");
  });
  const { stdout, stderr } = await run("solweb", "codex", "exec", "--skip-git-repo-check", "go");
  assert.match(stdout, /Done/, stderr);
  const refused = replica.prompts.slice(1).map(({ text }) => /approval/.test(text));
  assert.deepEqual(
    refused,
    [false, true, false, true],
    replica.prompts
      .slice(1)
      .map((it) => it.text)
      .join("\n"),
  );
  assert.equal((await host.api("swarm_task_count", {})).counts.ready, 1);
});

test("each launcher takes a bare effort, and Codex's own settings leave the provider alone", async (t) => {
  const { host, replica } = await ownScriptedRig(t);
  const { run } = terminal(host);
  for (const args of [
    ["claude", "--model", "high", "-p"],
    ["codex", "exec", "-m", "high", "-c", "hide_agent_reasoning=true", "--skip-git-repo-check"],
    ["opencode", "run", "--model=high"],
  ]) {
    replica.reset({}, () => final("Greetings."));
    const { stdout, stderr } = await run("solweb", ...args, `Greet ${args[0]}.`);
    assert.match(stdout, /Greetings/, stderr);
    assert.equal(replica.prompts.at(-1).effort, "high");
  }
});
