// Runs of a swarm, in which each task writes one file.
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../rig/processes.js";
import { final } from "../rig/replies.js";
import { addTasks, calls, Project, taskOf, write } from "../rig/swarm.js";

const TASKS_A_RUN = 4;
const taskIn = (text) => text.match(/^Task (\S+): /m)?.[1];

export const swarm = {
  /** After an unknown turn, a job rightly goes on in another chat. */
  nameOf: ({ conversation, text }) => `${conversation} ${text}`,
  replyTo: ({ text }) => (taskIn(text) ? calls(write(`${taskIn(text)}.txt`, taskIn(text))) : final("Done.")),

  async work({ host }, tally) {
    const project = new Project(host);
    const ids = Array.from({ length: TASKS_A_RUN }, () => `t${++tally.asked}`);
    const tasks = ids.map((id) => ({ id }));
    await until("the import", () => addTasks(host, tasks));
    const terms = { workspace: project.path, max_workers: 2, sidecars: false, waits: false };
    await until("the run", async () => (await host.api("swarm_start", terms)).id);
    const hasEnded = async () => (await sleep(500), (await host.api("swarm_status")).run.ended_at);
    await until("the run's end", hasEnded, 600_000);
    for (const id of ids) {
      const { status, attempts, blocked, error } = await until("a task", () => taskOf(host, id));
      if (status !== "done") (blocked ? tally.needHuman : tally.failed).push({ id, status, blocked, error });
      else if (attempts === 1 && project.has(`${id}.txt`) && project.read(`${id}.txt`) === id) tally.done++;
      else tally.wrong.push({ id, attempts });
    }
  },
};
