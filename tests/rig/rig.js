// The replica, the host and Chromium, set up as a user would.
import { join } from "node:path";
import { startReplica } from "../../fixtures/replica/server.js";
import { Browser } from "./browser.js";
import { Host } from "./host.js";
import { until } from "./processes.js";

export class Rig {
  /** `serve: false` leaves it to the extension to start the host. */
  async start({ config, files = {}, serve = true, register = true, headless, binary } = {}) {
    this.replica = await this.startSite();
    this.host = new Host(config, binary);
    for (const [name, text] of Object.entries(files)) this.host.write(name, text);
    this.profile = join(this.host.userHome, "browser profile");
    const setup = await this.host.cli("setup", "--profile", register ? this.profile : `${this.profile} 2`);
    if (setup.code !== 0) throw new Error(setup.stderr);
    if (serve) await this.host.serve();
    this.startBrowser(headless);
    await this.host.connected();
    return this;
  }

  startSite() {
    return startReplica();
  }

  startBrowser(headless) {
    const { home, userHome } = this.host;
    const extension = join(home, "extension");
    this.browser = new Browser({
      profile: this.profile,
      extension,
      replicaPort: this.replica.port,
      home: userHome,
      headless,
    });
  }

  /** Waits until the host has noticed, since until then it answers as if the browser were there. */
  async closeBrowser() {
    await this.browser.close();
    const isLinked = () =>
      this.host.health().then(
        ({ ok }) => ok,
        () => false,
      );
    await until("the host to miss the browser", async () => !(await isLinked()));
  }

  async restartBrowser() {
    await this.closeBrowser();
    this.startBrowser();
  }

  async close() {
    await this.browser?.close();
    await this.host?.close();
    this.replica?.close();
  }
}
