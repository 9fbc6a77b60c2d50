import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants, mkdir, open, type FileHandle } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigError, RunnelError, StorageFull } from "../../core/errors.js";

/** Long enough for the kernel to clear away an owner that was just killed. */
const DYING_OWNER_MS = 3000;
const RETRY_MS = 50;
/** From macOS's fcntl.h: take flock(2) while opening. Node passes it on but has no name for it. */
const O_EXLOCK = 0x20;

/**
 * Creates the folder and claims it. The claim is a kernel lock, so it is never stale: it ends when the returned file
 * is closed here and in every child that was given it, or when they die.
 */
export async function lockFolder(folder: string, waitMs = DYING_OWNER_MS): Promise<FileHandle> {
  if (process.platform === "win32") throw new ConfigError("Runnel keeps local data only on Linux and macOS. Use WSL.");
  const giveUpAt = performance.now() + waitMs;
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (;;) {
      const lock = await tryLock(join(folder, "lock"));
      if (lock) return lock;
      if (performance.now() > giveUpAt) {
        throw new ConfigError(`The folder ${folder} is in use by another Runnel. Stop it, or choose another folder.`);
      }
      await sleep(RETRY_MS);
    }
  } catch (error) {
    throw folderError(folder, error);
  }
}

/** The typed error for a failure to read or write in a folder. */
export function folderError(folder: string, cause: unknown): RunnelError {
  if (cause instanceof RunnelError) return cause as RunnelError;
  const { code, message } = cause as NodeJS.ErrnoException;
  if (code === "ENOSPC" || code === "EDQUOT") return new StorageFull(`The disk of ${folder} is full.`, {}, { cause });
  return new ConfigError(`Cannot use the folder ${folder}: ${message}`, {}, { cause });
}

async function tryLock(path: string): Promise<FileHandle | undefined> {
  const flags = constants.O_RDWR | constants.O_CREAT;
  if (process.platform === "darwin") {
    return open(path, flags | constants.O_NONBLOCK | O_EXLOCK, 0o600).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "EAGAIN") return undefined;
      throw error;
    });
  }
  const file = await open(path, flags, 0o600);
  let code: unknown;
  try {
    // Node has no flock(2). The lock belongs to the open file, so it stays with us when the command ends.
    [code] = (await once(spawn("flock", ["-n", "0"], { stdio: [file.fd, "ignore", "ignore"] }), "exit")) as unknown[];
    if (code !== 0 && code !== 1) throw new Error("its file system does not support locks");
    return code === 0 ? file : undefined;
  } finally {
    if (code !== 0) await file.close();
  }
}
