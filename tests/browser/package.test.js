// What `scripts/package` makes, used from outside the checkout.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { claudeCode } from "../rig/clients.js";
import { BINARY, ROOT } from "../rig/host.js";
import { call, final, ownRig } from "../rig/testing.js";

const dist = mkdtempSync(join(tmpdir(), "solweb Zoë "));
after(() => rmSync(dist, { recursive: true }));

test("the archive's binary and the zip's extension pass the tool loop", async (t) => {
  execFileSync(join(ROOT, "scripts/package"), [dist], { env: { ...process.env, SOLWEB_BINARY: BINARY } });
  const [archive, zip] = [/^solweb-[\d.]+-.+\.tar\.gz$/, /^solweb-extension-[\d.]+\.zip$/].map((name) =>
    readdirSync(dist).find((it) => name.test(it)),
  );
  execFileSync("tar", ["-xzf", archive], { cwd: dist });
  execFileSync("unzip", ["-q", zip, "-d", "unzipped"], { cwd: dist });
  assert.ok(!readdirSync(join(dist, "unzipped")).includes("pairing.json"));

  const rig = await ownRig(t, { binary: join(dist, archive.replace(".tar.gz", ""), "solweb") });
  const { host, replica } = rig;
  await rig.closeBrowser();
  rmSync(rig.profile, { recursive: true });
  rmSync(join(host.home, "extension"), { recursive: true });
  cpSync(join(dist, "unzipped"), join(host.home, "extension"), { recursive: true });
  rig.startBrowser();
  const options = await rig.browser.openPage("options.html");
  await options.submit({ address: `127.0.0.1:${host.port}`, secret: host.read("pairing-secret") });
  await host.connected();

  const { project, say } = claudeCode(host, host.url, host.token);
  const file = join(project, "hello.txt");
  replica.reset({}, [call("Write", { file_path: file, content: "hi" }), final("Done.")]);
  assert.equal((await say("create hello.txt containing hi")).result, "Done.");
  assert.equal(readFileSync(file, "utf8"), "hi");
});
