// The workspace tools, their guards and the sandbox.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { BINARY, ROOT } from "./rig/host.js";
import { start, until } from "./rig/processes.js";
import { Project } from "./rig/swarm.js";
import { ownHost, ownWorkspace } from "./rig/testing.js";

test("no path leads out, or to a credential or .git", async (t) => {
  const { host, project, use, refused } = await ownWorkspace(t, {
    ".env": "KEY=hidden",
    ".env.example": "KEY=",
    "keys/server.PEM": "hidden",
    ".git/config": "hidden",
    "node_modules/a/index.js": "hidden",
    binary: "\0hidden",
    "open.txt": "plain",
    "OLD~1/NOTES~1.TXT": "a full name",
  });
  writeFileSync(join(host.userHome, "outside.txt"), "hidden");
  for (const [link, target] of [
    ["out", host.userHome],
    ["up", "../outside.txt"],
    ["alias", ".env"],
    ["fine", "open.txt"],
  ])
    symlinkSync(target, join(project.path, link));
  const { id } = await use("swarm_lane_start");
  for (const lane of [id, undefined]) {
    const closed = [
      "../outside.txt",
      join(host.userHome, "outside.txt"),
      "out/outside.txt",
      "up",
      "alias",
      ".env",
      "keys/server.PEM",
      ".git/config",
      "a/../.GIT/config",
      "node_modules/a/index.js",
    ];
    for (const path of closed) {
      await refused(/refused|not_found/, "read", { lane, path });
      await refused(/refused/, "write", { lane, path, content: "x" });
      await refused(/refused/, "apply_patch", {
        lane,
        patch: `*** Begin Patch\n*** Delete File: ${path}\n*** End Patch`,
      });
    }
    await refused(/symbolic link/, "write", { lane, path: "fine", content: "x" });
    await refused(/binary/, "read", { lane, path: "binary" });
    await refused(/real key/, "write", { lane, path: "a.js", content: `ghp_${"a1".repeat(18)}` });
    await refused(/at most/, "write", { lane, path: "a.js", content: "x".repeat(1_100_000) });
    assert.match((await use("search", { lane, pattern: "hidden" })).text, /^Nothing matches\./);
    assert.match((await use("read", { lane, path: "fine" })).text, /1\tplain/);
    assert.match((await use("read", { lane, path: ".env.example" })).text, /KEY=/);
    assert.match((await use("read", { lane, path: "OLD~1/NOTES~1.TXT" })).text, /a full name/);
  }
  await refused(/unknown field `pth`/, "tree", { pth: "." });
  await refused(/absolute/, "tree", { workspace: "." });
  await refused(/overlaps/, "tree", { workspace: host.home });
  await refused(/Commands are off/, "bash", { command: "ls" });
});

test("edits keep line ends, the byte order mark and the mode, and a patch is whole or nothing", async (t) => {
  const { project, use, refused } = await ownWorkspace(t, {
    "run.sh": "\ufeffone\r\ntwo\r\ntwo\r\n",
    "old.txt": "a\nb",
  });
  chmodSync(join(project.path, "run.sh"), 0o751);
  const path = "run.sh";
  const digest = (await use("read", { path })).text.match(/sha256 (\w+)/)[1];
  await refused(/2 times/, "edit", { path, old_text: "two", new_text: "2" });
  await use("edit", { path, old_text: "one\ntwo", new_text: "1\n$2", expected_sha256: digest });
  assert.equal(project.read(path), "\ufeff1\r\n$2\r\ntwo\r\n");
  await refused(/changed since/, "write", { path, content: "", expected_sha256: digest });
  await use("write", { path, content: "x\ny\n" });

  const unified =
    "--- a/run.sh\n+++ b/run.sh\n@@ -40,9 +40,9 @@\n x\n-y\n+z\n--- /dev/null\n+++ b/new/file.txt\n@@ -0,0 +1 @@\n+new\n";
  await refused(/Nothing was changed/, "apply_patch", {
    patch: `${unified}--- a/old.txt\n+++ b/old.txt\n@@ -1 +1 @@\n-c\n+d\n`,
  });
  assert.ok(!project.has("new"));
  await use("apply_patch", { patch: unified });
  const moving =
    "*** Begin Patch\n*** Update File: run.sh\n*** Move to: bin/run\n@@\n z\n+end\n*** Update File: old.txt\n@@\n-b\n+c\n*** End Patch";
  assert.deepEqual((await use("apply_patch", { patch: moving })).published, ["bin/run", "old.txt", "run.sh"]);
  assert.deepEqual(["bin/run", "new/file.txt", "old.txt"].map(project.read), [
    "\ufeffx\r\nz\r\nend\r\n",
    "new\n",
    "a\nc",
  ]);
  assert.equal(statSync(join(project.path, "bin/run")).mode & 0o777, 0o751);
});

