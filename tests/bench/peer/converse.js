// Has oracle hold one conversation, in the browser that listens on the given port.
import { runBrowserMode } from "@steipete/oracle/dist/src/browserMode.js";

const [port, steps] = process.argv.slice(2).map(Number);
await runBrowserMode({
  prompt: "Go on.",
  followUpPrompts: Array.from({ length: steps }, (_, step) => `Result ${step}.`),
  config: { remoteChrome: { host: "127.0.0.1", port }, modelStrategy: "ignore", archiveConversations: "never" },
  log: console.error,
});
process.exit();
