// What the reviewer is sent and by which model: diffs that the host reads, repeated files, and its commands.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { start } from "./rig/processes.js";
import { asking, blocks, reviewer, settles, submitting } from "./rig/reviews.js";
import { Project } from "./rig/swarm.js";
import { gate, halted, sharedScriptedRig, WHOLE } from "./rig/testing.js";

const rig = sharedScriptedRig({ config: { "review.rollover_messages": 3 } });
const LONG = Array.from({ length: 200 }, (_, line) => `export const value${line} = ${line};\n`).join("");
const inProject = ({ path }, ...args) =>
  start(rig.host.binary, ["review", ...args], { env: { ...rig.host.env, PATH: "/usr/bin:/bin" }, cwd: path });

test("a lesser model is used when it is named, and changes nothing for the next review", async () => {
  const [{ host, replica }, ask] = [rig, asking(rig.host)];
  replica.reset({}, () => "Fine.");
  for (const model of [undefined, "high", "gpt-5.6-sol:medium", undefined]) {
    const { status, alerts } = await ask("models", "Is it fine?", { model });
    assert.deepEqual([status, alerts], ["completed", []]);
  }
  assert.deepEqual(
    replica.prompts.map(({ model, effort }) => `${model} ${effort}`),
    ["6.2 pro", "6.2 high", "GPT-5.6 Sol medium", "6.2 pro"],
  );
  assert.equal((await host.api("get_model_policy")).drop, null);
  assert.equal((await ask("models", "?", { model: "hihg" })).error.code, "model_not_found");
  assert.match((await ask("models", "?", { model: "high", require_pro: true })).error.message, /contradict/);
});

test("the host reads the change since a commit, with new and deleted files but no ignored or secret one", async () => {
  const [{ host, replica }, ask] = [rig, asking(rig.host)];
  const project = new Project(host, { "a.js": "old\n", "gone.js": "gone\n", ".gitignore": "*.log\n" }, "diffed");
  project.commit();
  replica.reset({}, () => "Seen.");
  const review = (diff_against) => ask("diff", "Well?", { workspace: project.path, diff_against });
  assert.match((await review("HEAD")).error.message, /No change since HEAD/);
  assert.match((await review("--output=x")).error.message, /is not a commit/);
  assert.match((await ask("diff", "Well?", { diff_against: "HEAD" })).error.message, /needs `workspace`/);

  project.git("checkout", "-b", "work");
  project.write("a.js", "committed\n");
  project.git("commit", "-am", "Change");
  project.git("checkout", "main");
  project.write("gone.js", "LATER on main\n");
  project.git("commit", "-am", "Elsewhere");
  project.git("checkout", "work");
  rmSync(join(project.path, "gone.js"));
  for (const [name, text] of Object.entries({ "new é.js": "fresh\n", "run.log": "IGNORED", ".env": "KEY=SECRET" }))
    project.write(name, text);
  assert.equal((await review("main")).text, "Seen.");
  assert.equal((await inProject(project, "ask", "diff", "--diff", "Is it safe?").ended).stdout, "Seen.\n");

  const [branch, uncommitted] = replica.prompts.map(({ text }) => text);
  for (const line of [/^\+committed$/m, /^-gone$/m, /b\/new é.js\n.*\n\+fresh$/m, /cannot be shown:\n.*\n.env/])
    assert.match(branch, line);
  assert.doesNotMatch(branch, /IGNORED|SECRET|LATER/);
  assert.match(uncommitted, /^Is it safe\?[^]*\+fresh/);
  assert.doesNotMatch(uncommitted, /committed/);
});

test("a file that the chat has is sent as its difference from the whole copy, and whole again in a new chat", async () => {
  const [{ host, replica }, submit] = [rig, submitting(rig.host)];
  const project = new Project(host, { "edited.js": LONG, "same.js": `// same\n${LONG}` }, "cycled");
  reviewer(replica, ["one", "two", "three"].map(blocks).concat(settles));
  for (const value of [5, 500, 5000, 50000]) {
    project.write("edited.js", LONG.replace("= 5;", `= ${value};`));
    await submit("cycles", { workspace: project.path, files: ["*.js"] });
  }
  const [first, second, third, successor] = replica.prompts.map(({ text }) => text);
  assert.match(second, /File same.js is as I last sent it whole in this chat\./);
  assert.match(third, /difference:[^]*^-export const value5 = 5;\n\+export const value5 = 5000;$/m);
  assert.ok(second.length < first.length / 5, `${second.length} of ${first.length}`);
  assert.ok(successor.includes(`// same\n${LONG}`) && replica.prompts[3].turn === 0);
});

test("`review candidate` fails until a cycle settles", async () => {
  const { host, replica } = rig;
  const project = new Project(host, { "hello.txt": "hi\n" }, "candidate");
  project.git("init");
  reviewer(replica, [blocks("too short"), settles]);
  const submit = (...more) =>
    inProject(project, "candidate", "own", "Greet", "--criterion", "It greets", ...more).ended;
  assert.equal((await submit()).code, 2);
  const first = await submit("--diff");
  assert.match(`${first.code} ${first.stdout} ${first.stderr}`, /^1 [^]*too short[^]*cycle 1 did not settle/);
  project.write("hello.txt", "hello, world\n");
  const second = await submit("--evidence", "cat shows it", "--diff");
  assert.match(`${second.code} ${second.stderr}`, /^0 [^]*Settled in cycle 2/);
  assert.match(replica.prompts[1].text, /cat shows it[^]*\+hello, world/);
});

test("after Ctrl-C the same command finds its workflow, unless its files have changed or its reply was shown", async () => {
  const { host, replica } = rig;
  const project = new Project(host, { "a.txt": "one" }, "interrupted");
  const command = () => inProject(project, "ask", "again", "Why?", "--file", "a.txt");
  const interrupt = async (held, begin = command) => {
    const waiting = begin();
    await held.reached;
    await waiting.kill("SIGINT");
    held.open();
  };
  const [first, second] = [gate(), gate()];
  replica.reset({}, [halted(first), halted(second), "Anew."]);
  await interrupt(first);
  assert.deepEqual([(await command().ended).stdout, replica.prompts.length], [`${WHOLE}\n`, 1]);
  await interrupt(second);
  await host.api("await_workflow", { workflow_id: (await host.api("list_workflows")).workflows[0].workflow_id });
  project.write("a.txt", "two");
  assert.equal((await command().ended).stdout, "Anew.\n");

  const third = gate();
  replica.reset({}, [halted(third), "Once more."]);
  const other = () => inProject(project, "ask", "awaited", "Why?");
  await interrupt(third, other);
  await inProject(project, "await", (await host.api("list_workflows")).workflows[0].workflow_id).ended;
  assert.equal((await other().ended).stdout, "Once more.\n");
});

test("pictures of the same name are told apart", async () => {
  const { host, replica } = rig;
  const project = new Project(host, { "before/a.png": "\0one", "after/a.png": "\0two" }, "pictures");
  replica.reset({}, ["Better."]);
  await asking(host)("pictures", "Which?", { workspace: project.path, files: ["*/a.png"] });
  const uploads = replica.prompts[0].files.map(({ name, bytes }) => `${name} ${bytes.subarray(1)}`);
  assert.deepEqual(uploads, ["after_a.png two", "before_a.png one"]);
});
