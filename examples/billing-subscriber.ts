// Keeps a ledger of what each tenant's model calls used and cost. It can be killed at any moment.
//
//   runnel subscribers create billing --all-tenants > billing.json
//   npx tsx billing-subscriber.ts ledger.jsonl billing.json   # follows the Records
//   npx tsx billing-subscriber.ts ledger.jsonl                # prints the bill
import { appendFileSync, fdatasyncSync, ftruncateSync, openSync, readFileSync } from "node:fs";
import { subscribe, type RunCommit, type SubscriberCredentials } from "runnel-runtime";

const TOKENS = ["input", "cacheRead", "cacheWrite", "output", "reasoning"] as const;
const DECIMALS = 18;

interface Entry {
  tenant: string;
  runId: string;
  seq: number;
  /** It stands for all of an erased Run's calls, in place of any that were entered before. */
  total: boolean;
  modelCalls: number;
  callsWithoutCost: number;
  knownCost: string;
  usage: Record<(typeof TOKENS)[number], number> | null;
}

// A child's calls are in the child's own Commits, so the `spending` of a `wait_closed` is not added.
function entriesOf({ runId, scope: { tenant }, records }: RunCommit): Entry[] {
  return records.flatMap((record): Entry[] => {
    const place = { tenant, runId, seq: record.seq };
    if (record.type === "run_erased" && record.spending) return [{ ...place, total: true, ...record.spending }];
    if (record.type !== "model_call_finished") return [];
    const { usage, cost } = record;
    return [{ ...place, total: false, modelCalls: 1, callsWithoutCost: cost ? 0 : 1, knownCost: cost ?? "0", usage }];
  });
}

/** A Commit is acknowledged after its lines are on disk. So a kill can repeat a line, and never lose one. */
async function follow(ledger: string, credentials: SubscriberCredentials): Promise<void> {
  const file = openSync(ledger, "a+");
  ftruncateSync(file, readFileSync(file).lastIndexOf("\n") + 1);
  console.log("Following.");
  await subscribe(credentials, (commit) => {
    const lines = entriesOf(commit).map((entry) => `${JSON.stringify(entry)}\n`);
    if (lines.length === 0) return;
    appendFileSync(file, lines.join(""));
    fdatasyncSync(file);
  });
}

/** Floating point would be off by a little, and a bill must not be. */
function sumOfCosts(costs: string[]): string {
  const units = costs.reduce((sum, cost) => {
    const [whole = "", fraction = ""] = cost.split(".");
    return sum + BigInt(whole + fraction.padEnd(DECIMALS, "0"));
  }, 0n);
  const digits = units.toString().padStart(DECIMALS + 1, "0");
  return `${digits.slice(0, -DECIMALS)}.${digits.slice(-DECIMALS)}`.replace(/\.?0*$/, "");
}

function billOf(ledger: string): object {
  const lines = readFileSync(ledger, "utf8").split("\n").slice(0, -1);
  const entries = lines.map((line) => JSON.parse(line) as Entry);
  const erased = new Set(entries.filter(({ total }) => total).map(({ runId }) => runId));
  const tenants = new Map<string, Map<string, Entry>>();
  for (const entry of entries.filter(({ runId, total }) => total || !erased.has(runId))) {
    const own = tenants.get(entry.tenant) ?? new Map<string, Entry>();
    tenants.set(entry.tenant, own.set(`${entry.runId} ${entry.seq}`, entry));
  }
  const bills = [...tenants].map(([tenant, own]): [string, object] => {
    const once = [...own.values()];
    const sum = (of: (entry: Entry) => number) => once.reduce((total, entry) => total + of(entry), 0);
    const bill = {
      modelCalls: sum((entry) => entry.modelCalls),
      callsWithoutCost: sum((entry) => entry.callsWithoutCost),
      knownCost: sumOfCosts(once.map((entry) => entry.knownCost)),
      usage: Object.fromEntries(TOKENS.map((kind) => [kind, sum((entry) => entry.usage?.[kind] ?? 0)])),
    };
    return [tenant, bill];
  });
  return Object.fromEntries(bills);
}

const [ledger = "ledger.jsonl", subscriber] = process.argv.slice(2);
if (subscriber) {
  const { credentials } = JSON.parse(readFileSync(subscriber, "utf8")) as { credentials: SubscriberCredentials };
  await follow(ledger, credentials);
} else console.log(JSON.stringify(billOf(ledger), null, 2));
