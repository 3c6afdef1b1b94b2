// `solweb mcp` as an agent starts it, through the official SDK.
import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { BINARY } from "./host.js";

/** Gives the function that calls a tool, and gives its output or else its text. */
export async function startMcp(test, host, { cwd, args = [], roots } = {}) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: roots ? { roots: {} } : {} });
  const listRoots = () => ({ roots: roots.map((path) => ({ uri: pathToFileURL(path).href })) });
  if (roots) client.setRequestHandler(ListRootsRequestSchema, listRoots);
  const options = { command: BINARY, args: ["mcp", ...args], env: host.env, cwd, stderr: "ignore" };
  await client.connect(new StdioClientTransport(options));
  test.after(() => client.close());
  return async (name, input) => {
    const { content, structuredContent } = await client.callTool({ name, arguments: input });
    return structuredContent ?? { text: content[0].text };
  };
}
