import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

// The pause lets a server that died with us finish writing.
const REMOVE_WHEN_ORPHANED = `read -r _; sleep 1; rm -rf -- "$1"`;

/** A temporary folder that goes away even if this process is killed before it calls `remove`. */
export async function scratchFolder(): Promise<{ path: string; remove: () => Promise<void> }> {
  const path = await mkdtemp(join(tmpdir(), "runnel-test-"));
  const watcher = spawn("/bin/sh", ["-c", REMOVE_WHEN_ORPHANED, "sh", path], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  watcher.unref();
  (watcher.stdin as Socket).unref();
  return {
    path,
    async remove() {
      await rm(path, { recursive: true, force: true });
      watcher.kill("SIGKILL");
    },
  };
}
