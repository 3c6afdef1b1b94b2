// An agent whose third candidate settles.
import { until } from "../rig/processes.js";
import { blocks, candidate, CONTRACT, settles } from "../rig/reviews.js";

/** A successor chat's summary holds earlier candidates too. The last is the one to review. */
const numberIn = (text) => [...text.matchAll(/Candidate (\d+)\./g)].at(-1)?.[1];

export const reviewer = {
  nameOf: ({ text }) => numberIn(text),
  replyTo: ({ text }) => (text.includes("This is cycle 3") ? settles : blocks(`Fault ${numberIn(text)}`))(text),

  async work({ host, goesOn }, tally) {
    const binding = `review-${tally.asked}`;
    for (let cycle = 1; cycle <= 3 && goesOn(); cycle++) {
      const number = ++tally.asked;
      const input = {
        binding,
        operation_id: `op-${number}`,
        ...CONTRACT,
        candidate: candidate(`Candidate ${number}.`),
      };
      const hasEnded = async () => {
        const workflow = await host.api("review_candidate_and_wait", { ...input, wait_seconds: 30 });
        return !["running", "paused", undefined].includes(workflow.status) && workflow;
      };
      const { status, text, error } = await until(`review ${number}`, hasEnded, 300_000);
      // A tab that dies at the click takes the prompt with it, and only the caller may ask again.
      const isInDoubt = status === "unknown" || error?.code === "prompt_lost";
      if (error) return (isInDoubt ? tally.needHuman : tally.failed).push({ number, ...error });
      if (cycle === 3 ? status === "settled" : text.includes(`BLOCKER: Fault ${number}\n`)) tally.done++;
      else tally.wrong.push({ number, status, text });
    }
  },
};
