import type { Logger } from "../platform/logger.js";
import { openJetStream, type JetStreamOptions } from "../platform/storage/jetstream/index.js";
import type { SharedStorage } from "../platform/storage/shared-storage.js";
import { Broker } from "../platform/subscribers/broker.js";
import type { ServiceName, Settings } from "./settings.js";
import { serverLinksIn } from "./tls.js";

/** Services that this process runs. */
export interface Running {
  /** "host:port" */
  address: string;
  /** Rejects if they cannot go on, and never resolves. */
  failed: Promise<never>;
  close(): Promise<void>;
}

/** What has been started, to be closed in the reverse order, also when a later part fails to start. */
export class Lifetime {
  readonly #closers: (() => unknown)[] = [];
  #fail: (error: unknown) => void = () => undefined;
  readonly #failed = new Promise<never>((_, reject) => (this.#fail = reject));

  static async of(start: (lifetime: Lifetime) => Promise<string>): Promise<Running> {
    const lifetime = new Lifetime();
    lifetime.#failed.catch(() => undefined);
    try {
      return { address: await start(lifetime), failed: lifetime.#failed, close: () => lifetime.#close() };
    } catch (error) {
      await lifetime.#close();
      throw error;
    }
  }

  add<Part extends { close(): unknown }>(part: Part): Part {
    this.#closers.push(() => part.close());
    return part;
  }

  dependOn(work: Promise<unknown>): void {
    work.catch(this.#fail);
  }

  async #close(): Promise<void> {
    for (let close; (close = this.#closers.pop());) await close();
  }
}

export function jetStreamOptionsIn(url: string, settings: Settings, logger: Logger): JetStreamOptions {
  return {
    url,
    token: settings.NATS_TOKEN,
    monitorUrls: settings.NATS_MONITOR_URL?.split(",").map((monitor) => monitor.trim()),
    acceptUnsynced: settings.RUNNEL_ACCEPT_UNSYNCED,
    streams: settings.RUNNEL_STREAMS,
    replicas: settings.RUNNEL_REPLICAS,
    logger,
    ...serverLinksIn(settings),
  };
}

export const openStorageAt = (
  url: string,
  settings: Settings,
  logger: Logger,
  service?: ServiceName,
): Promise<SharedStorage> =>
  openJetStream({
    ...jetStreamOptionsIn(url, settings, logger),
    tailedElsewhere: service === "log",
    manyViewers: service === "gateway",
  });

/** There is none without an issuer, whose public key NATS must have been given. */
export async function openBroker(settings: Settings, lifetime: Lifetime, logger: Logger): Promise<Broker | undefined> {
  const { NATS_URL: url, NATS_TOKEN: token, NATS_ISSUER_SEED: issuerSeed, RUNNEL_STREAMS: streams } = settings;
  if (!url || !issuerSeed) return undefined;
  return lifetime.add(await Broker.open({ url, token, issuerSeed, streams, logger, ...serverLinksIn(settings) }));
}
