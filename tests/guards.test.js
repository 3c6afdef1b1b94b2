// Every route, without its secret, from a foreign origin and under a foreign name.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "./rig/host.js";
import { ownHost } from "./rig/testing.js";

const matches = (file, pattern) => [...readFileSync(join(ROOT, file), "utf8").matchAll(pattern)].map(([, it]) => it);

/** From the source, so that a new route is tried too. Four are named by constants. */
const ROUTES = ["server/host/src", "server/api/src", "server/dashboard/src", "server/gateway/src"]
  .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name)))
  .filter((file) => file.endsWith(".rs"))
  .flatMap((file) => matches(file, /\.route\(\s*"([^"]+)"/g))
  .concat("/link", "/retire", "/accept-browser", "/dashboard/links", "/no-such-route");
const OPERATIONS = matches("docs/operations.md", /^### `(\w+)`/gm);
const isPage = (route) => /^\/dashboard\/.*\{/.test(route);
const STRANGERS = [
  { origin: "https://example.com" },
  { origin: "null" },
  { host: "example.com" },
  { host: "127.0.0.1.example.com" },
];

async function statusOf(host, method, path, headers) {
  const [response] = await once(request(host.url + path, { method, headers }).end(), "response");
  assert.equal(response.resume().headers["access-control-allow-origin"], undefined);
  return response.statusCode;
}

async function assertGuarded(host, method, path, name, secret) {
  const expect = async (status, headers) =>
    assert.equal(await statusOf(host, method, path, headers), status, `${method} ${path} ${JSON.stringify(headers)}`);
  const own = method === "POST" && name === "cookie" ? { origin: host.url } : {};
  await expect(401, own);
  await expect(401, { ...own, [name]: `${secret}0` });
  for (const stranger of STRANGERS) await expect(403, { ...own, [name]: secret, ...stranger });
}

test("every route wants the token, and serves no web page", async (t) => {
  const host = await ownHost(t).serve();
  const paths = ROUTES.filter((route) => !isPage(route)).flatMap((route) =>
    route.includes("{name}") ? OPERATIONS.map((name) => route.replace("{name}", name)) : [route],
  );
  for (const path of ["/v1/responses", "/mcp", "/api/bash"]) assert.ok(paths.includes(path), path);
  for (const path of paths)
    for (const method of ["GET", "POST", "OPTIONS"])
      await assertGuarded(host, method, path, "authorization", `Bearer ${host.token}`);
  await assertGuarded(host, "POST", "/v1/messages", "x-api-key", host.token);
  for (const name of ["token", "pairing-secret", "solweb.db"])
    assert.equal(statSync(join(host.home, name)).mode & 0o777, 0o600);
  assert.equal((await host.cli("token")).stdout, `${host.token}\n`);
});

test("every page of the dashboard wants its cookie, and serves no other site", async (t) => {
  const host = await ownHost(t).serve();
  const link = (await host.cli("open", "--print")).stdout.trim();
  for (const stranger of STRANGERS) assert.equal(await statusOf(host, "GET", new URL(link).pathname, stranger), 403);
  const { headers } = await fetch(link, { redirect: "manual" });
  const [base, cookie] = [headers.get("location"), headers.get("set-cookie").split(";")[0]];
  const pages = ROUTES.filter((route) => route.includes("{session}"));
  assert.ok(pages.length >= 7);
  for (const page of pages) {
    const path = page.replace("/dashboard/{session}/", base).replace("{name}", "swarm_task_create");
    await assertGuarded(host, path.includes("/api/") ? "POST" : "GET", path, "cookie", cookie);
  }
});
