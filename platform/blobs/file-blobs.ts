import { randomUUID } from "node:crypto";
import { link, mkdir, open, readdir, readFile, rm, rmdir, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { check } from "../../core/check.js";
import { ConfigError } from "../../core/errors.js";
import type { BlobStore } from "./blob-store.js";

const unless =
  (...codes: string[]) =>
  (error: NodeJS.ErrnoException): undefined => {
    if (!codes.includes(error.code ?? "")) throw error;
  };

const MISCONFIGURED = ["EACCES", "EPERM", "EROFS", "ENOTDIR", "ENOTSUP"];

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

/** Blobs as files under a folder, which every process that is given it must share. */
export function fileBlobs(dir: string): BlobStore {
  const root = resolve(check(z.string().min(1), dir, "fileBlobs", ConfigError));
  const explain = (cause: NodeJS.ErrnoException): never => {
    if (!MISCONFIGURED.includes(cause.code ?? "")) throw cause;
    throw new ConfigError(`Cannot keep blobs in ${root}: ${cause.message}.`, {}, { cause });
  };

  async function put(path: string, data: Uint8Array): Promise<void> {
    const created = await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    const draft = `${path}.${randomUUID()}`;
    try {
      await writeFile(draft, data, { mode: 0o600, flush: true });
      // Unlike a rename, a link never replaces a file.
      await link(draft, path).catch(unless("EEXIST"));
    } finally {
      await rm(draft, { force: true });
    }
    // Another writer may have made a folder on the way, and not synced it yet.
    const top = created && created.length <= root.length ? dirname(created) : root;
    for (let folder = path; folder !== top;) await syncFolder((folder = dirname(folder)));
  }

  async function remove(path: string): Promise<void> {
    const [folder, name] = [dirname(path), basename(path)];
    const names = await readdir(folder).catch(unless("ENOENT"));
    if (!names) return;
    // A crash may have left a draft.
    for (const found of names) if (found.split(".")[0] === name) await rm(join(folder, found), { force: true });
    await syncFolder(folder).catch(unless("ENOENT"));
    if (folder !== root) await rmdir(folder).catch(unless("ENOTEMPTY", "ENOENT"));
  }

  return {
    name: root,
    put: (key, data) => put(join(root, key), data).catch(explain),
    get: (key) => readFile(join(root, key)).catch(unless("ENOENT")).catch(explain),
    delete: (key) => remove(join(root, key)).catch(explain),
  };
}
