import { ConfigError } from "../../../core/errors.js";
import { Egress } from "../../../platform/egress/egress.js";
import type { Storage } from "../../../platform/storage/storage.js";
import type { Destination } from "./destination.js";
import { Exporter, type ExporterOptions } from "./exporter.js";
import { langSmithDestination } from "./langsmith.js";
import type { CheckedExports } from "./options.js";
import { telemetryDestination } from "./telemetry.js";

/** How long closing waits for what is unsent. */
const FLUSH_MS_MAX = 5000;

export interface Exports {
  /** It first waits a while for what is unsent, unless `flush` is false. */
  close(options?: { flush: boolean }): Promise<void>;
}

type Leave = (flush: boolean) => Promise<void>;

interface Shared {
  identity: unknown;
  exporter: Promise<Exporter>;
  users: number;
}

/** Sessions that share a store share its exporters, or each span would be sent once for each of them. */
const running = new WeakMap<Storage, Map<string, Shared>>();

async function join(destination: Destination, options: ExporterOptions): Promise<Leave> {
  const { name, key, identity } = destination;
  const byKey = running.get(options.storage) ?? new Map<string, Shared>();
  running.set(options.storage, byKey);
  const shared = byKey.get(key) ?? { identity, exporter: Exporter.start(destination, options), users: 0 };
  if (shared.identity !== identity)
    throw new ConfigError(`options: another open session on this store has a different \`${name}\`.`);
  byKey.set(key, shared);
  shared.users++;
  const exporter = await shared.exporter.catch((error: unknown) => {
    byKey.delete(key);
    throw error;
  });
  return async (flush) => {
    if (flush) await exporter.flush(FLUSH_MS_MAX);
    if (--shared.users > 0) return;
    byKey.delete(key);
    await exporter.close();
  };
}

/** Each exporter has a tail and a checkpoint of its own, and none needs the database. */
export async function openExports(
  { langsmith, telemetry }: CheckedExports,
  options: ExporterOptions,
  http = new Egress(),
): Promise<Exports> {
  const fetch = http.fetch("operator");
  const leaves: Leave[] = [];
  const close = async ({ flush } = { flush: true }) =>
    void (await Promise.all(leaves.splice(0).map((leave) => leave(flush))));
  try {
    if (langsmith) leaves.push(await join(langSmithDestination(langsmith, fetch), options));
    if (telemetry) leaves.push(await join(telemetryDestination(telemetry, fetch), options));
  } catch (error) {
    await close();
    throw error;
  }
  return { close };
}
