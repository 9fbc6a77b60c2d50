import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { ConfigError } from "../../core/errors.js";
import { natsBinary } from "./nats-binary.js";
import { downloadRelease } from "./nats-from-release.js";

const NAME = `nats-server-v2.15.1-${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
let root;

function writeProgram(folder, version) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "nats-server"), `#!/bin/sh\necho "nats-server: v${version}"\n`, { mode: 0o755 });
}

async function serveRelease({ sums = (hash) => `${"0".repeat(64)}  other.zip\n${hash}  ${NAME}.tar.gz\n` } = {}) {
  writeProgram(join(root, NAME), "2.15.1");
  const archive = execFileSync("tar", ["-cz", NAME], { cwd: root });
  const files = {
    "/v2.15.1/SHA256SUMS": sums(createHash("sha256").update(archive).digest("hex")),
    [`/v2.15.1/${NAME}.tar.gz`]: archive,
  };
  const server = createServer(({ url }, response) => response.writeHead(files[url] ? 200 : 404).end(files[url]));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return vi.fn((workDir) => downloadRelease(workDir, `http://127.0.0.1:${server.address().port}`));
}

beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), "runnel binary's "));
  writeProgram(join(root, "bin"), "2.9.10");
  vi.stubEnv("PATH", `${join(root, "bin")}:${process.env.PATH}`);
  vi.stubEnv("RUNNEL_CACHE_DIR", join(root, "cache"));
});

afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(root, { recursive: true });
});

test("a program on PATH that is new enough is used", async () => {
  writeProgram(join(root, "bin"), "2.10.0");
  const download = await serveRelease();
  expect(await natsBinary(download)).toBe("nats-server");
  expect(download).not.toHaveBeenCalled();
});

test("callers that come at once share one download", async () => {
  const download = await serveRelease();
  const [binary, ...others] = await Promise.all([1, 2, 3].map(() => natsBinary(download)));
  expect(others).toEqual([binary, binary]);
  expect(download).toHaveBeenCalledOnce();
  expect(execFileSync(binary).toString()).toContain("v2.15.1");
  expect(readdirSync(dirname(binary)).sort()).toEqual(["lock", "nats-server"]);
});

test("a damaged cached program is replaced", async () => {
  const download = await serveRelease();
  writeFileSync(await natsBinary(download), "");
  expect(execFileSync(await natsBinary(download)).toString()).toContain("v2.15.1");
});

test("the XDG cache is the default place", async () => {
  vi.stubEnv("RUNNEL_CACHE_DIR", undefined);
  vi.stubEnv("XDG_CACHE_HOME", join(root, "xdg"));
  expect(await natsBinary(await serveRelease())).toContain(join(root, "xdg", "runnel"));
});

test.each([
  ["does not match its published checksum", () => `${"0".repeat(64)}  ${NAME}.tar.gz\n`],
  ["lists no checksum", (hash) => `${hash}  other.zip\n`],
  ["HTTP 404", () => undefined],
])("a release is refused with: %s", async (reason, sums) => {
  const error = await natsBinary(await serveRelease({ sums })).catch((error) => error);
  expect(error).toBeInstanceOf(ConfigError);
  expect(error.message).toContain(reason);
  expect(readdirSync(join(root, "cache"), { recursive: true }).join()).not.toContain("nats-server");
});
