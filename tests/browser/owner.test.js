// The owner goes on using ChatGPT beside solweb, and loses nothing by it.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../rig/processes.js";
import { assertFails, chat, firstMessage, ownRig, sharedRig } from "../rig/testing.js";

describe("drafts and other devices", () => {
  const rig = sharedRig();

  for (const generation of ["classic", "dil"]) {
    test(`a draft that the site puts back late survives: ${generation}`, async () => {
      rig.replica.reset({ generation, draft: `Dear Sam, ${generation}`, draftDelayMs: 4000 });
      assertFails(await rig.host.ask("hi"), 409, "foreign_draft");
      assert.deepEqual([rig.replica.prompts, new Set(rig.replica.seen.draft)], [[], new Set([rig.replica.site.draft])]);
    });
  }

  test("a prompt that the site brings back as a draft is replaced", async () => {
    rig.replica.reset({ draftDelayMs: 0 }, () => "OK");
    const text = "1. Read [the page](https://example.com/a)\n2. Run:\n\n```sh\nmake my_app\n```";
    for (const number of [1, 2]) assert.equal(await chat(rig.host)(`${text} ${number}`), "OK");
    assert.ok(rig.replica.seen.draft.includes(rig.replica.prompts[0].text));

    // A tab that showed it for a moment has stored it again, as it was rendered.
    const rendered = firstMessage("Read the page\nRun:\n\nmake my_app\n");
    rig.replica.reset({ draft: rendered, draftDelayMs: 0 }, () => "OK");
    assert.equal(await chat(rig.host)("Next."), "OK");
  });

  test("the draft of another chat is no obstacle", async () => {
    rig.replica.reset({ otherDrafts: { "0a1b2c3d-0000-4000-8000-000000000000": "Half a thought" } });
    assert.equal(await chat(rig.host)("Beside a draft."), "OK");
  });

  async function afterAnAside(name, learn) {
    rig.replica.reset({ remote: true }, ({ history }) => `After ${history.length}.`);
    const say = chat(rig.host);
    await say(name);
    const { conversation } = rig.replica.prompts[0];
    await learn(await rig.replica.addMessage(conversation, "The owner's aside"), conversation);
    return say;
  }

  test("a message that the page does not know of stays on its own branch, with no reload", async () => {
    const say = await afterAnAside("Unknown.", () => {});
    assert.equal(await say("Go on."), "After 1.");
    assert.deepEqual(rig.replica.loads, ["/"]);
  });

  test("a message that the page has read but not drawn stops the send", async () => {
    const say = await afterAnAside("Read.", async (_, conversation) => {
      rig.replica.site.rereadStatus = undefined;
      await rig.replica.tell({ reread: true }, conversation);
    });
    await assert.rejects(say("Go on."), /conversation_head_changed/);
    assert.equal(rig.replica.prompts.length, 1);
    assert.equal(await say("Go on."), "After 0.");
  });

  test("a reply that the owner has had written anew stops the send", async () => {
    rig.replica.reset({}, () => "OK");
    const say = chat(rig.host);
    await say("Regenerated.");
    await rig.replica.regenerate(rig.replica.prompts[0].conversation);
    await rig.browser.closeChats();
    await assert.rejects(say("Go on."), /conversation_head_changed/);
    assert.equal(rig.replica.prompts.length, 1);
  });

  test("an answer to a request with an unknown parent is never given", async () => {
    const say = await afterAnAside("Pushed.", (takeUp, conversation) => rig.replica.tell({ takeUp }, conversation));
    await assert.rejects(say("Go on."), /conversation_head_changed/);
    assert.equal(await say("Go on."), "After 0.");
  });
});

test("the owner's model and effort come back when solweb is idle, unless they have chosen again", async (t) => {
  const { host, replica, browser } = await ownRig(t, { config: { restore_effort_s: 3 } });
  const account = () => `${replica.site.model} ${replica.site.effort}`;
  replica.reset({ model: "GPT-5.6 Sol", effort: "xhigh" }, () => "OK");
  await host.api("exchange_and_wait", { binding: "review", operation_id: "1", prompt: "At the strongest." });
  assert.equal(account(), "6.2 pro");
  await host.cli("stop");
  await host.serve();
  await until("their choice", () => account() === "GPT-5.6 Sol xhigh");
  await until("its tab to close", async () => (await browser.chatTabs()).length === 0);

  await chat(host)("Quickly.", { model: "sol-web-instant" });
  replica.site.effort = "medium";
  const menus = replica.seen.menu.length;
  await until("a look at the picker", () => replica.seen.menu.length > menus);
  await chat(host)("As they left it.", { model: "sol-web-auto" });
  assert.equal(replica.prompts.at(-1).effort, "medium");
});

test("a tab leaves its group before it closes, and a restored group is cleared away", async (t) => {
  const { host, replica, browser } = await ownRig(t, { config: { tab_idle_s: 1 } });
  const popup = await browser.openPage("popup.html");
  await popup.evaluate(`window.left = [];
    chrome.tabs.onUpdated.addListener((tab, { groupId }) => groupId === -1 && left.push(tab));
    chrome.tabs.onRemoved.addListener((tab) => (window.wasUngrouped = left.includes(tab)))`);
  replica.reset({}, () => "OK");
  await chat(host)("hi");
  await until("the tab to close", async () => (await browser.chatTabs()).length === 0);
  await until("it to have left its group", () => popup.evaluate("window.wasUngrouped"));

  await popup.evaluate(`(async () => {
    const open = async (url) => (await chrome.tabs.create({ url, active: false })).id;
    window.tabIds = [await open("https://chatgpt.com/"), await open("about:blank")];
  })()`);
  await until("the restored page", () => replica.loads.length === 2);
  await until("its address", async () => (await browser.chatTabs()).length === 1);
  await popup.evaluate(`chrome.tabs.group({ tabIds }).then((id) => chrome.tabGroups.update(id, { title: "solweb" }))`);
  await until("the orphan to close", async () => (await browser.chatTabs()).length === 0);
  await until(
    "the other to be handed over",
    async () => (await popup.evaluate("chrome.tabs.get(tabIds[1])")).groupId < 0,
  );
});
