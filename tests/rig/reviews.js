// Requests to the reviewer, and its scripted replies.
import { randomUUID } from "node:crypto";

const tokenOf = (prompt) => prompt.match(/VERDICT (\S+): CONTINUE/)[1];
export const blocks = (what) => (prompt) => `Not yet.\n\nBLOCKER: ${what}\n\nVERDICT ${tokenOf(prompt)}: CONTINUE`;
export const settles = (prompt) => `Good.\n\nBLOCKERS: none\nVERDICT ${tokenOf(prompt)}: SETTLED`;

/** Each reply may be a function of the prompt. */
export function reviewer(replica, replies, site = {}) {
  replica.reset(site, ({ text }) => {
    const reply = replies.shift();
    return typeof reply === "function" ? reply(text) : reply;
  });
}

export const CONTRACT = { target: "Greet the world", criteria: ["It greets", "It is short"] };
export const candidate = (summary) => ({
  summary,
  evidence: CONTRACT.criteria.map((text, index) => ({
    criterion: index + 1,
    met: true,
    evidence: `${text}: see hello.txt`,
  })),
});

/** Gives the function that asks in a binding, as a new operation. */
export const asking = (host) => (binding, prompt, more) =>
  host.api("exchange_and_wait", { binding, prompt, operation_id: randomUUID(), ...more });

/** Gives the function that submits a candidate in a binding, as a new operation. */
export const submitting = (host) => (binding, more) =>
  host.api("review_candidate_and_wait", {
    binding,
    operation_id: randomUUID(),
    ...CONTRACT,
    candidate: candidate("Hello."),
    ...more,
  });
