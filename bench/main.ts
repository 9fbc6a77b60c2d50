import { Argument, Command } from "commander";
import { batch } from "./batch.js";
import { chat } from "./chat.js";
import { control } from "./control.js";
import { reference } from "./reference.js";
import { streams } from "./streams.js";
import type { Suite } from "./suite.js";
import { waiting } from "./waiting.js";

const SUITES: Record<string, Suite> = { reference, control, waiting, batch, chat, streams };

const program = new Command("npm run bench --")
  .description("Times Runnel as it ships and prints a JSON line per case. SECONDS_EACH (8) sets the length of a case.")
  .addArgument(new Argument("[suite]").choices(Object.keys(SUITES)).default("reference"))
  .option("--five", "run five processes in place of `runnel dev`", false)
  .option("--profile <dir>", "write a CPU profile of each server process there")
  .option("--only <case>", "run one case of the suite")
  .option("--count <n>", "how many Runs wait in the waiting suite", Number, 100_000)
  .parse();

const { five, count, profile, only } = program.opts<{
  five: boolean;
  count: number;
  profile?: string;
  only?: string;
}>();
const suite = SUITES[program.processedArgs[0] as string]!;
const seconds = Number(process.env.SECONDS_EACH || 8);
if (!(seconds > 0 && seconds < Infinity)) program.error("SECONDS_EACH must be a positive number.");
if (!(Number.isInteger(count) && count > 0)) program.error("--count must be a positive whole number.");
if (only && !suite.cases.includes(only)) program.error(`--only takes one of: ${suite.cases.join(", ")}.`);

await suite.run({ five, profileDir: profile, seconds, waiting: count, wants: (name) => !only || name === only });
