import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import { startTethered } from "../../platform/servers/tether.js";
import { freePort } from "../harness/program.js";
import { until } from "../harness/waiting.js";
import { scratchFolder } from "./scratch-folder.js";

/** Whether the tests of S3 can run. In CI they must. */
export function hasS3(): boolean {
  if (process.env.CI === "true" || spawnSync("sh", ["-c", "command -v weed"]).status === 0) return true;
  console.warn("SeaweedFS's `weed` is not on PATH, so the tests of S3 are skipped. `.ci/run` shows how to get it.");
  return false;
}

const PORTS = ["master", "volume", "filer", "s3"].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);

/** SeaweedFS on loopback, with one empty bucket. */
export async function startS3() {
  const folder = await scratchFolder();
  const credentials = { accessKeyId: "runnel", secretAccessKey: randomBytes(16).toString("hex") };
  const { accessKeyId: accessKey, secretAccessKey: secretKey } = credentials;
  const identities = [{ name: "runnel", credentials: [{ accessKey, secretKey }], actions: ["Admin"] }];
  await writeFile(join(folder.path, "s3.json"), JSON.stringify({ identities }));
  const ports = Object.fromEntries(await Promise.all(PORTS.map(async (flag) => [flag, await freePort()])));
  const flags = {
    ...ports,
    dir: folder.path,
    ip: "127.0.0.1",
    "ip.bind": "127.0.0.1",
    "master.telemetry": false,
    "master.peers": "none",
    "master.volumeSizeLimitMB": 256,
    "filer.localSocket": join(folder.path, "filer.sock"),
    s3: true,
    "s3.config": join(folder.path, "s3.json"),
    "s3.localSocket": join(folder.path, "s3.sock"),
    "s3.port.iceberg": 0,
  };
  const args = ["server", ...Object.entries(flags).map(([flag, value]) => `-${flag}=${value}`)];
  const { pid } = await startTethered("weed", args, {
    isReady: (line) => line.includes("Start Seaweed S3 API Server"),
    orphanSignal: "KILL",
    cwd: folder.path,
  });
  const options = { ...credentials, endpoint: `http://127.0.0.1:${ports["s3.port"]}`, bucket: "runnel" };
  const client = new AwsClient({ ...credentials, service: "s3" });
  const url = `${options.endpoint}/${options.bucket}`;
  await until(() =>
    client.fetch(url, { method: "PUT" }).then(
      ({ ok }) => ok,
      () => false,
    ),
  );
  // A new master lets one write through, and holds the next for longer than Runnel waits while it warms up.
  for (const key of ["first", "second"]) await client.fetch(`${url}/${key}`, { method: "PUT", body: key });
  return {
    options,
    async keys(prefix: string): Promise<string[]> {
      const listing = await (await client.fetch(`${url}?list-type=2&prefix=${prefix}`)).text();
      return [...listing.matchAll(/<Key>(.*?)<\/Key>/g)].map(([, key]) => key);
    },
    // An orderly stop takes ten seconds.
    stop: () => (process.kill(pid, "SIGKILL"), folder.remove()),
  };
}
