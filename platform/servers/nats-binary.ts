import { mkdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { ConfigError } from "../../core/errors.js";
import { folderError, lockFolder } from "./folder-lock.js";
import { downloadFromDebian, isRecentDebian } from "./nats-from-debian.js";
import { downloadRelease } from "./nats-from-release.js";
import { runProgram } from "./run-program.js";

const OTHER_DOWNLOAD_MS = 10 * 60_000;

/** Fetches nats-server into an empty folder and gives the program's path there. */
export type Download = (workDir: string) => Promise<string>;

/** The nats-server to run: the one on PATH if it is new enough, else the cached one, which is fetched if need be. */
export async function natsBinary(download: Download = downloadForThisMachine): Promise<string> {
  if (await isNewEnough("nats-server")) return "nats-server";
  // A home folder can be shared by machines of different kinds.
  const folder = join(cacheDir(), `nats-${process.platform}-${process.arch}`);
  const binary = join(folder, "nats-server");
  if (await isNewEnough(binary)) return binary;

  const lock = await lockFolder(folder, OTHER_DOWNLOAD_MS);
  try {
    if (!(await isNewEnough(binary))) await install(download, join(folder, "download"), binary);
    return binary;
  } catch (error) {
    throw folderError(folder, error);
  } finally {
    await lock.close();
  }
}

export function cacheDir(): string {
  const { RUNNEL_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  return resolve(RUNNEL_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "runnel"));
}

async function install(download: Download, workDir: string, binary: string): Promise<void> {
  await rm(workDir, { recursive: true, force: true });
  await mkdir(workDir, { mode: 0o700 });
  try {
    const fetched = await download(workDir);
    if (!(await isNewEnough(fetched))) throw new Error("the program that was fetched is too old or does not run here");
    await rename(fetched, binary);
  } catch (cause) {
    const advice = "Put nats-server 2.10 or later on PATH, or set NATS_URL to a server of your own.";
    throw new ConfigError(`Could not get nats-server: ${(cause as Error).message.trim()}\n${advice}`, {}, { cause });
  } finally {
    await rm(workDir, { recursive: true, force: true });
  }
}

async function downloadForThisMachine(workDir: string): Promise<string> {
  return (await isRecentDebian()) ? downloadFromDebian(workDir) : downloadRelease(workDir);
}

/** 2.10 is the first release that can sync before it acknowledges. */
async function isNewEnough(program: string): Promise<boolean> {
  const output = await runProgram(program, ["--version"]).catch(() => "");
  const [, major = 0, minor = 0] = (/v(\d+)\.(\d+)\./.exec(output) ?? []).map(Number);
  return major > 2 || (major === 2 && minor >= 10);
}