test("the summary has the agent instructions, git and the notes, and git's diff leaves credentials out", async (t) => {
  const { project, use } = await ownWorkspace(t, { "AGENTS.md": "Use tabs.", ".env": "A=1\n", "a.txt": "1\n" });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], {
      cwd: project.path,
      stdio: "ignore",
    });
  for (const args of [["init"], ["add", "."], ["commit", "-m", "First"]]) git(...args);
  project.write(".env", "A=hidden\n");
  project.write("a.txt", "2\n");
  await use("handoff_write", { text: "Half done." });
  assert.match((await use("workspace_summary")).text, /a.txt[^]*M a.txt[^]*Use tabs[^]*notes: main/);
  assert.equal((await use("handoff_read")).text, "Half done.");
  for (const tool of ["git_diff", "show_changes"]) {
    const { text } = await use(tool);
    assert.ok(text.includes("-1\n+2") && !text.includes("hidden"), text);
  }
});

test("a command writes only in its lane, sees no credential or data, and has no network", async (t) => {
  const files = { ".env": "hidden", "a.txt": "a", "package.json": "{}", "node_modules/dep.js": "dep" };
  const { host, project, use } = await ownWorkspace(t, files, { "workspace.all_commands": true });
  const server = createServer((_, response) => response.end("reached")).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  writeFileSync(join(host.userHome, ".netrc"), "hidden");
  const { id: lane } = await use("swarm_lane_start", { writes: ["src"] });
  const bash = async (command, more) => (await use("bash", { lane, command, ...more })).text;
  const reach = `node -e 'fetch("http://127.0.0.1:${server.address().port}").then((it) => it.text()).then(console.log)'`;

  const seen = await bash(
    `cat .env "${project.path}/.env" "${host.userHome}/.netrc" "${host.home}/token" node_modules/dep.js; echo; env; ${reach}`,
  );
  assert.ok(![host.token, "hidden", "SOLWEB_HOME", "reached"].some((it) => seen.includes(it)), seen);
  assert.match(seen, /^dep$/m);
  await bash(`echo x > "${project.path}/a.txt"; echo x > "${host.userHome}/escaped"; echo x > node_modules/dep.js`);
  assert.deepEqual(
    [project.read("a.txt"), project.read("node_modules/dep.js"), existsSync(join(host.userHome, "escaped"))],
    ["a", "dep", false],
  );
  assert.match(
    await bash("mkdir src; echo 1 > src/in; echo 2 > a.txt; ln -s /etc src/link; exit 3"),
    /Exit code 3[^]*undone: a.txt, src\/link/,
  );
  assert.match(await bash("sleep 60 & sleep 60", { timeout_seconds: 1 }), /stopped after 1 s/);
  const flood = await bash("seq 3000000");
  assert.ok(flood.length < 30_000 && flood.includes("\n3000000\n"));

  assert.match((await use("background_start", { lane, command: "echo begun; sleep 60" })).text, /number 6/);
  await until("its output", async () => /^begun$/m.test((await use("background_output", { lane, number: 6 })).text));
  assert.match((await use("background_stop", { lane, number: 6 })).text, /It was stopped/);
  assert.deepEqual((await use("swarm_lane_commit", { lane })).published, ["src/in"]);
  assert.deepEqual((await use("bash", { command: "echo b > b.txt" })).published, ["b.txt"]);

  host.configure({ "workspace.commands": [reach], "workspace.network": true });
  await host.cli("stop");
  await host.serve();
  assert.match((await use("bash", { command: reach })).text, /^reached$/m);
});

