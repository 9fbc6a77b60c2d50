import { randomUUID } from "node:crypto";
import { clip, piecesOf } from "../../../core/content.js";
import { InvalidArgument, Unavailable } from "../../../core/errors.js";
import { CONTENT_BYTES_MAX, MIB, PIECE_LENGTH } from "../../../core/limits.js";
import type { CallOutcome, RelayedCall, ToolServer } from "../../../gen/runnel/internal/v1/relay.js";
import type { ServeToolsResponse, ToolResult } from "../../../gen/runnel/v1/runnel.js";
import type { Peer } from "../../../platform/rpc/service.js";

export type Outcome = NonNullable<CallOutcome["outcome"]>;

interface Delivery {
  pieces: string[];
  bytes: number;
  cancelled: boolean;
  end(outcome: Outcome): void;
}

const TOO_LARGE = `it ran, but its result is over the limit of ${CONTENT_BYTES_MAX / MIB} MiB and cannot be kept.`;

/** One tool server's stream, and the calls that it has yet to answer. */
export class ToolStream {
  readonly id = randomUUID();
  /** Set while the scheduler should know of it. */
  offer: ToolServer | undefined;
  #stage: "opening" | "serving" | "draining" | "closed" = "opening";
  readonly #deliveries = new Map<number, Delivery>();
  #lastTicket = 0;

  constructor(
    private readonly peer: Peer<ServeToolsResponse>,
    readonly key: string | undefined,
    private readonly onClosed: () => void,
  ) {}

  get isOpening(): boolean {
    return this.#stage === "opening";
  }

  get hasRoom(): boolean {
    return this.#stage === "serving" && this.#deliveries.size < (this.offer?.capacity ?? 0);
  }

  ready(): void {
    this.#stage = "serving";
    this.#send({ $case: "ready", value: {} });
  }

  /** Gives what cancels the call. */
  deliver({ callId: id, place, scope, tool, argumentsJson }: RelayedCall, end: Delivery["end"]): () => void {
    const ticket = ++this.#lastTicket;
    const delivery: Delivery = { pieces: [], bytes: 0, cancelled: false, end };
    this.#deliveries.set(ticket, delivery);
    const runId = place?.runId ?? "";
    let left = argumentsJson.length;
    for (const piece of piecesOf(argumentsJson, PIECE_LENGTH)) {
      const more = (left -= piece.length) > 0;
      this.#send({ $case: "call", value: { ticket, id, runId, scope, tool, argumentsJson: piece, more } });
    }
    return () => {
      if (delivery.cancelled || !this.#deliveries.has(ticket)) return;
      delivery.cancelled = true;
      this.#send({ $case: "cancel", value: { ticket } });
    };
  }

  takeResult({ ticket, outcome = { $case: "text", value: "" }, more }: ToolResult): void {
    const delivery = this.#deliveries.get(ticket);
    if (!delivery) throw new InvalidArgument(`A result has the ticket ${ticket}, which no open call has.`);
    delivery.bytes += Buffer.byteLength(outcome.value);
    if (outcome.value && delivery.bytes <= CONTENT_BYTES_MAX) delivery.pieces.push(outcome.value);
    if (more) return;
    this.#deliveries.delete(ticket);
    const value = delivery.pieces.join("");
    if (outcome.$case === "lost") delivery.end({ $case: "lost", value: clip(value, 400) });
    // A call that was cut short may have done a part of its work.
    else if (outcome.$case === "error" && delivery.cancelled)
      delivery.end({ $case: "lost", value: "It was cancelled." });
    else if (delivery.bytes > CONTENT_BYTES_MAX) delivery.end({ $case: "error", value: TOO_LARGE });
    else delivery.end({ $case: outcome.$case, value });
    this.#closeIfDrained();
  }

  /** `announce` is for a drain that the server did not ask for. */
  drain(announce: boolean): void {
    if (this.#stage === "draining" || this.#stage === "closed") return;
    this.#stage = "draining";
    if (announce) this.#send({ $case: "drain", value: {} });
    this.#closeIfDrained();
  }

  close(error?: Error): void {
    if (this.#stage === "closed") return;
    this.#stage = "closed";
    this.onClosed();
    for (const delivery of this.#deliveries.values())
      delivery.end({ $case: "lost", value: "The connection to its server was lost." });
    this.#deliveries.clear();
    this.peer.close(error);
  }

  #closeIfDrained(): void {
    if (this.#stage !== "draining" || this.#deliveries.size > 0) return;
    this.#send({ $case: "drained", value: {} });
    this.close(new Unavailable("The stream has drained."));
  }

  #send(message: ServeToolsResponse["message"]): void {
    this.peer.send({ message });
  }
}
