// A lane's commands and a task's check see what the owner's terminal does, but no credential.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { until } from "./rig/processes.js";
import { addTasks, cast, edit, finish, finishing, inProject, Project } from "./rig/swarm.js";
import { ownHost, ownScriptedRig } from "./rig/testing.js";

const PATH = `${dirname(process.execPath)}:/usr/bin:/bin`;
const BWRAP = execFileSync("sh", ["-c", "command -v bwrap"], { encoding: "utf8" }).trim();
/** A stand-in for `bwrap` on the host's PATH, for each kind of system. */
const SYSTEMS = {
  bubblewrap: `exec ${BWRAP} "$@"`,
  "bubblewrap with no overlays": `case "$*" in *--overlay-src*) exit 1;; esac; exec ${BWRAP} "$@"`,
  "no sandbox": "exit 1",
};

function program(project, name, script) {
  project.write(name, `#!/bin/sh\n${script}\n`);
  chmodSync(join(project.path, name), 0o755);
}

function link(project, name, target) {
  mkdirSync(dirname(join(project.path, name)), { recursive: true });
  symlinkSync(target, join(project.path, name));
}

/** Makes a virtual environment in which the project's `src` is installed for editing. */
function venv(folder, project) {
  execFileSync("python3", ["-m", "venv", "--without-pip", folder]);
  const script = "import site, sys; open(site.getsitepackages()[0] + '/project.pth', 'w').write(sys.argv[1])";
  execFileSync(join(folder, "bin/python"), ["-c", script, join(project.path, "src")]);
}

