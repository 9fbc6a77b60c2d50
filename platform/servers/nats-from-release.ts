import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { runProgram } from "./run-program.js";

const VERSION = "v2.15.1";
const RELEASES_URL = "https://github.com/nats-io/nats-server/releases/download";
const GO_ARCHITECTURES: Partial<Record<string, string>> = { x64: "amd64", ia32: "386", arm: "arm7", ppc64: "ppc64le" };
const DOWNLOAD_MS = 5 * 60_000;

/** Unpacks the official release, once it matches the checksum published beside it. */
export async function downloadRelease(workDir: string, releasesUrl = RELEASES_URL): Promise<string> {
  const name = `nats-server-${VERSION}-${process.platform}-${GO_ARCHITECTURES[process.arch] ?? process.arch}`;
  const file = `${name}.tar.gz`;
  const sums = (await fetchBytes(`${releasesUrl}/${VERSION}/SHA256SUMS`)).toString();
  const [expected] =
    sums
      .split("\n")
      .map((line) => line.trim().split(/\s+/))
      .find(([, of]) => of === file) ?? [];
  if (!expected) throw new Error(`the release lists no checksum for ${file}`);

  const archive = await fetchBytes(`${releasesUrl}/${VERSION}/${file}`);
  if (createHash("sha256").update(archive).digest("hex") !== expected) {
    throw new Error(`${file} does not match its published checksum`);
  }
  await writeFile(join(workDir, file), archive);
  await runProgram("tar", ["-xzof", file, `${name}/nats-server`], workDir);
  return join(workDir, name, "nats-server");
}

async function fetchBytes(url: string): Promise<Buffer> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_MS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (error) {
    // fetch says only "fetch failed" and keeps the reason as the cause.
    const reason = ((error as Error).cause ?? error) as Error;
    throw new Error(`${url}: ${reason.message}`, { cause: error });
  }
}
