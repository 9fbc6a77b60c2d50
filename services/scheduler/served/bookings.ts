import type { Place } from "../../../gen/runnel/internal/v1/relay.js";

export interface Booking {
  place: Place;
  /** `spare` came with a grant and has not been asked for yet. Only the gateway can end one that is `sent`. */
  stage: "spare" | "held" | "sent";
  digest: string;
  cancelled: boolean;
}

/** The places that are taken on tool servers. */
export class Bookings {
  readonly #byRun = new Map<string, Map<string, Booking>>();
  readonly #loads = new Map<string, number>();

  constructor(private readonly onRoom: () => void) {}

  loadOf(server: string): number {
    return this.#loads.get(server) ?? 0;
  }

  get({ runId, id }: Place): Booking | undefined {
    return this.#byRun.get(runId)?.get(id);
  }

  ofRun(runId: string): Booking[] {
    const bookings = this.#byRun.get(runId);
    return bookings ? [...bookings.values()] : [];
  }

  ofGateway(gateway: string): Booking[] {
    return [...this.#byRun.values()].flatMap((all) =>
      [...all.values()].filter(({ place }) => place.gateway === gateway),
    );
  }

  set(place: Place, stage: Booking["stage"], digest = ""): void {
    if (!this.get(place)) this.#loads.set(place.server, this.loadOf(place.server) + 1);
    const ofRun = this.#byRun.get(place.runId) ?? new Map<string, Booking>();
    this.#byRun.set(place.runId, ofRun.set(place.id, { place, stage, digest, cancelled: false }));
  }

  /** Its gateway may be away just now. */
  noteCancel(place: Place): void {
    const booking = this.get(place);
    if (booking) booking.cancelled = true;
  }

  end(asked: Place): void {
    const place = this.get(asked)?.place;
    if (!place) return;
    const ofRun = this.#byRun.get(place.runId);
    if (ofRun?.delete(place.id) && ofRun.size === 0) this.#byRun.delete(place.runId);
    const load = this.loadOf(place.server) - 1;
    if (load > 0) this.#loads.set(place.server, load);
    else this.#loads.delete(place.server);
    this.onRoom();
  }
}