for (const [system, script] of Object.entries(SYSTEMS)) {
  describe(system, () => {
    const isSandboxed = system !== "no sandbox";

    async function setUp(t, config) {
      const rig = await ownScriptedRig(t, {
        config: { "workspace.all_commands": true, "workspace.unsandboxed": true, ...config },
      });
      const { host } = rig;
      const tools = new Project(host, {}, "host tools");
      program(tools, "bwrap", script);
      await host.cli("stop");
      host.env.PATH = `${tools.path}:${PATH}`;
      await host.serve();
      await host.connected();
      /** Gives the output of commands in one new lane of the project. */
      async function laneIn({ path: workspace }) {
        const { id: lane } = await host.api("swarm_lane_start", { workspace });
        const use = (name, input) => host.api(name, { workspace, lane, ...input });
        return { use, bash: async (command) => (await use("bash", { command })).text.replace(/.*\n/, "") };
      }
      return { ...rig, laneIn };
    }

    /** Runs a task whose first change breaks the check, and whose second mends it. */
    async function breakAndMend({ host, replica }, project, verify, path, env) {
      await addTasks(host, { id: project.path.replace(/\W/g, "").slice(-20), verify });
      const mend = (text) => {
        assert.match(project.read(path), /41/);
        return /the check failed/.test(text) && finishing("Mended.", edit(path, "0 + 0", "41 + 0"));
      };
      cast(replica, () => [finishing("Changed.", edit(path, "41", "0 + 0")), mend]);
      const output = await finish(inProject({ env: { ...host.env, PATH, ...env } }, project, "swarm", "run", "--yes"));
      assert.match(output, /passes now[^]*2 of 200 messages/);
      assert.match(project.read(path), /41 \+ 0/);
    }

    test("an editable install and a workspace's package are checked as changed", async (t) => {
      const rig = await setUp(t);
      const python = (name) =>
        new Project(
          rig.host,
          {
            ".gitignore": "_version.py\n__pycache__/\n",
            "src/app/__init__.py": "from ._version import V\nN = 41\n",
            "src/app/_version.py": "V = 1\n",
          },
          name,
        ).commit();
      const check = '-B -c "import app; assert app.N == 41"';
      const inside = python("inside");
      venv(join(inside.path, "venv"), inside);
      await breakAndMend(rig, inside, `venv/bin/python ${check}`, "src/app/__init__.py");
      assert.equal(inside.git("status", "--short"), "M src/app/__init__.py\n?? venv/");

      const [outside, folder] = [python("outside"), join(rig.host.userHome, ".virtualenvs/app")];
      venv(folder, outside);
      const activated = { VIRTUAL_ENV: folder, PATH: `${folder}/bin:${PATH}` };
      await breakAndMend(rig, outside, `python ${check}`, "src/app/__init__.py", activated);

      const repository = new Project(
        rig.host,
        {
          ".gitignore": "node_modules/\ndist/\n",
          "node_modules/hoisted/index.js": "module.exports = 1;",
          "packages/sibling/dist/index.js": "module.exports = 2;",
          "packages/sibling/package.json": '{"main": "dist"}',
          "packages/app/index.js": "module.exports = 41;\n",
          "packages/app/test.js":
            'require("assert").equal(require("app") + require("hoisted") + require("sibling"), 44);',
        },
        "monorepo",
      ).commit();
      for (const name of ["app", "sibling"]) link(repository, `node_modules/${name}`, `../packages/${name}`);
      // A package manager that only this terminal has, installed as npm does it.
      const global = new Project(rig.host, {}, "global");
      program(
        global,
        "lib/node_modules/manager/cli",
        isSandboxed ? `! grep -s SECRET "${global.path}/bin/.env" && node test.js` : "node test.js",
      );
      link(global, "bin/manager", "../lib/node_modules/manager/cli");
      global.write("bin/.env", "SECRET");
      const app = new Project(rig.host, {}, "monorepo/packages/app");
      await addTasks(rig.host, { id: "app", verify: "manager test" });
      cast(rig.replica, () => [
        finishing("Changed.", edit("index.js", "41", "0")),
        finishing("Mended.", edit("index.js", "0", "41 + 0")),
      ]);
      const terminal = { env: { ...rig.host.env, PATH: `${global.path}/bin:${PATH}` } };
      assert.match(
        await finish(inProject(terminal, app, "swarm", "run", "--yes", "--workspace", ".")),
        /passes now[^]*2 of 200/,
      );
      assert.match(app.read("index.js"), /41 \+ 0/);
    });

    test("a lane has ignored and tracked files, and keeps what it installs", async (t) => {
      const { host, laneIn } = await setUp(t, { "workspace.network": true });
      const tracked = { ".env.test": "1", "tests/server.pem": "2", ".npmrc": "3", "build/plan.sh": "4" };
      const ignored = { "dist/out": "5", "vendor/lib/ca.pem": "6", "generated.h": "7" };
      const project = new Project(host, {
        ...tracked,
        ...ignored,
        ".gitignore": "dist\nvendor\n*.h\nnode_modules\n",
      }).commit();
      for (const name of [".env", "dist/deploy.key", "vendor/a/b/.git/config", "vendor/.env"])
        project.write(name, "SECRET");
      link(project, "node_modules", new Project(host, { "dep/index.js": "8" }, "store/node_modules").path);
      const { bash, use } = await laneIn(project);
      const names = [...Object.keys({ ...tracked, ...ignored }), "node_modules/dep/index.js"];
      assert.match(await bash(`cat ${names.join(" ")}`), /^12345678\n/);
      assert.doesNotMatch(await bash("cat .env dist/deploy.key vendor/.env vendor/a/b/.git/config"), /SECRET/);
      assert.match(await bash(String.raw`rm -r dist && printf '\033[31mred\033[0m\n'`), /^red\n/);
      await bash("mkdir vendor/new node_modules/new; echo 9 | tee vendor/new/a node_modules/new/a");
      assert.match(await bash("cat vendor/new/a node_modules/new/a"), /^9\n9\n/);
      assert.match((await use("read", { path: ".env.test" })).error.message, /is blocked/);
      await use("write", { path: "build/plan.sh", content: "changed" });
      assert.deepEqual((await use("swarm_lane_commit")).published, ["build/plan.sh"]);
      assert.deepEqual(["dist/out", "vendor/new", "node_modules/new"].map(project.has), [true, false, false]);
    });

    if (isSandboxed)
      test("commands see git's history and the rest of a monorepo, with no credential, and cannot write there", async (t) => {
        const { host, laneIn } = await setUp(t);
        const project = new Project(host, {
          "app/a.txt": "a",
          "other/fixture.pem": "tracked",
          ".gitignore": "data/\n",
        }).commit();
        project.git("remote", "add", "origin", "https://user:SECRET@example.com/a.git");
        project.write(".env", "SECRET");
        project.git("stash", "--include-untracked");
        project.git("tag", "--annotate", "--message=One", "v1");
        project.git("pack-refs", "--all");
        project.git("worktree", "add", "../linked");
        for (const name of [".env", "other/id_rsa", "app/data/0/prod.pem"]) project.write(name, "SECRET");
        for (let index = 0; index <= 5000; index++) project.write(`app/data/${index % 10}/${index}`, "large");
        const linked = join(host.userHome, "linked");
        for (const path of [project.path, join(project.path, "app"), linked, join(linked, "app")]) {
          const { bash } = await laneIn({ path });
          assert.match(
            await bash("git describe --tags; git log --format=%s; git status --short -uno"),
            /^v1\nFirst\n\[Exit code 0/,
            path,
          );
          assert.match(await bash("git tag v2"), /Read-only/);
          const top = '"$(git rev-parse --show-toplevel)"';
          const seen = await bash(
            `git config -l; git log --all -p; cat ${top}/other/fixture.pem; grep -rs SECRET ${top}`,
          );
          assert.ok(seen.includes("tracked") && !seen.includes("SECRET"), seen);
        }
        const { bash } = await laneIn({ path: join(project.path, "app") });
        assert.match(await bash("cat data/1/1; touch ../x"), /^large.*Read-only/);
      });
    else
      for (const ending of ["dies", "stops"])
        test(`a check in place loses none of the owner's files, even if the host ${ending}`, async (t) => {
          const { host, replica } = await setUp(t);
          const project = new Project(host, { "a.txt": "old\n", "notes/mine": "mine", "b.txt": "b" });
          const damage = "echo formatted > a.txt; rm -r notes; echo > b.txt; exit 1";
          await addTasks(host, {
            id: "a",
            verify: `grep old a.txt || (grep wait a.txt && touch waiting && sleep 20) || (${damage})`,
          });
          cast(replica, () => [
            finishing("A.", edit("a.txt", "old", "new")),
            finishing("A.", edit("a.txt", "new", "wait")),
          ]);
          await finish(inProject(host, project, "swarm", "start", "--yes"));
          await until("the second check", () => project.has("waiting"));
          const workspace = project.path;
          const { id: lane } = (await host.api("swarm_lane_list", { workspace })).lanes[0];
          assert.match((await host.api("read", { workspace, lane, path: "a.txt" })).text, /wait/);
          assert.equal(project.read("a.txt"), "wait\n");
          const notes = (await host.api("swarm_status")).activity.map(({ text }) => text).join("\n");
          assert.equal(readFileSync(notes.match(/is kept as (.*)\.$/m)[1], "utf8"), "formatted\n");
          assert.equal(readFileSync(join(notes.match(/versions are in (.*)\.$/m)[1], "b.txt"), "utf8"), "b");
          assert.equal(project.read("notes/mine"), "mine");
          if (ending === "stops") await host.cli("stop");
          else {
            await host.process.kill();
            await host.serve();
            await host.api("swarm_stop");
            await host.api("tree", { workspace: project.path });
          }
          assert.equal(project.read("a.txt"), "old\n");
        });

    test("a plan changes no file in silence", async (t) => {
      const { host } = await setUp(t, { "workspace.all_commands": false });
      const project = new Project(host, { "a.txt": "old", "lint.sh": "echo new > a.txt" });
      const plan = (...args) => finish(inProject(host, project, "swarm", "plan", "--allow", "sh lint.sh", ...args));
      assert.equal((await plan("Tidy up")).includes("passes now"), isSandboxed);
      assert.equal(project.read("a.txt"), "old");
      await addTasks(host, { id: "a", verify: "sh lint.sh" });
      assert.equal((await plan()).includes("Edited during the check: a.txt"), !isSandboxed);
    });
  });
}

test("the plan says that a check cannot run", async (t) => {
  const host = await ownHost(t).serve();
  await addTasks(host, { id: "a", verify: "absent test" });
  const plan = inProject(host, new Project(host), "swarm", "plan", "--allow", "absent");
  assert.match(await finish(plan), /`absent test` CANNOT RUN/);
});
