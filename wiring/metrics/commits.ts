import { Counter, Histogram, type Registry } from "prom-client";
import type { ModelCallFinished, Record } from "../../gen/runnel/v1/record.js";

/** Specs name the models, so tenants could otherwise make any number of series. */
const MODELS_MAX = 100;
const OTHER_MODEL = "other";
const TOKEN_KINDS = { input: "input", cacheRead: "cache_read", cacheWrite: "cache_write", output: "output" } as const;
const APPEND_SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15];

/** Plain sums, since prom-client checks and hashes the labels at each increment. */
class Tally {
  readonly calls = new Map<string, number>();
  readonly tokens = { input: 0, cacheRead: 0, cacheWrite: 0, output: 0 };
  cost = 0;
  withoutCost = 0;

  add({ outcome, usage, cost }: ModelCallFinished): void {
    this.calls.set(outcome, (this.calls.get(outcome) ?? 0) + 1);
    if (cost === undefined) this.withoutCost++;
    else this.cost += Number(cost);
    if (!usage) return;
    this.tokens.input += usage.input;
    this.tokens.cacheRead += usage.cacheRead;
    this.tokens.cacheWrite += usage.cacheWrite;
    this.tokens.output += usage.output;
  }
}

type Add = (labels: { [name: string]: string }, value: number) => void;

function countModelCalls(registry: Registry): (call: ModelCallFinished) => void {
  const tallies = new Map([[OTHER_MODEL, new Tally()]]);
  const counter = (name: string, help: string, labels: string[], read: (tally: Tally, add: Add) => void) =>
    new Counter({
      name,
      help,
      labelNames: ["model", ...labels],
      registers: [registry],
      collect() {
        this.reset();
        for (const [model, tally] of tallies) read(tally, (more, value) => this.inc({ model, ...more }, value));
      },
    });
  counter("runnel_model_calls_total", "Model calls that have ended.", ["outcome"], ({ calls }, add) =>
    calls.forEach((count, outcome) => add({ outcome }, count)),
  );
  counter("runnel_tokens_total", "Tokens of those calls.", ["kind"], ({ tokens }, add) => {
    for (const [field, kind] of Object.entries(TOKEN_KINDS)) add({ kind }, tokens[field as keyof typeof tokens]);
  });
  counter("runnel_cost_dollars_total", "Their known cost, in US dollars.", [], ({ cost }, add) => add({}, cost));
  counter("runnel_model_calls_without_cost_total", "Those whose cost is unknown.", [], ({ withoutCost }, add) =>
    add({}, withoutCost),
  );
  return (call) => {
    // A name is only a tenant's text until a model has answered to it.
    if (!tallies.has(call.model) && call.outcome === "ok" && tallies.size <= MODELS_MAX)
      tallies.set(call.model, new Tally());
    (tallies.get(call.model) ?? tallies.get(OTHER_MODEL))?.add(call);
  };
}

/** Every Commit passes through one log service, so these count each once, whichever executor proposed it. */
export function countCommits(registry: Registry): (records: readonly Record[], appendMs: number) => void {
  const registers = [registry];
  const appends = new Histogram({
    name: "runnel_append_seconds",
    help: "From sending a Commit to JetStream until it is acknowledged.",
    buckets: APPEND_SECONDS,
    registers,
  });
  const admitted = new Counter({ name: "runnel_runs_admitted_total", help: "Runs admitted.", registers });
  const settled = new Counter({
    name: "runnel_runs_settled_total",
    help: "Runs settled.",
    labelNames: ["terminal_state"],
    registers,
  });
  // A series that begins at 1 would show no increase for the first failure.
  for (const state of ["completed", "failed", "interrupted", "timed_out", "abandoned"]) settled.labels(state).inc(0);
  const lost = new Counter({
    name: "runnel_lease_losses_total",
    help: "Attempts that ended because their executor was lost.",
    registers,
  });
  const onModelCall = countModelCalls(registry);
  return (records, appendMs) => {
    appends.observe(appendMs / 1000);
    for (const { body } of records) {
      if (body?.$case === "modelCallFinished") onModelCall(body.value);
      else if (body?.$case === "runAdmitted") admitted.inc();
      else if (body?.$case === "runSettled") settled.inc({ terminal_state: body.value.terminalState });
      else if (body?.$case === "attemptEnded" && body.value.reason === "lost") lost.inc();
    }
  };
}
