// A sample project, and a scripted model for each job of a swarm.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BINARY } from "./host.js";
import { start, until } from "./processes.js";
import { fenced } from "./replies.js";

/** Several calls in one block, each as [tool, arguments]. */
export const calls = (...list) => fenced(list.map(([tool, args = {}]) => ({ tool, arguments: args })));
export const write = (path, content) => ["write", { path, content }];
export const edit = (path, old_text, new_text) => ["edit", { path, old_text, new_text }];

export class Project {
  constructor(host, files = {}, name = "my project") {
    this.path = join(host.userHome, name);
    mkdirSync(this.path, { recursive: true });
    for (const [name, text] of Object.entries(files)) this.write(name, text);
  }

  has = (name) => existsSync(join(this.path, name));
  read = (name) => readFileSync(join(this.path, name), "utf8");

  write(name, text) {
    mkdirSync(dirname(join(this.path, name)), { recursive: true });
    writeFileSync(join(this.path, name), text);
  }
}

/** Who a conversation's first message is for: `orchestrator`, or a role and a task, as `tester t1`. */
function actorOf(opening) {
  const verb = opening.match(/^You (implement|test|debug|research|review|plan)\./m)[1];
  const role = { implement: "implementer", debug: "debugger" }[verb] ?? `${verb}er`;
  return verb === "plan" ? "orchestrator" : `${role} ${opening.match(/^Task (\S+): /m)[1]}`;
}

/**
 * Gives each actor its replies in order, whatever conversation it is in. A reply may be a function of the
 * prompt. `script` is an object, or a function of the actor. Gives what each actor was told.
 */
export function cast(replica, script) {
  const [actors, told] = [new Map(), {}];
  replica.reset({}, async ({ conversation, text }) => {
    if (!actors.has(conversation)) actors.set(conversation, actorOf(text));
    const actor = actors.get(conversation);
    const replies = typeof script === "function" ? script(actor) : script[actor];
    const reply = replies?.[(told[actor] ??= []).push(text) - 1];
    return typeof reply === "function" ? reply(text) : reply;
  });
  return told;
}

export const swarm = (host, project, verb, ...args) =>
  start(BINARY, ["swarm", verb, "--workspace", project.path, "--yes", ...args], { env: host.env });

export const addTasks = (host, ...tasks) =>
  host.api("swarm_task_import", { tasks: tasks.flat().map((task) => ({ title: `Do ${task.id}`, ...task })) });

export const taskOf = (host, task_id) => host.api("swarm_task_get", { task_id });

export const reaches = (host, id, status) =>
  until(`${id} to be ${status}`, async () => {
    const task = await taskOf(host, id);
    return task.status === status && task;
  });
