// Replies of a scripted reviewer.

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
