import { History, type RunHistory } from "./history.js";
import { Loop } from "./machine/loop.js";
import { Network, type Weather } from "./machine/network.js";
import { Random } from "./machine/random.js";

/** What a seed holds fixed. Each seed leaves some troubles out, so that the others get further. */
function settingsOf(random: Random) {
  const rate = (max: number): number => (random.chance(0.4) ? 0 : random.spread(max / 10, max));
  return {
    leaseMs: random.pick([4000, 10_000]),
    skewMs: random.pick([0, 0, 5, 300]),
    executors: random.pick([2, 2, 2, 3]),
    concurrency: random.pick([1, 2, 256, 256]),
    /** How often a caller goes to the log replica that it does not prefer. */
    strayRate: random.pick([0, 0.1, 0.5]),
    weather: { slow: rate(0.1), lost: rate(0.1), duplicated: rate(0.1) } satisfies Weather,
    stormMs: random.spread(200, 15_000),
    dispatches: random.int(1, 3),
    userActions: random.int(0, 14),
    faults: random.pick([0, 2, 4, 8, 12]),
    /** How likely each is at each moment. A low rate saves some for late in a long Run. */
    troubleRate: random.pick([0.25, 0.25, 0.07]),
    /** 0 for no limit, as for the rate. */
    modelConcurrency: random.pick([0, 0, 0, 1, 2]),
    requestsPerMinute: random.pick([0, 0, 0, 0, 600]),
    plants: random.chance(0.12),
    policy: random.chance(0.4),
    approvalSelectors: random.chance(0.1) ? ["@write"] : [],
    /** The share of contents that are too large for a Commit. */
    largeRate: random.chance(0.02) ? 0.15 : 0,
  };
}

/** What every part of one simulation shares. */
export class World {
  readonly random: Random;
  readonly loop: Loop;
  readonly network: Network;
  readonly settings: ReturnType<typeof settingsOf>;
  readonly history = new History();
  /** Faults and random commands happen only in the storm. */
  storming = false;
  /** When the last fault is over. */
  healedMs = Infinity;
  /** Told of each moment at which a race can begin: a Commit stored, a call begun or about to end. */
  onMoment: (run: RunHistory) => void = () => {};
  #tags = 0;

  constructor(
    seed: number,
    /** Gets a line for each thing that happens. */
    private readonly tracer: ((line: string) => void) | undefined,
  ) {
    this.random = new Random(seed);
    this.loop = new Loop(this.random);
    this.network = new Network(this.loop, this.random, (error) => this.complain("a call failed by accident", error));
    this.settings = settingsOf(this.random);
  }

  /** `line` must draw nothing from `random`, or a traced replay would differ. */
  trace(line: () => string): void {
    this.tracer?.(`${this.loop.nowMs.toFixed(2).padStart(10)} ${this.loop.current.name.padEnd(12)} ${line()}`);
  }

  complain(message: string, error: unknown, runId?: string): void {
    this.trace(() => `error: ${message}: ${error}`);
    this.history.complaints.push({ message, error, runId, atMs: this.loop.nowMs });
  }

  /** Text that occurs nowhere else, so that checks can follow it. */
  tag(prefix: string): string {
    return `${prefix}#${++this.#tags};`;
  }

  /** A tag, now and then padded so that it goes to a blob. */
  content(prefix: string): string {
    return this.tag(prefix) + (this.random.chance(this.settings.largeRate) ? ".".repeat(270_000) : "");
  }
}
