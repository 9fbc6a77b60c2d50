import type { AskPlace, Place } from "../../../gen/runnel/internal/v1/relay.js";
import type { Row } from "../row.js";
import type { Bookings } from "./bookings.js";
import type { Directory } from "./directory.js";

interface Ask extends AskPlace {
  place: Place;
  row: Row;
  refused: boolean;
}

/** Shares the room on tool servers between the Attempts that ask for it and the Runs that queue for it. */
export class Placer {
  /** By the place's id, oldest first. */
  readonly #asks = new Map<string, Ask>();
  #due = false;

  constructor(
    private readonly directory: Directory,
    private readonly bookings: Bookings,
    private readonly grant: () => void,
  ) {}

  hasRoom({ tenant }: Row, tool: string): boolean {
    const served = this.directory.definitionOf(tenant, tool);
    return served !== undefined && this.directory.choose(tenant, tool, served.digest) !== undefined;
  }

  /** Sets a place aside for a Run that queued for one, or all such Runs would be granted for the same place. */
  setAside(row: Row, tool: string, attempt: number): void {
    const digest = this.directory.definitionOf(row.tenant, tool)?.digest ?? "";
    const place = this.#find(row, tool, digest, { id: "", runId: row.runId, attempt, gateway: "", server: "" });
    if (place) this.bookings.set(place, "spare", digest);
  }

  ask(row: Row, place: Place, { tool, digest }: AskPlace): void {
    const own =
      this.bookings.get(place) ??
      this.bookings.ofRun(row.runId).find((booking) => booking.stage === "spare" && booking.digest === digest);
    if (!own) {
      this.#asks.set(place.id, { place, tool, digest, row, refused: false });
      return this.answerSoon();
    }
    this.bookings.end(own.place);
    this.#give(row, { ...own.place, id: place.id });
  }

  withdraw({ id }: Place): void {
    this.#asks.delete(id);
  }

  /** The Attempt is over. If it was still without a place, its Run queues for one. */
  release(row: Row): void {
    for (const [id, ask] of this.#asks) {
      if (ask.row !== row) continue;
      this.#asks.delete(id);
      row.wantedTool ||= ask.tool;
    }
  }

  /** The queue goes first, since tenants take turns there. Otherwise one wide Run could keep a server to itself. */
  answerSoon(): void {
    if (this.#due) return;
    this.#due = true;
    queueMicrotask(() => {
      this.#due = false;
      this.grant();
      for (const [id, ask] of this.#asks) {
        const place = this.#find(ask.row, ask.tool, ask.digest, ask.place);
        if (place) {
          this.#asks.delete(id);
          this.#give(ask.row, place);
        } else if (!ask.refused) {
          ask.refused = true;
          this.#answer(ask.row, ask.place);
        }
      }
    });
  }

  #find({ tenant }: Row, tool: string, digest: string, { id, runId, attempt }: Place): Place | undefined {
    const listed = this.directory.choose(tenant, tool, digest);
    if (!listed) return undefined;
    this.directory.chosen(listed);
    return { id, runId, attempt, gateway: listed.gateway, server: listed.server.id };
  }

  #give(row: Row, place: Place): void {
    this.bookings.set(place, "held");
    this.#answer(row, place);
  }

  #answer(row: Row, place: Place): void {
    row.lease?.executor?.tell({ $case: "served", value: { note: { $case: "placed", value: place } } });
  }
}
