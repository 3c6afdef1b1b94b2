// The dashboard in Chromium, on a host whose extension is scripted.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before } from "node:test";
import { Browser } from "./browser.js";
import { until } from "./processes.js";
import { ownScriptedRig } from "./testing.js";

export const newLink = async (host) => (await host.cli("open", "--print")).stdout.trim();

/** Signs a browser in, and gives its page with what a test does there. `name` is a page's path. */
export async function openDashboard(t, { host, browser }, name) {
  const page = await browser.visit(await newLink(host));
  t.after(() => page.close().catch(() => {}));
  await page.look({});
  await page.shows(/Live/, "#link");
  const click = async (selector) => page.clickAt(await page.pointOf(selector));
  async function follow(selector) {
    await page.pointOf(selector);
    await page.evaluate("window.isLeaving = true");
    await page.click(selector);
    await until("the next page", () => page.evaluate("!window.isLeaving"));
    await page.shows(/Live/, "#link");
  }
  const goTo = (path) => follow(`nav [href="${path}"]`);
  async function tabTo(selector) {
    for (
      let presses = 0;
      !(await page.evaluate(`document.activeElement.matches(${JSON.stringify(selector)})`));
      presses++
    ) {
      assert.ok(presses < 40, `Tab never reaches ${selector}`);
      await page.press("Tab");
    }
  }
  async function close() {
    await page.press("Escape");
    await until("the dialog to close", async () => (await page.all("dialog[open]")).length === 0);
  }
  /** Checks that the page fits a phone, and pictures it there and in both schemes. */
  async function picture(name, height) {
    await page.look({ width: 390, height: 844 });
    const isWide = "it.scrollWidth > it.clientWidth";
    assert.ok(!(await page.all("html, dialog[open]", isWide)).includes(true), `${name} is wider than a phone`);
    await page.screenshot(`${name}-narrow`);
    for (const scheme of ["dark", "light"]) {
      await page.look({ scheme, height });
      await page.screenshot(`${name}-${scheme}`);
    }
  }
  if (name) await goTo(name);
  return { page, click, follow, goTo, tabTo, close, picture };
}

/** Starts one Chromium for a file's tests. Gives the function that opens a page of a new host in it. */
export function sharedViewer() {
  const viewer = {};
  before(() => {
    viewer.home = mkdtempSync(join(tmpdir(), "solweb-"));
    viewer.browser = new Browser({ profile: viewer.home, home: viewer.home, replicaPort: 1 });
  });
  after(async () => {
    await viewer.browser.close();
    rmSync(viewer.home, { recursive: true, force: true, maxRetries: 5 });
  });
  return async (t, name, config) => {
    const { host, replica } = await ownScriptedRig(t, { config });
    const { browser } = viewer;
    return { host, replica, browser, ...(await openDashboard(t, { host, browser }, name)) };
  };
}

export const button = (action) => `#details [data-action=${action}] button`;

export const ask = (host, task_id, question) =>
  host.api("swarm_interrupt_create", { task_id, question, options: ["Yes", "No"] });
