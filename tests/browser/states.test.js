// What can go wrong with one page or one chat.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFails, chat, conversationsOf, gate, halted, sharedRig, WHOLE } from "../rig/testing.js";

const rig = sharedRig({ files: { "page.toml": "site.load_limit_ms = 4000" } });

for (const [name, close] of Object.entries({
  "the length wall": () => rig.replica.tell({ notice: "length-wall" }),
  "a refusal for the chat's size": () =>
    rig.replica.model.splice(1, 0, { status: 400, detail: { code: "conversation_too_large" } }),
  "a deleted chat": () => (rig.replica.deleteChat(rig.replica.prompts[0].conversation), rig.browser.closeChats()),
})) {
  test(`after ${name}, it goes on in a fresh chat`, async () => {
    rig.replica.reset({ remote: true, generation: "classic" }, ["One.", "Two.", "Three."]);
    const say = chat(rig.host);
    await say(`First: ${name}`);
    await close();
    assert.deepEqual([await say("Second."), await say("Third.")], ["Two.", "Three."]);
    const [replay, next] = rig.replica.prompts.slice(-2);
    assert.match(replay.text, /First: [^]*One\.[^]*Second\./);
    assert.deepEqual([replay.turn, next.turn, next.text], [0, 1, "USER\nThird."]);
  });
}

test("a wall in every chat is an error, and no loop", async () => {
  rig.replica.reset({ notice: "length-wall" });
  assertFails(await rig.host.ask("Walled."), 502, "conversation_closed");
  assert.deepEqual([rig.replica.loads.length, rig.replica.prompts], [3, []]);
});

for (const [generation, stream] of [
  ["classic", "http"],
  ["shell", "opaque"],
]) {
  test(`of two replies offered for comparison it takes one, and casts no vote: ${stream}`, async () => {
    rig.replica.reset({ generation, stream }, [{ text: "The first.", rival: "The second." }, "Next."]);
    const say = chat(rig.host);
    assert.deepEqual([await say(`Compare ${stream}.`), await say("More.")], ["The first.", "Next."]);
    assert.equal(conversationsOf(rig.replica), 2);
  });
}

for (const generation of ["classic", "shell"]) {
  test(`an error or a label in a turn is never the answer: ${generation}`, async () => {
    const labelled = (label) => ({ pieces: [({ page }) => page({ label }), "Half"] });
    rig.replica.reset({ generation, stream: "opaque" }, [
      { text: "Half", ending: "error" },
      labelled("Thinking failed"),
      labelled("Stopped thinking"),
    ]);
    assertFails(await rig.host.ask(`Error ${generation}`), 502, "site_error", "Error in message stream");
    assertFails(await rig.host.ask(`Failed ${generation}`), 502, "site_error", "model failed");
    assertFails(await rig.host.ask(`Stopped ${generation}`), 502, "reply_interrupted");
  });
}

test("an error of the page's connection does not lose a reply that the site finishes", async () => {
  const held = gate();
  rig.replica.reset({ remote: true }, [halted(held)]);
  const asked = chat(rig.host)("Lose the line.");
  await rig.host.sentTurn();
  rig.replica.once("resume", held.open);
  rig.replica.tell({ error: "A network error occurred" }, rig.replica.prompts[0].conversation);
  assert.deepEqual([await asked, rig.replica.prompts.length], [WHOLE, 1]);
});

test("what is left when the owner presses Stop is not the answer", async () => {
  rig.replica.reset({ remote: true, silentStop: true, stream: "opaque" }, [halted(gate())]);
  const asked = rig.host.ask("Be stopped.");
  await rig.host.sentTurn();
  rig.replica.tell({ click: `.bg-composer-primary[aria-label="Stop"]` }, rig.replica.prompts[0].conversation);
  assertFails(await asked, 502, "reply_interrupted");
});

test("a server error is reported, and a refusal leaves the prompt unsent", async () => {
  rig.replica.reset({}, [{ status: 500 }, { status: 413 }]);
  assertFails(await rig.host.ask("Break."), 502, "site_error", "status 500");
  assert.equal((await rig.host.lastTurn()).state, "failed");
  assertFails(await rig.host.ask("Short."), 400, "message_too_long");
  assert.equal((await rig.host.lastTurn()).state, "not_sent");
});

test("a blank page, and one with blank answers, are loaded again", async () => {
  rig.replica.reset({ blankLoads: 1 });
  assert.deepEqual([await chat(rig.host)("Blank page."), rig.replica.loads], ["OK", ["/", "/"]]);
  rig.replica.reset({ blankAnswers: 2, stream: "opaque" }, ["Drawn at last."]);
  assert.deepEqual([await chat(rig.host)("Blank answer."), rig.replica.prompts.length], ["Drawn at last.", 1]);
});

test("a dialog that blocks the page is named, and one that does not is left alone", async () => {
  rig.replica.reset({ notice: "upsell" });
  assert.equal(await chat(rig.host)("Upsell."), "OK");
  rig.replica.reset({ notice: "onboarding" });
  assertFails(await rig.host.ask("Onboarding."), 502, "page_unknown", "A dialog");
  assert.deepEqual(rig.replica.prompts, []);
});

test("a picker in an unknown language never sends at another effort", async () => {
  rig.replica.reset({ generation: "classic", locale: "sv", withoutPro: ["6"] });
  assert.equal((await rig.host.ask("Effort.", { model: "sol-web-high" })).status, 200);
  assertFails(await rig.host.ask("Effort.", { model: "sol-web-pro" }), 400, "effort_unavailable");
  assert.deepEqual(
    rig.replica.prompts.map(({ effort }) => effort),
    ["high"],
  );
});

for (const [generation, stream] of [
  ["classic", "opaque"],
  ["dil", "http"],
]) {
  test(`a failure's words mean nothing in a message, the sidebar or a hidden node: ${generation}`, async () => {
    const words = [
      "Too many requests",
      "Stopped thinking",
      "Thinking failed",
      "Chat paused until usage resets",
      "Something went wrong",
    ].join("\n\n");
    rig.replica.reset({ generation, stream, notice: "decoys" }, () => words);
    const say = chat(rig.host);
    assert.deepEqual([await say(`${words} ${generation}`), await say("Stopped thinking")], [words, words]);
    assert.equal(conversationsOf(rig.replica), 1);
  });
}
