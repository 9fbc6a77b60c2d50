import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { cacheDir } from "../platform/servers/nats-binary.js";
import { NODE_FLAGS } from "../scripts/node-flags.mjs";
import { chartOf } from "./chart.js";
import { CASES } from "./drive.mjs";
import { print, quantile } from "./figures.js";
import type { Suite } from "./suite.js";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
/** The oldest that Restate's SDK runs on. */
const NODE_MAJOR = 22;

const SYSTEMS = {
  "Runnel, one process": ["reference"],
  Restate: ["restate"],
  "Runnel, five processes": ["reference", "--five"],
  DBOS: ["dbos"],
  LangGraph: ["langgraph"],
};

/** The one Node that every system runs on. */
function nodeForAll(): string {
  if (parseInt(process.versions.node) >= NODE_MAJOR) return process.execPath;
  const prefix = join(cacheDir(), "node");
  const node = join(prefix, "bin", "node");
  if (existsSync(node)) return node;
  const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
  try {
    execFileSync("micromamba", [...args, "nodejs=24"], { stdio: ["ignore", 2, 2] });
  } catch (cause) {
    throw new Error(`Restate needs Node ${NODE_MAJOR} or later. Use that, or put micromamba on PATH.`, { cause });
  }
  return node;
}

/** Every system in turn, each time in new processes on empty servers. Prints medians, with the least and the most. */
export const compare: Suite = {
  cases: Object.keys(CASES),
  async run({ wants, rounds, chart }) {
    const node = nodeForAll();
    const env = { ...process.env, PATH: `${dirname(node)}${delimiter}${process.env.PATH}` };
    execFileSync("npm", ["ci", "--ignore-scripts"], { cwd: here("peers"), env, stdio: ["ignore", 2, 2] });
    const version = execFileSync(node, ["--version"], { encoding: "utf8" }).trim();
    print("machine", "set-up", { node: version, cores: cpus().length, cpu: cpus()[0]?.model });

    const cases = Object.keys(CASES).filter(wants);
    const only = cases.length === 1 ? ["--only", ...cases] : [];
    const samples: { system: string; name: string; value: number }[] = [];
    for (let round = 1; round <= rounds; round++) {
      for (const [system, args] of Object.entries(SYSTEMS)) {
        // Every Node process of every system gets the flags that the `runnel` command runs with.
        const command = [...NODE_FLAGS, "--import", "tsx", here("main.ts"), ...args, ...only];
        const output = execFileSync(node, command, { env, encoding: "utf8", stdio: ["ignore", "pipe", 2] });
        for (const line of output.split("\n").filter((it) => it.startsWith('{"system"'))) {
          console.error(`Round ${round}: ${line}`);
          const { case: name, runsPerS, p50Ms } = JSON.parse(line);
          samples.push({ system, name, value: name === "throughput" ? runsPerS : p50Ms });
        }
      }
    }
    const results = cases.flatMap((name) =>
      Object.keys(SYSTEMS).map((system) => {
        const values = samples.flatMap((it) => (it.system === system && it.name === name ? it.value : []));
        const [least, median, most] = [0, 0.5, 1].map((fraction) => quantile(values, fraction)) as number[];
        print(system, name, { unit: name === "throughput" ? "Runs/s" : "ms", median, least, most });
        return { system, name, median: median! };
      }),
    );
    if (chart) writeFileSync(chart, chartOf(results));
  },
};
