// A scripted model on loopback for the real Codex and Claude Code, in their own dialects.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { QUIET_CODEX, terminal } from "./clients.js";

const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };
let count = 0;

function responses({ tool, input, text }) {
  const item = tool
    ? { type: "function_call", call_id: `call_${count++}`, name: tool, arguments: JSON.stringify(input) }
    : { type: "message", id: `msg_${count++}`, role: "assistant", content: [{ type: "output_text", text }] };
  const response = { id: `resp_${count}`, usage };
  return [
    { type: "response.created", response },
    { type: "response.output_item.done", item },
    { type: "response.completed", response },
  ];
}

function messages({ tool, input, text }) {
  const [content_block, delta] = tool
    ? [
        { type: "tool_use", id: `toolu_${count++}`, name: tool, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(input) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text },
      ];
  return [
    {
      type: "message_start",
      message: { id: `msg_${count++}`, type: "message", role: "assistant", model: "scripted", content: [], usage },
    },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

/**
 * Gives a terminal whose agents use it. Each of `model.script` is {text}, {tool, input}, or a function that
 * gives one. `model.requests` has the body of each request, as text.
 */
export async function scriptedAgents(test, host) {
  const model = { script: [], requests: [] };
  const server = createServer(async (request, response) => {
    const dialect = { "/v1/responses": responses, "/v1/messages": messages }[request.url.split("?")[0]];
    if (request.method !== "POST" || !dialect) return response.writeHead(404).end();
    const body = await json(request);
    const isSideRequest = !body.tools?.length;
    if (!isSideRequest) model.requests.push(JSON.stringify(body));
    const step = isSideRequest ? { text: "{}" } : (model.script.shift() ?? { text: "The script has ended." });
    const events = dialect(typeof step === "function" ? await step() : step);
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  test.after(() => (server.closeAllConnections(), server.close()));

  const [url, user] = [`http://127.0.0.1:${server.address().port}`, terminal(host)];
  const provider = `[model_providers.scripted]\nname = "scripted"\nbase_url = "${url}/v1"\nwire_api = "responses"\n`;
  writeFileSync(
    join(user.env.HOME, ".codex/config.toml"),
    `${QUIET_CODEX}model = "scripted"\nmodel_provider = "scripted"\n${provider}`,
  );
  mkdirSync(join(user.env.HOME, ".claude"));
  Object.assign(user.env, { ANTHROPIC_BASE_URL: url, ANTHROPIC_AUTH_TOKEN: "unused" });
  return { model, user };
}
