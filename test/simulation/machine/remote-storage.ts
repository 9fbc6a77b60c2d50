import type { Storage } from "../../../platform/storage/storage.js";
import type { Process } from "./loop.js";
import type { Network } from "./network.js";
import type { Random } from "./random.js";

export interface StorageLink {
  network: Network;
  random: Random;
  /** The storage, and the process that it lives in. */
  storage: Storage;
  server: Process;
  client: Process;
}

const CALLS = ["append", "read", "purge", "runs", "heads", "get", "put", "create", "keys", "remove"] as const;

/** One process's connection to the storage, with no more than the port promises. */
export function remoteStorage({ network, random, storage, server, client }: StorageLink): Storage {
  const isLost = (): boolean => network.isCut(client, server) || random.chance(2 * network.weather.lost);

  function subscribe(
    listen: (receive: (data: Uint8Array) => void) => () => void,
    receive: (data: Uint8Array) => void,
    onLost = () => {},
  ) {
    const [up, down] = [network.pipe(client, server), network.pipe(server, client)];
    let open = true;
    let unsubscribe: (() => void) | undefined;
    up(() => {
      unsubscribe = listen((data) => {
        const lost = isLost();
        down(() => open && (lost ? onLost() : receive(data)));
      });
    });
    return () => {
      open = false;
      up(() => unsubscribe?.());
    };
  }

  const calls = CALLS.map((name) => [
    name,
    (...args: unknown[]) => network.call(server, () => (storage[name] as any)(...args), true),
  ]);
  return {
    ...(Object.fromEntries(calls) as Pick<Storage, (typeof CALLS)[number]>),
    streams: storage.streams,

    tail: (after, handler, signal) =>
      new Promise((resolve, reject) => {
        const down = network.pipe(server, client);
        let handled = Promise.resolve();
        signal.addEventListener("abort", () => resolve());
        const forward: typeof handler = (commits) =>
          down(() => (handled = handled.then(() => (signal.aborted ? undefined : handler(commits)))).catch(reject));
        network.post(server, () =>
          storage.tail(after, forward, new AbortController().signal).catch((error) => down(() => reject(error))),
        );
      }),

    // A reconnect tells the listener that it may have missed something. A slow consumer is not told.
    live: (runId, listener) =>
      subscribe(
        (onCommit) => storage.live(runId, { onCommit, onGap() {} }),
        (data) => listener.onCommit(data),
        () => void (random.chance(0.5) && listener.onGap()),
      ),
    onDeltas: (runId, listener) => subscribe((receive) => storage.onDeltas(runId, receive), listener),
    sendDeltas: (runId, data) => void (isLost() || network.post(server, () => storage.sendDeltas(runId, data))),
    close: async () => {},
  };
}
