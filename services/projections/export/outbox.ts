import { messageOf } from "../../../core/check.js";
import { sizeBoundOf } from "../../../core/encode.js";
import { MIB } from "../../../core/limits.js";
import type { SpanChange } from "../../../core/trace/span-fold.js";
import { withoutContent, type Span } from "../../../core/trace/span.js";
import type { Logger } from "../../../platform/logger.js";
import { SendFailure, type Destination } from "./destination.js";

const BATCH_BYTES_MAX = 3 * MIB;
const SEND_MS_MAX = 30_000;
/** The destination will never take these spans as they are. */
const REFUSALS = [400, 413, 422];
/** How often a batch fails in between other batches' successes before the fault is taken to be its own. */
const STRIKES_MAX = 8;
/** With no success to go by, failing batches are halved only while there are fewer than this. */
const BLIND_SPLITS_MAX = 16;

type Item = SpanChange & { bytes: number };

interface Batch {
  items: Item[];
  strikes: number;
  /** The count of successes when it last failed. */
  successes: number;
}

/** Spans that wait to be sent, in order. An outage loses none, and one that cannot be sent holds up no other. */
export class Outbox {
  /** Why the last round left something unsent. */
  failure: SendFailure | undefined;
  successes = 0;
  spans = 0;
  bytes = 0;
  #batches: Batch[] = [];

  constructor(
    private readonly destination: Destination,
    private readonly logger: Logger,
    private readonly isErased: (runId: string) => boolean,
  ) {}

  add(changes: Iterable<SpanChange>): void {
    let items: Item[] = [];
    let bytes = 0;
    for (const change of changes) {
      const item = this.#itemOf(change);
      if (items.length >= this.destination.batchSize || bytes + item.bytes > BATCH_BYTES_MAX) [items, bytes] = [[], 0];
      if (items.push(item) === 1) this.#batches.push({ items, strikes: 0, successes: this.successes });
      bytes += item.bytes;
    }
    this.#count();
  }

  /** Tries each batch once, and stops at the first sign of an outage. */
  async round(signal: AbortSignal): Promise<void> {
    const later: Batch[] = [];
    this.failure = undefined;
    for (let batch; !signal.aborted && (batch = this.#batches.shift());) {
      batch.items = batch.items.filter(({ span }) => !this.isErased(span.run.runId));
      if (batch.items.length === 0) continue;
      const failure = await this.#send(batch, signal);
      if (!failure) this.successes++;
      else if (failure.status === 409) this.#batches.unshift(...this.#afterConflict(batch));
      else if (REFUSALS.includes(failure.status)) this.#batches.unshift(...this.#afterRefusal(batch, failure));
      else if (failure.status === 500) {
        this.failure = failure;
        later.push(...this.#afterFault(batch, failure, later.length + this.#batches.length));
      } else {
        this.failure = failure;
        later.push(batch);
        break;
      }
    }
    this.#batches = [...later, ...this.#batches];
    this.#count();
  }

  #itemOf({ span, began }: SpanChange): Item {
    // The fold goes on changing an open span.
    const copy = this.destination.content ? { ...span, events: [...span.events] } : withoutContent(span);
    const item = { span: copy, began, bytes: sizeBoundOf(copy) };
    return copy.content && item.bytes > this.destination.spanBytesMax ? this.#bare(item) : item;
  }

  #bare(item: Item): Item {
    const span: Span = { ...withoutContent(item.span), facts: { ...item.span.facts, content_left_out: true } };
    return { ...item, span, bytes: sizeBoundOf(span) };
  }

  #count(): void {
    this.spans = this.bytes = 0;
    for (const { items } of this.#batches) {
      this.spans += items.length;
      for (const { bytes } of items) this.bytes += bytes;
    }
  }

  async #send({ items }: Batch, closing: AbortSignal): Promise<SendFailure | undefined> {
    const call = new AbortController();
    const abort = (): void => call.abort();
    const timer = setTimeout(abort, SEND_MS_MAX).unref();
    closing.addEventListener("abort", abort);
    try {
      // A user's port may ignore the signal.
      return await new Promise<SendFailure | undefined>((resolve) => {
        call.signal.addEventListener("abort", () => resolve(new SendFailure("no answer in time")));
        this.destination.send(items, call.signal).then(
          () => resolve(undefined),
          (error: unknown) => resolve(failureOf(error)),
        );
      });
    } finally {
      clearTimeout(timer);
      closing.removeEventListener("abort", abort);
    }
  }

  /** Some of it had arrived before. That says nothing of the rest, nor of the end of a span that was created open. */
  #afterConflict(batch: Batch): Batch[] {
    this.successes++;
    if (batch.items.length > 1) return halves(batch);
    const ended = batch.items.filter(({ span, began }) => began && span.endUs !== undefined);
    return ended.map((item) => ({ ...batch, items: [{ ...item, began: false }] }));
  }

  /** A span is worth sending without its content, since those below it need their parent. */
  #afterRefusal(batch: Batch, { message: cause }: SendFailure): Batch[] {
    const [item] = batch.items;
    if (!item || batch.items.length > 1) return halves(batch);
    const { id: spanId, run, content } = item.span;
    const what = content ? "a span was refused, and goes without its content" : "a span was refused, and is left out";
    this.logger.error({ runId: run.runId, spanId, cause }, what);
    return content ? [{ ...batch, items: [this.#bare(item)] }] : [];
  }

  /** The destination is broken, or else something in this batch breaks it. Only other batches can tell which. */
  #afterFault(was: Batch, failure: SendFailure, others: number): Batch[] {
    const struck = this.successes > was.successes;
    const batch = { ...was, strikes: was.strikes + Number(struck), successes: this.successes };
    if (batch.items.length > 1) return struck || others < BLIND_SPLITS_MAX ? halves(batch) : [batch];
    return struck && batch.strikes >= STRIKES_MAX ? this.#afterRefusal(batch, failure) : [batch];
  }
}

function halves(batch: Batch): Batch[] {
  const middle = Math.ceil(batch.items.length / 2);
  return [batch.items.slice(0, middle), batch.items.slice(middle)].map((items) => ({ ...batch, items }));
}

/** Nothing says whose fault an error of a user's port is, just as with a 500. */
const failureOf = (error: unknown): SendFailure =>
  error instanceof SendFailure ? error : new SendFailure(messageOf(error), 500);
