import { isoTime } from "../../../core/views/time.js";
import { mayPass, pause } from "../../../platform/retry.js";
import type { Eraser, EraserOptions } from "./eraser.js";
import { forEach } from "./trees.js";

export interface Retention {
  /** Unset if Runs are kept for good. */
  retentionDays?: number | undefined;
  tombstoneDays: number;
}

const DAY_MS = 24 * 60 * 60 * 1000;
const LOOK_MS_MIN = 1000;
const AGAIN_MS = 10_000;
const LOOK_MS_MAX = 10 * 60 * 1000;

/** Erases old trees and removes old tombstones, until the eraser closes. Several gateways only repeat each other. */
export async function keepRetention(eraser: Eraser, options: EraserOptions, retention: Retention): Promise<void> {
  const { retentionDays = Infinity, tombstoneDays } = retention;
  const lookMs = Math.min(Math.max((retentionDays * DAY_MS) / 10, LOOK_MS_MIN), LOOK_MS_MAX);
  const ago = (days: number): number => Math.max(0, Math.floor(Date.now() - days * DAY_MS));
  for (let failures = 0; !eraser.closing.aborted;) {
    try {
      await expireTombstones(eraser, options, ago(tombstoneDays));
      if (retentionDays < Infinity) await eraseSettled(eraser, options, ago(retentionDays));
      failures = 0;
    } catch (err) {
      // Once may only mean that the other services have not started yet.
      if (failures++ > 0 && !eraser.closing.aborted) options.logger.warn({ err }, "retention is held up");
    }
    await pause(Math.min(lookMs, failures * AGAIN_MS || Infinity), eraser.closing, "idle");
  }
}

async function eraseSettled(eraser: Eraser, { logger }: EraserOptions, beforeMs: number): Promise<void> {
  const filter = { lifecycle: "settled", rootsOnly: true, until: isoTime(beforeMs) } as const;
  for await (const runs of eraser.trees.pages("", filter)) {
    const old = runs.filter(({ updateTime }) => Date.parse(updateTime ?? "") < beforeMs);
    let outage: unknown;
    await forEach(old, async ({ runId, threadId, scope }) => {
      const tenant = scope?.tenant ?? "";
      try {
        if (!outage && !(await eraser.trees.isLive({ tenant, runId }))) await eraser.erase({ tenant, threadId, runId });
      } catch (err) {
        if (mayPass(err)) throw (outage = err);
        logger.error({ runId, err }, "retention passes over a Run that it cannot erase");
      }
    });
  }
}

/** The row goes after the tombstone, so that a crash between them leaves it to be found again. */
async function expireTombstones(
  { closing }: Eraser,
  { log, projections }: EraserOptions,
  erasedBeforeMs: number,
): Promise<void> {
  for (let gone: string[] = []; !closing.aborted;) {
    const { runIds } = await projections.tombstones({ erasedBeforeMs, goneRunIds: gone });
    gone = [];
    await forEach(runIds, async (runId) => (await log.expire({ runId, erasedBeforeMs })).gone && gone.push(runId));
    if (gone.length === 0) return;
  }
}
