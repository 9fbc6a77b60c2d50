import { Argument, Command, InvalidArgumentError } from "commander";
import { batch } from "./batch.js";
import { chat } from "./chat.js";
import { compare } from "./compare.js";
import { control } from "./control.js";
import { fanOut } from "./fan-out.js";
import { growth } from "./growth.js";
import { peer } from "./peer.js";
import { reference } from "./reference.js";
import { soak } from "./soak.js";
import { startUp } from "./start-up.js";
import { stored } from "./stored.js";
import { streams } from "./streams.js";
import { served } from "./served.js";
import type { Suite } from "./suite.js";
import { waiting } from "./waiting.js";
import { wide } from "./wide.js";

const SUITES: Record<string, Suite> = {
  compare,
  reference,
  restate: peer("restate"),
  dbos: peer("dbos"),
  langgraph: peer("langgraph"),
  growth,
  "fan-out": fanOut,
  stored,
  "start-up": startUp,
  wide,
  soak,
  control,
  waiting,
  batch,
  served,
  chat,
  streams,
};

function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a positive whole number.");
  return Number(text);
}

const program = new Command("npm run bench --")
  .description("Times Runnel as it ships and prints a JSON line per case. SECONDS_EACH (8) sets the length of a case.")
  .addArgument(new Argument("[suite]").choices(Object.keys(SUITES)).default("compare"))
  .option("--five", "run five processes in place of `runnel dev`", false)
  .option("--profile <dir>", "write a CPU profile of each server process there")
  .option("--only <case>", "run one case of the suite")
  .option("--count <n>", "how many Runs wait or are stored, or the minutes of a soak", wholeNumber)
  .option("--rounds <n>", "how often compare and wide measure each thing", wholeNumber, 3)
  .option("--chart <file>", "where compare writes an SVG of its medians")
  .parse();

const { five, count, rounds, chart, profile, only } = program.opts();
const suite = SUITES[program.processedArgs[0] as string]!;
const seconds = Number(process.env.SECONDS_EACH || 8);
if (!(seconds > 0 && seconds < Infinity)) program.error("SECONDS_EACH must be a positive number.");
if (only && !suite.cases.includes(only)) program.error(`--only takes one of: ${suite.cases.join(", ")}.`);

await suite.run({ five, profileDir: profile, seconds, count, rounds, chart, wants: (name) => !only || name === only });
