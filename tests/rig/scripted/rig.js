// The host with a scripted extension and site, in place of Chromium and the replica.
import { Rig } from "../rig.js";
import { ScriptedExtension } from "./extension.js";
import { ScriptedSite } from "./site.js";

export class ScriptedRig extends Rig {
  startSite() {
    return new ScriptedSite();
  }

  startBrowser() {
    this.browser = new ScriptedExtension(this.host, this.replica);
  }
}
