import { Unavailable } from "../../../core/errors.js";
import { VERSION_TRUST_MS } from "../../../core/limits.js";
import type { Logger } from "../../../platform/logger.js";
import { pause } from "../../../platform/retry.js";
import type { LogService, ProjectionsService } from "../../../platform/rpc/services.js";
import type { Storage } from "../../../platform/storage/storage.js";
import { tenantKey } from "../../../platform/storage/tenant-key.js";
import { forEach, Trees } from "./trees.js";

/** A tenant; with `threadId`, one of its Threads; with `runId` too, one tree of that. Stored as JSON. */
export interface Subject {
  tenant: string;
  threadId?: string;
  runId?: string;
}

export interface EraserOptions {
  storage: Storage;
  log: LogService;
  projections: ProjectionsService;
  logger: Logger;
}

const OWED = "erasure";
const ALL = "all";
const LOOK_EVERY_MS = 10_000;

const prefixOf = ({ tenant, threadId = ALL, runId = ALL }: Subject): string =>
  `${OWED}.${tenantKey(tenant)}.${threadId}.${runId}`;
const keyOf = (subject: Subject): string => `${prefixOf(subject)}.owed`;

/** An erasure is stored before it begins and removed when it is done. Any gateway finishes what another has left. */
export class Eraser {
  readonly trees: Trees;
  readonly #closing = new AbortController();
  readonly #underWay = new Set<string>();

  constructor(private readonly options: EraserOptions) {
    this.trees = new Trees(options.log, options.projections, this.closing);
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  close(): void {
    this.#closing.abort(new Unavailable("The gateway is shutting down. The next one finishes the erasure."));
  }

  /** Gives how many Runs it erased. */
  async erase(subject: Subject): Promise<number> {
    const seen = new Map<string, boolean>();
    await this.#begin(subject, seen);
    return [...seen.values()].filter(Boolean).length;
  }

  /** Until it is closed. */
  async finishOwed(): Promise<void> {
    const { storage, logger } = this.options;
    const warn = (err: unknown): void => {
      if (!this.closing.aborted) logger.error({ err }, "an erasure is unfinished, and will be tried again");
    };
    while (!this.closing.aborted) {
      // An outage of the storage is reported where it is met.
      for (const key of await storage.keys(OWED).catch(() => [])) this.#resume(key).catch(warn);
      await pause(LOOK_EVERY_MS, this.closing, "idle");
    }
  }

  async #resume(key: string): Promise<void> {
    const { storage } = this.options;
    const stored = await storage.get(key);
    if (!stored || this.#underWay.has(key)) return;
    const subject = JSON.parse(Buffer.from(stored).toString()) as Subject;
    // Once the caller has had its answer from another gateway, new Runs are not to be touched.
    await this.#finish(subject, new Map(), async () => (await storage.get(key)) !== undefined);
  }

  async #begin(subject: Subject, seen: Map<string, boolean>): Promise<void> {
    const store = async (): Promise<boolean> => {
      await this.options.storage.create(keyOf(subject), Buffer.from(JSON.stringify(subject)));
      return true;
    };
    await store();
    // Another gateway may finish the same erasure meanwhile, and remove it.
    await this.#finish(subject, seen, store);
  }

  async #finish(subject: Subject, seen: Map<string, boolean>, isOwed: () => Promise<boolean>): Promise<void> {
    const { storage, log } = this.options;
    const { tenant, threadId, runId } = subject;
    this.#underWay.add(keyOf(subject));
    try {
      if (runId) await this.trees.erase({ tenant, runId }, seen);
      else if (!(await this.#eraseEach(subject, seen, isOwed))) return;
      if (!threadId) {
        await log.eraseTenant({ tenant });
        // Until then a gateway can admit a Run of a Version that has gone.
        await pause(VERSION_TRUST_MS);
        if (!(await this.#eraseEach(subject, seen, isOwed))) return;
      }
      await storage.remove(prefixOf(subject));
    } finally {
      this.#underWay.delete(keyOf(subject));
    }
  }

  /** Goes on until no new Run has come meanwhile. False if it is no longer owed. */
  async #eraseEach(subject: Subject, seen: Map<string, boolean>, isOwed: () => Promise<boolean>): Promise<boolean> {
    const { tenant, threadId } = subject;
    for (;;) {
      const runIds = (await this.#runsOf(subject)).filter((runId) => !seen.has(runId));
      if (!(await isOwed())) return false;
      if (runIds.length === 0) return true;
      // All stop first, so that none goes on working while another is waited for. What fails here fails below too.
      await forEach(runIds, (runId) => this.trees.stop({ tenant, runId })).catch(() => undefined);
      await forEach(runIds, (runId) =>
        threadId ? this.#begin({ tenant, threadId, runId }, seen) : this.trees.erase({ tenant, runId }, seen),
      );
    }
  }

  /** The read models lose a Run at its tombstone, so each tree of a Thread is owed by itself. */
  async #runsOf({ tenant, threadId }: Subject): Promise<string[]> {
    const { storage } = this.options;
    if (!threadId) return storage.runs(tenant);
    const listed = await this.trees.find(tenant, { threadId, rootsOnly: true });
    const begun = await storage.keys(`${OWED}.${tenantKey(tenant)}.${threadId}`);
    return [...new Set([...listed, ...begun.map((key) => key.split(".")[3] ?? ALL)])].filter((id) => id !== ALL);
  }
}
