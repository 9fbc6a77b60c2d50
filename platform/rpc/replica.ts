import type { RpcClient } from "./client.js";

/** A replica that has left a health check unanswered for this many ticks gets no new calls. */
const SILENT_TICKS = 2;
/** By then the check is more likely stuck in a dead connection than slow. */
const STUCK_TICKS = 10;

/** One process of a service, and what its health checks have shown. Time is in ticks, so our own stalls do not count. */
export class Replica {
  /** For how many ticks in a row it has been up, or has not. */
  ticks = 0;
  #isUp = false;
  #client: RpcClient;
  /** Each service that has been called over this connection. */
  #services = new Map<unknown, unknown>();
  #check: { stop: AbortController; ticks: number } | undefined;

  constructor(
    readonly address: string,
    readonly dial: () => RpcClient,
    private readonly healthService: string,
    private readonly onChecked: () => void,
  ) {
    this.#client = dial();
  }

  get isUp(): boolean {
    return this.#isUp;
  }

  get isBeingChecked(): boolean {
    return this.#check !== undefined && this.#check.ticks < SILENT_TICKS;
  }

  serviceBy<Service>(open: (client: RpcClient) => Service): Service {
    let service = this.#services.get(open) as Service | undefined;
    if (!service) this.#services.set(open, (service = open(this.#client)));
    return service;
  }

  tick(): void {
    this.ticks++;
    if (this.#check && ++this.#check.ticks === SILENT_TICKS) this.#note(false);
    if (this.#check && this.#check.ticks >= STUCK_TICKS && this.#services.size === 0) this.#redial();
    this.check();
  }

  check(): void {
    if (this.#check) return;
    const check = (this.#check = { stop: new AbortController(), ticks: 0 });
    void this.#client.isServing(this.healthService, check.stop.signal).then((serving) => {
      if (this.#check !== check) return;
      this.#check = undefined;
      this.#note(serving);
    });
  }

  /** Stops checking, and forgets what is known. */
  rest(): void {
    this.#check?.stop.abort();
    this.#check = undefined;
    this.#isUp = false;
    this.ticks = 0;
  }

  /** Its calls in flight end as `Unavailable`. */
  abandon(): void {
    if (this.#services.size > 0) this.#redial();
  }

  close(): void {
    this.rest();
    this.#client.close();
  }

  #redial(): void {
    const client = this.#client;
    this.#client = this.dial();
    this.#services = new Map();
    this.#check = undefined;
    client.close();
  }

  #note(isUp: boolean): void {
    if (isUp !== this.#isUp) this.ticks = 0;
    this.#isUp = isUp;
    this.onChecked();
  }
}
