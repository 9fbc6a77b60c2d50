import { retrying } from "../../../platform/retry.js";
import { Role } from "../../../platform/role.js";
import type { SharedStorage } from "../../../platform/storage/shared-storage.js";
import type { ExporterOptions } from "./exporter.js";
import { openExports, type Exports } from "./exports.js";
import type { CheckedExports } from "./options.js";

/** Of the processes that share a storage, one exports. The next goes on from its checkpoint. */
export async function electExports(
  wanted: CheckedExports,
  options: ExporterOptions & { storage: SharedStorage },
): Promise<{ close(): Promise<void> }> {
  const { storage, logger } = options;
  let closed = false;
  let current = Promise.resolve<Exports | undefined>(undefined);
  /** One change after another, since two exporters of one storage would be joined. */
  const next = (change: (exports: Exports | undefined) => Promise<Exports | undefined>): void => {
    current = current.then(change).catch((err: unknown) => void logger.error({ err }, "the export did not start"));
  };
  const open = () =>
    retrying(
      () => openExports(wanted, options),
      () => !closed,
    );
  const role = new Role({
    storage,
    logger,
    name: "exports",
    onGained: () => next(open),
    // What is unsent is now the other's to send.
    onLost: () => next(async (exports) => void (await exports?.close({ flush: false }))),
  });
  await role.stand();
  await current;
  return {
    async close() {
      closed = true;
      next(async (exports) => void (await exports?.close({ flush: role.isSure })));
      await current;
      await role.close();
      await (await current)?.close({ flush: false });
    },
  };
}