test("--http serves its chosen tools alone, in one folder, with bounded results", async (t) => {
  const host = ownHost(t);
  const many = Object.fromEntries(
    Array.from({ length: 5000 }, (_, n) => [`file-${n}.txt`, "word\n".repeat(n ? 1 : 50_000)]),
  );
  const project = new Project(host, { ...many, "icon.png": readFileSync(join(ROOT, "extension/static/icon.png")) });
  const options = ["mcp", "--http", "--port", "0", "--tools", "workspace,swarm_plan"];
  assert.match((await host.cli(...options)).stderr, /needs --tools, and --workspace/);
  const served = start(BINARY, [...options, "--workspace", project.path], { env: host.env });
  t.after(() => served.kill());
  const url = new URL(await until("the address", () => served.output.stdout.trim()));
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(url));
  const use = async (name, input) => (await client.callTool({ name, arguments: input })).content;

  const { tools } = await client.listTools();
  assert.equal(tools.length, 18);
  assert.ok(tools.every(({ inputSchema: { properties } }) => !properties.workspace && !properties.permit));
  for (const [name, input] of [
    ["workspace_summary"],
    ["tree"],
    ["search", { pattern: "word" }],
    ["read", { path: "file-0.txt" }],
  ])
    assert.ok((await use(name, input))[0].text.length < 35_000, name);
  assert.match((await use("read", { workspace: host.folder, path: "file-1.txt" }))[0].text, /\n1\tword\n$/);
  assert.equal((await use("view_image", { path: "icon.png" }))[1].mimeType, "image/png");
  assert.match((await use("open_workspace"))[0].text, /There is no operation.*Fetch the list of tools again/);
  assert.match((await use("swarm_task_list"))[0].text, /not among the tools chosen/);
  assert.match((await use("swarm_plan", { permit: { all_commands: true } }))[0].text, /Only the owner/);

  const status = async (path, headers) => (await fetch(new URL(path, url), { method: "POST", headers })).status;
  for (const path of ["/mcp", `/mcp/${host.token}`, "/api/status", "/v1/chat/completions"])
    assert.equal(await status(path, { authorization: `Bearer ${host.token}` }), 404);
  assert.equal(await status(url.pathname, { origin: "https://example.com" }), 403);
  assert.equal(
    (await host.fetch("/healthz", { headers: { authorization: `Bearer ${host.read("mcp-token")}` } })).status,
    401,
  );
  for (let tries = 0; tries < 20; tries++) await status("/mcp/guess");
  assert.equal(await status("/mcp/guess"), 429);
  assert.equal((await client.listTools()).tools.length, 18);
  await client.close();
});

test("patches apply as models and git write them, or not at all", async (t) => {
  const source = "def get_all():\n    return 0\n\ndef get():\n    return 0\n";
  const { project, use, refused } = await ownWorkspace(t, { "a.py": source, "b.txt": "b\n", "logo.bin": "\0" });
  const second = source.replace(/0\n$/, "1\n");
  for (const patch of [
    "*** Begin Patch\n*** Update File: a.py\n@@ def get\n-    return 0\n+    return 1\n\n*** Update File: b.txt\n b\n*** End Patch",
    "```diff\n--- a/a.py\n+++ b/a.py\n@@ -1,1 +1,1 @@ def get():\n-    return 0\n+    return 1\n```",
  ]) {
    project.write("a.py", source);
    await use("apply_patch", { patch });
    assert.equal(project.read("a.py"), second);
  }
  for (const [why, patch] of [
    [/in the way/, "*** Delete File: b.txt\n*** Add File: u\n+1\n*** Add File: u/v\n+2"],
    [/does not match/, "--- a/b.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-other"],
    [/no quotes/, '--- /dev/null\n+++ "b/\\303\\274.txt"\n@@ -0,0 +1 @@\n+1'],
    [/to set a mode/, "diff --git a/x b/x\nnew file mode 100755\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+1"],
  ])
    await refused(why, "apply_patch", { patch });
  assert.deepEqual([project.read("b.txt"), project.has("u")], ["b\n", false]);
  const adding = (name) => `diff --git a/${name} b/${name}\nnew file mode 100644\nindex 0000000..e69de29\n`;
  await use("apply_patch", {
    patch: `${adding("__init__.py")}${adding("c")}--- /dev/null\n+++ b/c\n@@ -0,0 +1 @@\n+c`,
  });
  await use("apply_patch", { patch: "*** Delete File: logo.bin" });
  assert.deepEqual([project.read("__init__.py"), project.read("c"), project.has("logo.bin")], ["", "c\n", false]);
});

