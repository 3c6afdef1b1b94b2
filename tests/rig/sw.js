// Running `sw`, and reading its status.
import assert from "node:assert/strict";
import { terminal } from "./clients.js";

/** Stdout must be one line of JSON, and agree with the exit code. */
export function statusOf({ code, stdout, stderr }) {
  assert.match(stdout, /^.*\n$/, stderr);
  const status = JSON.parse(stdout);
  assert.equal(status.exit_code, code);
  return status;
}

/** A terminal whose `sw` runs one task in the project, and gives its status. */
export function user(host) {
  const shell = terminal(host);
  const task = ["--workspace", shell.project, "--task-slug", "live-check"];
  return { ...shell, task, sw: async (...args) => statusOf(await shell.run("sw", ...task, ...args)) };
}
