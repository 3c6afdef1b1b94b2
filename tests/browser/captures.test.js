// The DOM reader on markup captured from chatgpt.com. The captures are not part of the repository.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ROOT } from "../rig/host.js";
import { until } from "../rig/processes.js";
import { chat, sharedRig, user } from "../rig/testing.js";

const FOLDER = join(ROOT, "../shared/captures");
const ANSWER = '[data-testid^="conversation-turn-"]:has([data-message-author-role="assistant"])';

describe("captures", { skip: !existsSync(FOLDER) && "there are no captures" }, () => {
  const rig = sharedRig();
  const capture = (number) =>
    readFileSync(
      join(
        FOLDER,
        readdirSync(FOLDER).find((name) => name.startsWith(number)),
      ),
      "utf8",
    );
  async function read(generation, markup) {
    rig.replica.reset({ generation, stream: "opaque" }, [{ markup: { select: ANSWER, ...markup } }]);
    return chat(rig.host)("Show it.");
  }

  for (const [number, index, patterns] of [
    ["01", 0, [/^You're currently chatting with \*\*GPT-4o\*\*/, /^- \*\*Code\*\*$/m, /best for\.$/]],
    ["02", 0, [/example:\n\n```python\nprint\("Hello, World!"\)\n```$/]],
    ["04", 1, [/other tools \(\[OpenAI Help Center\]\(https:\/\/help\.openai\.com\/\S+\)\)\.\n/]],
    ["04", 2, [/^\| Alice +\| Developer \| Python +\|$/m, /```json\n\{\n {2}"name"/, /~~Strike/, /\$E = mc\^2\$/]],
    ["04", 3, [/Carousel-style UI\)\n\n\*\*Notes/]],
    ["04", 4, [/```go\npackage main\n\nimport \(\n {4}"crypto/, /```bash\n#!/]],
    ["07", 0, [/First paragraph BRIDGE_E2E_CAPTURED_MARKER keeps/, /^(?![^]*\\[_&])/]],
    ["09", 0, [/^#### 2\\?\. \*\*A true HEPA filter\*\*$/m, /\(\[US EPA\]\(https:\/\/www\.epa\.gov\//]],
  ]) {
    test(`reads answer ${index} of capture ${number}`, async () => {
      const text = await read("classic", { html: capture(number), index });
      for (const pattern of patterns) assert.match(text, pattern);
      assert.doesNotMatch(text, /ChatGPT said|^Copy$|^\d$/m);
    });
  }

  test("reads code whose lines end in <br>", async () => {
    const turn = capture("02").replace(/<pre[^]*<\/pre>/, () => capture("10").match(/<pre class[^]*<\/pre>/)[0]);
    assert.match(
      await read("classic", { html: turn }),
      /```python\ndef .*\n {4}a, b = 0, 1\n[^]*a \+ b\n\n\nfor [^]*\(num\)\n```$/,
    );
  });

  test("reads a Shell exchange", async () => {
    const select = "[data-content-search-turn-key] > div";
    assert.equal(await read("shell", { html: capture("11"), select }), "OK");
  });

  for (const number of ["05", "06"]) {
    test(`takes no answer from capture ${number}, which is still being written`, async () => {
      const leave = new AbortController();
      rig.replica.reset({ generation: "classic", stream: "opaque" }, [
        { markup: { select: ANSWER, html: capture(number) } },
      ]);
      const reply = rig.host.complete({ messages: [user(`Show ${number}.`)] }, { signal: leave.signal });
      // Longer than a finished capture needs to be read.
      const sent = until("the prompt", () => rig.replica.prompts.length > 0);
      const outcome = await Promise.race([reply, sent.then(() => sleep(10_000, "still waiting"))]);
      leave.abort();
      assert.deepEqual([outcome, (await rig.host.lastTurn()).state], ["still waiting", "waiting"]);
    });
  }
});
