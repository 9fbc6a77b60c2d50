import { Unavailable } from "../../../core/errors.js";
import type { GatewayNote, RelayNote, RelayRequest, RelayResponse } from "../../../gen/runnel/internal/v1/relay.js";
import { batching } from "../../../platform/batch.js";
import type { Peer } from "../../../platform/rpc/service.js";

export type Heard = Exclude<NonNullable<GatewayNote["note"]>, { $case: "beat" }>;

export interface GatewayLinksOptions {
  leaseMs: number;
  onNote(gateway: string, note: Heard): void;
  /** Its stream has ended. It may be back. */
  onDetached(gateway: string): void;
  onLost(gateway: string): void;
}

interface Link {
  stream?: { peer: Peer<RelayResponse>; send(note: RelayNote, bytes: number): void };
  watchdog: NodeJS.Timeout;
}

const CHECKS_PER_LEASE = 5;

/** The streams of the gateways that have tool servers, and how long each is waited for. */
export class GatewayLinks {
  readonly #links = new Map<string, Link>();

  constructor(private readonly options: GatewayLinksOptions) {}

  attach(peer: Peer<RelayResponse>): Peer<RelayRequest> {
    const { leaseMs } = this.options;
    let name = "";
    let checks = 0;
    const isCurrent = (): boolean => this.#links.get(name)?.stream?.peer === peer;
    return {
      send: ({ notes }) => {
        checks = 0;
        for (const { note } of notes) {
          if (note?.$case === "hello") {
            this.#detach((name = note.value.gateway));
            const send = batching<RelayNote>((batch) => isCurrent() && peer.send({ notes: batch }));
            const check = (): void => void (++checks > CHECKS_PER_LEASE && this.#lose(name));
            const watchdog = setInterval(check, leaseMs / CHECKS_PER_LEASE).unref();
            this.#links.set(name, { stream: { peer, send }, watchdog });
          }
          if (!note || !isCurrent()) continue;
          if (note.$case === "beat") this.tell(name, { $case: "echo", value: { beat: note.value, leaseMs } });
          else this.options.onNote(name, note);
        }
      },
      close: () => {
        if (!isCurrent()) return;
        this.#detach(name);
        this.expect(name, leaseMs / CHECKS_PER_LEASE);
      },
    };
  }

  /** Gives one that is not attached some time to be so. */
  expect(name: string, ms: number): void {
    if (!this.#links.has(name)) this.#links.set(name, { watchdog: setTimeout(() => this.#lose(name), ms).unref() });
  }

  tell(name: string, note: NonNullable<RelayNote["note"]>, bytes = 0): void {
    this.#links.get(name)?.stream?.send({ note }, bytes);
  }

  close(): void {
    for (const name of this.#links.keys()) this.#detach(name);
  }

  #detach(name: string): void {
    const link = this.#links.get(name);
    this.#links.delete(name);
    clearTimeout(link?.watchdog);
    if (!link?.stream) return;
    link.stream.peer.close(new Unavailable("The scheduler has let this gateway go."));
    this.options.onDetached(name);
  }

  #lose(name: string): void {
    this.#detach(name);
    this.options.onLost(name);
  }
}
