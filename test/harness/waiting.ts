import { vi } from "vitest";

export const never = new Promise<never>(() => {});

/** A promise that the test opens. */
export function gate<Value = void>(): Promise<Value> & { open: (value: Value) => void } {
  let open!: (value: Value) => void;
  return Object.assign(new Promise<Value>((resolve) => (open = resolve)), { open });
}

/** The first truthy value that `look` gives. */
export const until = <Value>(look: () => Value | Promise<Value>) =>
  vi.waitUntil(look, { timeout: 50_000, interval: 35 });

export async function collect<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}