test("a command loses no file silently, and a monorepo's packages are the lane's", async (t) => {
  const files = {
    ".gitignore": "archive/\nnode_modules/\n",
    "archive/old.txt": "needle",
    "notes.md": "notes",
    "src/build/plan.js": "needle",
    "package.json": "{}",
    "packages/u/index.js": "console.log('workspace')",
    "node_modules/.keep": "",
    HEAD: "ref: refs/heads/main\n",
  };
  const { project, use, refused } = await ownWorkspace(t, files, { "workspace.all_commands": true });
  symlinkSync("../packages/u", join(project.path, "node_modules/u"));
  const bash = async (command, more) => (await use("bash", { command, ...more })).text;
  assert.match(await bash("mkdir archive; mv notes.md archive/"), /undone: notes.md[^]*Not kept.*archive\/notes.md/);
  assert.match(await bash("sleep 9 > notes.md", { timeout_seconds: 1 }), /not published/);
  assert.equal(project.read("notes.md"), "notes");
  assert.match(await bash("mv src lib"), /Changed: lib\/build\/plan.js, src\/build\/plan.js/);
  assert.equal((await use("search", { pattern: "needle" })).text, "lib/build/plan.js:1: needle\n");
  assert.match((await use("search", { pattern: "needle", path: "archive" })).text, /archive\/old.txt/);
  await refused(/git is not asked/, "git_status");

  const { id: lane } = await use("swarm_lane_start", { writes: [join(project.path, "packages/*/*.js")] });
  await refused(/outside the lane's claims/, "write", { lane, path: "packages/u/README.md", content: "" });
  await use("write", { lane, path: "packages/u/index.js", content: "console.log('lane')" });
  assert.match(await bash(`node -e 'require("u")'`, { lane }), /^lane$/m);
});

test("every hunk must fit in one place, and an @@ line may serve several", async (t) => {
  const source = "def one():\n    a = 1\n    b = 1\n    return 0\n\ndef two():\n    c = 1\n    return 0\n";
  const { project, use, refused } = await ownWorkspace(t, { "a.py": source });
  const update = (...hunks) => ({ patch: ["*** Update File: a.py", ...hunks].join("\n") });
  const [a, b] = ["a", "b"].map((name) => `-    ${name} = 1\n+    ${name} = 2`);
  await refused(/hunk 2 fits in several places/, "apply_patch", update("@@", a, "@@", "-    return 0\n+    return 1"));
  await refused(/in the file's order/, "apply_patch", update("@@ def two():", "-    c = 1", "@@ def one():", a));
  await use("apply_patch", update("@@ def one():", a, "@@ def one():", b));
  assert.equal(project.read("a.py"), source.replace(/([ab]) = 1/g, "$1 = 2"));
});

test("a patch finds its place by a bare @@ line, and a new file may have bare blank lines", async (t) => {
  const { project, use, refused } = await ownWorkspace(t, { "a.py": "def one():\n    pass\ndef two():\n    pass\n" });
  const adding = (heading) => ({ patch: `--- a/a.py\n+++ b/a.py\n@@ ${heading}\n+    x = 1` });
  await refused(/not there/, "apply_patch", adding("def three():"));
  await use("apply_patch", adding("def one():"));
  assert.equal(project.read("a.py"), "def one():\n    x = 1\n    pass\ndef two():\n    pass\n");
  await use("apply_patch", { patch: "*** Begin Patch\n*** Add File: b.py\n+a\n\n+b\n\n*** End Patch" });
  assert.equal(project.read("b.py"), "a\n\nb\n");
});

test("a long line is read whole, and a search shows its match", async (t) => {
  const line = `${"é".repeat(5000)}needle${"z".repeat(5000)}`;
  const { use } = await ownWorkspace(t, { "a.svg": line });
  const { text } = await use("read", { path: "a.svg" });
  assert.ok(text.includes(line));
  assert.match((await use("search", { pattern: "needle" })).text, /^a.svg:1: …é+needlez+…\n$/);
});

test("a move out of the claims is undone at both ends", async (t) => {
  const files = { "src/a.js": "a", "lib/b.js": "b" };
  const { project, use } = await ownWorkspace(t, files, { "workspace.all_commands": true });
  for (const target of ["lib/a.js", "lib/b.js"]) {
    const { id: lane } = await use("swarm_lane_start", { writes: ["src"] });
    await use("bash", { lane, command: `mv src/a.js ${target}` });
    assert.deepEqual((await use("swarm_lane_commit", { lane })).published, []);
  }
  assert.deepEqual([project.read("src/a.js"), project.read("lib/b.js")], ["a", "b"]);
});
