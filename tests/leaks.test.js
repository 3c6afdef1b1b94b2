// What no caller gets under default settings, whatever path or key it chooses.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { startMcp } from "./rig/mcp.js";
import { Project, swarm } from "./rig/swarm.js";
import { ownHost, ownScriptedRig, ownWorkspace } from "./rig/testing.js";

const KEY = `ghp_${"a1".repeat(18)}`;
const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");

test("a private folder is no root and gives no attachment, until the owner names it", async (t) => {
  const host = await ownHost(t).serve();
  const folders = [".aws", ".config/browser/Default", "snap/browser", "work/.git", "old/.ssh"];
  const paths = folders.map((name) => new Project(host, { data: "private" }, name).path);
  symlinkSync(paths[1], join(host.userHome, "link"));
  symlinkSync(new Project(host, { data: "private" }, "dotfiles/gh").path, join(host.userHome, ".gh"));
  const codes = async (workspace) => {
    const outputs = [
      await host.api("read", { workspace, path: "data" }),
      await host.api("write", { workspace, path: "data", content: "changed" }),
      await host.api("preview_files", { files: [join(workspace, "data")] }),
      await host.api("preview_files", { files: [workspace] }),
      await host.api("swarm_plan", { workspace }),
    ];
    return [...new Set(outputs.map(({ error }) => error?.code))];
  };
  for (const path of [...paths, join(host.userHome, "link"), join(host.userHome, ".gh")])
    assert.deepEqual(await codes(path), ["refused"], path);

  const installed = new Project(host, { data: "public" }, "work/node_modules").path;
  assert.equal((await host.api("write", { workspace: installed, path: "data", content: "" })).error.code, "refused");
  assert.equal((await host.api("preview_files", { files: [join(installed, "data")] })).error, undefined);

  await startMcp(t, host, { args: ["--workspace", paths[1]] });
  await startMcp(t, host, { args: ["--workspace", join(host.userHome, "work")] });
  host.configure({ "workspace.roots": [paths[2]] });
  await host.cli("stop");
  await host.serve();
  for (const path of [paths[1], paths[2]]) assert.deepEqual(await codes(path), [undefined], path);
  for (const path of [paths[3], join(paths[1], "..")])
    assert.equal((await host.api("tree", { workspace: path })).error.code, "refused", path);
});

test("solweb mcp works in the project that it was started in, and in the client's roots", async (t) => {
  const host = await ownHost(t).serve();
  const project = (name) => new Project(host, { "src/a.txt": "words", ".git/HEAD": "" }, name).path;
  const [own, other, worktree] = ["own", "other one", ".agent/worktrees/1"].map(project);
  symlinkSync(other, join(own, "link"));
  const reaches = async (use, workspace) => {
    const read = await use("read", { workspace, path: "src/a.txt" });
    const attached = await use("preview_files", { files: [join(workspace, "src/*.txt")] });
    assert.equal(read.error?.code, attached.error?.code, workspace);
    return read.error?.code ?? true;
  };
  for (const [options, allowed, refused] of [
    [{ cwd: join(own, "src") }, [own], [other, join(own, "link"), `${own}/../other one`, worktree]],
    [{ cwd: host.userHome }, [], [own]],
    [{ cwd: "/", roots: [other] }, [other], [own]],
    [{ cwd: worktree }, [worktree], [own]],
  ]) {
    const use = await startMcp(t, host, options);
    for (const path of allowed) assert.equal(await reaches(use, path), true, path);
    for (const path of refused) assert.equal(await reaches(use, path), "refused", path);
  }
  const use = await startMcp(t, host, { cwd: own });
  assert.equal((await use("preview_files", { files: ["src/a.txt", join(other, "src/a.txt")] })).error.code, "refused");
  assert.equal((await use("preview_files", { files: ["src/a.txt"], workspace: "" })).files.length, 1);
});

test("with no sandbox, commands are refused until the owner accepts that", async (t) => {
  const host = ownHost(t, { "workspace.all_commands": true });
  const broken = new Project(host, {}, "bin").path;
  symlinkSync("/bin/false", join(broken, "bwrap"));
  host.env.PATH = `${broken}:/usr/bin:/bin`;
  const project = new Project(await host.serve(), { "a.txt": "a" });
  const escaped = join(host.userHome, "escaped");
  const escape = () => host.api("bash", { workspace: project.path, command: `touch "${escaped}"` });
  assert.match((await escape()).error.message, /No sandbox works here[^]*--unsandboxed/);
  assert.match((await swarm(host, project, "run").ended).stderr, /No sandbox works here/);
  assert.match((await swarm(host, project, "run", "--unsandboxed").ended).stdout, /NO SANDBOX/);
  assert.match((await host.cli("doctor")).stdout, /BROKEN +sandbox/);
  assert.ok(!existsSync(escaped));

  host.configure({ "workspace.all_commands": true, "workspace.unsandboxed": true });
  await host.cli("stop");
  await host.serve();
  assert.ok((await escape()).succeeded && existsSync(escaped));
});

test("agents are given a key that opens /v1 alone, and their settings files do not pile up", async (t) => {
  const { host } = await ownScriptedRig(t, { files: { "claude-0123456789ab.json": "{}" } });
  const key = (await host.cli("token", "--model")).stdout.trim();
  const statusOf = async (path, method) =>
    (await fetch(host.url + path, { method, headers: { "x-api-key": key } })).status;
  assert.equal(await statusOf("/v1/models", "GET"), 200);
  for (const path of ["/api/swarm_start", "/mcp", "/shutdown", "/dashboard/links", "/accept-browser"])
    assert.equal(await statusOf(path, "POST"), 401, path);

  mkdirSync(join(host.userHome, ".codex"));
  await host.cli("connect", "codex");
  const written = new Project(host, {}, ".codex").read("config.toml");
  assert.ok(written.includes(key) && !written.includes(host.token));

  const bin = new Project(host, {}, "bin").path;
  host.env.PATH = `${bin}:/usr/bin:/bin`;
  for (const agent of ["claude", "claude", "codex", "opencode"]) {
    writeFileSync(join(bin, agent), "#!/bin/sh\nenv\n", { mode: 0o755 });
    const { stdout } = await host.cli(agent);
    assert.ok(stdout.includes(key) && !stdout.includes(host.token), agent);
  }
  assert.equal(readdirSync(host.home).filter((name) => name.startsWith("claude-")).length, 1);
});

test("text is decoded and redacted, or refused by name, and search says what it could not read", async (t) => {
  const { use, refused } = await ownWorkspace(t, {
    "wide.txt": utf16(`needle ${KEY}\n`),
    "unmarked.txt": Buffer.from(`needle ${KEY}\n`, "utf16le"),
    "latin.txt": Buffer.from("caf\xe9 needle\n", "latin1"),
    "app/[id]/logo.png": Buffer.from("\x89PNG\0\0", "latin1"),
  });
  const { files, redactions } = await use("preview_files", { files: ["wide.txt", "**/[id]/*.png"] });
  assert.deepEqual([files.map(({ tokens }) => tokens > 0), redactions], [[false, true], 1]);
  for (const name of ["unmarked.txt", "latin.txt"])
    await refused(new RegExp(`${name} is not text in UTF-8`), "preview_files", { files: [name] });
  assert.deepEqual((await use("preview_files", { files: ["*.txt"] })).skipped, ["latin.txt", "unmarked.txt"]);
  const { text } = await use("search", { pattern: "needle" });
  assert.match(text, /wide.txt:1: needle[^]*Not searched[^\]]*: unmarked.txt\.\][^]*Not in UTF-8[^\]]*: latin.txt/);
});
