import { copyFile, mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { countFlag } from "../../cli/flags.js";
import { Random } from "../simulation/machine/random.js";
import { check, CHECKS, tally } from "./check.js";
import { Cluster } from "./cluster.js";
import type { Evidence } from "./evidence.js";
import { planFaults, TARGETS } from "./faults.js";
import { Load } from "./load.js";
import { storm } from "./storm.js";

const PROBLEMS_SHOWN = 5;

const { seed, runs, faults, targets, keep } = new Command("npm run chaos --")
  .description("Kills, freezes and cuts off each part of a real cluster under load, and checks the guarantees.")
  .addOption(countFlag("--seed <n>", "chooses the faults and the load", 0, 2 ** 31).default(1))
  .addOption(countFlag("--runs <n>", "the least number of Runs to dispatch", 1, 1_000_000).default(10_000))
  .addOption(countFlag("--faults <n>", "how many faults", 0, 10_000).default(100))
  .addOption(new Option("--targets <kinds...>", "only these").choices(TARGETS))
  .option("--keep", "keep the logs and the evidence, as a failure does")
  .parse()
  .opts();

const cluster = new Cluster(seed);
const say = (line: string) => console.log(`${new Date().toISOString().slice(11, 21)}  ${line}`);
let evidence: Evidence | undefined;
process.exitCode = 1;
try {
  await cluster.start();
  const load = new Load(cluster, new Random(seed));
  await load.publish();
  let count = 0;
  evidence = await storm(cluster, load, {
    runs,
    faults: planFaults(new Random(seed), faults, targets),
    say: (line) => say(`${++count}/${faults} ${line}  (${load.started} dispatched, ${load.started - load.ended} open)`),
  });
  const found = check(evidence);
  for (const name of Object.keys(CHECKS)) {
    console.log(found[name] ? `FAILED  ${name}: ${found[name].length} problems` : `ok      ${name}`);
    for (const problem of found[name]?.slice(0, PROBLEMS_SHOWN) ?? []) console.log(`          ${problem}`);
  }
  console.log({ seed, faults, dispatched: load.started, ...tally(evidence), seconds: Math.round(process.uptime()) });
  if (Object.keys(found).length === 0) process.exitCode = 0;
} catch (error) {
  console.error(error);
}
if (keep || process.exitCode) {
  const folder = await mkdtemp(join(tmpdir(), "runnel-chaos-"));
  await writeFile(join(folder, "services.log"), cluster.output);
  for (const { name, logFile } of cluster.nats?.nodes ?? []) await copyFile(logFile, join(folder, `${name}.log`));
  await writeFile(join(folder, "evidence.json"), JSON.stringify(evidence ?? {}));
  console.log(`The logs and the evidence are in ${folder}`);
}
await cluster.close();
// Users of Runs that never settled are still waiting.
process.exit();
