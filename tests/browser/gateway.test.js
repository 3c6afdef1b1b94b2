// What the three dialects take from the page itself: text as it arrives, and signs of the site's sandbox.
import assert from "node:assert/strict";
import { test } from "node:test";
import { anthropicOf, openaiOf } from "../rig/sdks.js";
import { call, firstMessage, gate, sharedRig, TOOLS, user } from "../rig/testing.js";

const rig = sharedRig();
const model = "sol-web-medium";

test("without tools, text streams as it arrives", async () => {
  const held = gate();
  rig.replica.reset({}, [{ pieces: ["The first line.\n\nMore", held.piece, " comes later."] }]);
  let text = "";
  for await (const chunk of await openaiOf(rig.host).chat.completions.create({
    model,
    messages: [user("Stream.")],
    stream: true,
  })) {
    text += chunk.choices[0].delta.content;
    if (text.includes("first line")) held.open();
  }
  assert.equal(text, "The first line.\n\nMore comes later.");
  assert.equal(rig.replica.prompts[0].text, firstMessage("Stream."));
});

test("text streams as it arrives in Messages and Responses", async () => {
  for (const open of [
    (onText) =>
      anthropicOf(rig.host)
        .messages.stream({ model, max_tokens: 9, messages: [user("Live 1.")] })
        .on("text", onText)
        .finalText(),
    async (onText) => {
      const stream = openaiOf(rig.host).responses.stream({ model, input: "Live 2." });
      return (await stream.on("response.output_text.delta", onText).finalResponse()).output[0].content[0].text;
    },
  ]) {
    const held = gate();
    rig.replica.reset({}, [{ pieces: ["First line.\n\nMore", held.piece, " later."] }]);
    assert.equal(await open(held.open), "First line.\n\nMore later.");
  }
});

test("one correction answers work in the site's own sandbox", async () => {
  rig.replica.reset({}, [{ sandbox: "os.listdir()", text: "There are two files." }, call("Bash", { command: "ls" })]);
  const { message } = await rig.host.ask("List the files.", { tools: TOOLS });
  assert.deepEqual(
    message.tool_calls.map((it) => it.function.name),
    ["Bash"],
  );
  assert.match(rig.replica.prompts[1].text, /own sandbox/);
});
