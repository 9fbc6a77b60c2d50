import { MIB } from "../core/limits.js";

/** Small items share a message up to here, so that a batch is never much larger than its largest item. */
const BATCH_BYTES_MAX = 4 * MIB;

/** Gathers items and hands them over once per turn of the event loop. */
export function batching<Item>(flush: (items: Item[]) => void): (item: Item, bytes?: number) => void {
  let items: Item[] = [];
  let gathered = 0;
  const handOver = (): void => {
    const batch = items;
    items = [];
    gathered = 0;
    if (batch.length > 0) flush(batch);
  };
  return (item, bytes = 0) => {
    if (gathered + bytes > BATCH_BYTES_MAX) handOver();
    gathered += bytes;
    if (items.push(item) === 1) setImmediate(handOver);
  };
}
