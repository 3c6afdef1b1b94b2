// The long chaos run. docs/testing.md says what it shows.
import { parseArgs } from "node:util";
import { runChaos } from "./rig/chaos.js";

const { values } = parseArgs({ options: { turns: { type: "string", default: "300" }, seed: { type: "string" } } });
const [turns, seed] = [Number(values.turns), Number(values.seed ?? Math.floor(Math.random() * 1e6))];
if (!(turns >= 1 && seed >= 0)) throw new Error("usage: scripts/chaos [--turns N] [--seed N]");

console.log(`${turns} turns, seed ${seed}`);
const onProgress = ({ answered }) => process.stdout.isTTY && process.stdout.write(`${answered} answered\r`);
const { answered, kills, ...troubles } = await runChaos({ turns, seed, onProgress });
console.log({ answered: `${answered} (${((100 * answered) / turns).toFixed(1)}%)`, kills, ...troubles });
process.exitCode = troubles.duplicates.length || troubles.wrong.length || answered < 0.98 * turns ? 1 : 0;
