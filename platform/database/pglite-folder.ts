import { open, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { uptime } from "node:os";
import { join } from "node:path";

const CLOSED = "closed";
/** Two readings of one boot's time differ by a little, two boots by more. */
const SAME_BOOT_SECONDS = 5;

/**
 * Knows whether PGlite's files can be trusted. PGlite never syncs, so they survive a killed process but not a lost
 * machine, after which they could hold a checkpoint without its rows. The marker file is absent until they are
 * complete, holds the machine's boot time while they are open, and says "closed" once they are on disk.
 */
export class PgliteFolder {
  readonly files: string;
  readonly #marker: string;

  constructor(dataDir: string) {
    this.files = join(dataDir, "pgdata");
    this.#marker = join(dataDir, "state");
  }

  async isTrusted(): Promise<boolean> {
    const state = await readFile(this.#marker, "utf8").catch(() => "");
    return state === CLOSED || Math.abs(Number(state) - bootSeconds()) < SAME_BOOT_SECONDS;
  }

  async discard(): Promise<void> {
    await rm(this.#marker, { force: true });
    await rm(this.files, { recursive: true, force: true });
  }

  async markOpen(): Promise<void> {
    await this.#mark(String(bootSeconds()));
  }

  async markClosed(): Promise<void> {
    const names = await readdir(this.files, { recursive: true });
    for (const name of [...names, "."]) await sync(join(this.files, name));
    await this.#mark(CLOSED);
  }

  async #mark(state: string): Promise<void> {
    await writeFile(this.#marker, state);
    await sync(this.#marker);
  }
}

function bootSeconds(): number {
  return Math.round(Date.now() / 1000 - uptime());
}

async function sync(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}
