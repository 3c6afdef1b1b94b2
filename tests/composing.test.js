// Everything up to the click: the surface, the effort, and the prompt exactly as it was given.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFails, chat, sharedRig } from "./rig/testing.js";

const rig = sharedRig();
const EFFORTS = ["instant", "medium", "high", "xhigh", "pro"];

for (const [name, site, efforts] of [
  ["Classic rows", { generation: "classic" }, EFFORTS],
  ["the Classic slider", { generation: "classic", picker: "slider", plan: "plus" }, EFFORTS.slice(0, 3)],
  ["the Shell menu, opening on its models", { generation: "shell", pickerView: "advanced" }, EFFORTS],
  ["Japanese rows", { generation: "classic", locale: "ja", effort: "xhigh" }, ["high", "xhigh", "pro"]],
  ["a Japanese slider", { locale: "ja", effort: "xhigh" }, ["high", "xhigh", "pro"]],
  ["a language with no known labels", { locale: "sv" }, ["xhigh", "instant"]],
  ["the Think toggle", { plan: "free" }, ["instant", "medium", "instant"]],
]) {
  test(`sets Chat and the effort before every send: ${name}`, async () => {
    rig.replica.reset(site, () => "OK");
    const say = chat(rig.host);
    for (const effort of efforts) assert.equal(await say(`${name} ${effort}`, { model: `sol-web-${effort}` }), "OK");
    assert.deepEqual(
      rig.replica.prompts.map(({ effort, turn }) => [turn, effort]),
      [...efforts.entries()],
    );
    assert.equal(rig.replica.prompts[0].surface, "chat");
  });
}

for (const [site, offered] of [
  [{ plan: "plus" }, "instant, medium, high"],
  [{ plan: "plus", generation: "classic" }, "instant, medium, high"],
  [{ plan: "free" }, "instant, medium"],
]) {
  test(`an effort that is not offered lists those that are: ${JSON.stringify(site)}`, async () => {
    rig.replica.reset(site);
    assertFails(await rig.host.ask("hi", { model: "sol-web-pro" }), 400, "effort_unavailable", `offers: ${offered}.`);
    assert.deepEqual(rig.replica.prompts, []);
  });
}

const AWKWARD =
  "\n\n# Title *a* _b_ `c` \\d C:\\Users\\x <b>&amp;</b>\r\n\t tab\r\n    four  spaces \u00a0 \r@app /x 漢字\n\n";

for (const generation of ["classic", "shell"]) {
  test(`a prompt arrives exactly, but for its line ends: ${generation}`, async () => {
    const line = "    if (x) {\treturn `**${y}**`; }  \r\n";
    const long = `${line.repeat(500).slice(0, 15_994)}😀${line.repeat(3700)}`;
    assert.ok(long.length > 150_000);
    rig.replica.reset({ generation }, () => "OK");
    const say = chat(rig.host);
    for (const text of [AWKWARD, long, "```js\nlet a;\n```"]) {
      await say(text);
      assert.ok(
        rig.replica.prompts.at(-1).text.endsWith(`USER\n${text.replace(/\r\n?/g, "\n")}`),
        JSON.stringify(rig.replica.prompts.at(-1).text.slice(0, 200)),
      );
    }
  });
}

test("waits for an editor that mounts late", async () => {
  rig.replica.reset({ editorDelayMs: 1500 });
  assert.equal(await chat(rig.host)("late"), "OK");
});

test("a prompt that the editor alters is never sent", async () => {
  rig.replica.reset({ mangle: true });
  assertFails(await rig.host.ask('say "hi"'), 502, "prompt_altered");
  assert.deepEqual(rig.replica.prompts, []);
});

test("the owner's draft is left alone", async () => {
  rig.replica.reset({ draft: "Dear Sam,", surface: "chat" });
  assertFails(await rig.host.ask("hi"), 409, "foreign_draft");
  assert.deepEqual(rig.replica.prompts, []);
});

test("a page whose policy refuses WebAssembly is reported", async () => {
  rig.replica.reset({ wasm: false });
  assertFails(await rig.host.ask("hi"), 503, "wasm_refused", "Content-Security-Policy");
});
