import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { Command, InvalidArgumentError, Option } from "commander";
import { describeFailure, simulate } from "./simulate.js";

/** One fault often fails many seeds, and the first few say all there is to say. */
const FAILURES_MAX = 10;
const SEEDS_PER_REPORT = 10_000;

const wholeFrom = (min: number) => (text: string) => {
  if (!/^\d{1,15}$/.test(text) || Number(text) < min)
    throw new InvalidArgumentError(`It must be a whole number from ${min}.`);
  return Number(text);
};

async function replay(seed: number): Promise<boolean> {
  const { failure } = await simulate(seed, console.log);
  console.log(failure ? describeFailure(seed, failure) : `Seed ${seed} passes.`);
  return !failure;
}

async function runBatch(from: number, seeds: number): Promise<boolean> {
  const startMs = performance.now();
  let [done, failures, runs] = [0, 0, 0];
  while (done < seeds && failures < FAILURES_MAX) {
    const seed = from + done++;
    const { failure, history } = await simulate(seed);
    runs += history.runs.size;
    if (failure) console.log(describeFailure(seed, failure));
    failures += Number(failure !== undefined);
    if (done % SEEDS_PER_REPORT > 0 && done < seeds && failures < FAILURES_MAX) continue;
    const eachMs = (performance.now() - startMs) / done;
    console.log(`Seeds ${from} to ${seed}: ${failures} failed, ${runs} Runs, ${eachMs.toFixed(1)} ms a seed.`);
  }
  return failures === 0;
}

async function share(from: number, seeds: number, jobs: number): Promise<boolean> {
  const edge = (job: number): number => from + Math.floor((seeds * job) / jobs);
  const exits = Array.from({ length: jobs }, (_, job) =>
    once(fork(fileURLToPath(import.meta.url), [`--from=${edge(job)}`, `--seeds=${edge(job + 1) - edge(job)}`]), "exit"),
  );
  return (await Promise.all(exits)).every(([code]) => code === 0);
}

const { seed, seeds, from, jobs } = new Command("npm run simulate --")
  .description("Runs the services through seeded faults, and checks the guarantees.")
  .option("--seeds <count>", "how many seeds to run", wholeFrom(1), 1000)
  .option("--from <seed>", "the first of them", wholeFrom(0), 1)
  .option("--jobs <count>", "how many processes share them", wholeFrom(1), 1)
  .addOption(
    new Option("--seed <seed>", "replay one seed, and print all that happens")
      .argParser(wholeFrom(0))
      .conflicts(["seeds", "from", "jobs"]),
  )
  .parse()
  .opts();

const passed = await (seed !== undefined
  ? replay(seed)
  : jobs > 1
    ? share(from, seeds, Math.min(jobs, seeds))
    : runBatch(from, seeds));
process.exitCode = passed ? 0 : 1;
