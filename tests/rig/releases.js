// Where the fixtures of releases are.
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./host.js";

export const RELEASES = join(ROOT, "fixtures/releases");

/** An empty workspace. Stored lanes name theirs by its path, so that is the same on every machine. */
export function projectOf(version) {
  const path = `/tmp/solweb-release-${version}`;
  const remove = () => rmSync(path, { recursive: true, force: true });
  remove();
  mkdirSync(path);
  return { path, remove };
}
