import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { copyFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { openPostgres } from "../../platform/database/postgres.js";
import { createLogger } from "../../platform/logger.js";
import { connect } from "../../sdk/connect.js";
import { subscribe } from "../../sdk/subscribe.js";
import { runnel } from "../cli/shell.js";
import { until } from "../harness/waiting.js";
import { programsFolder } from "../servers/postgres.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { Kubelet, type LocalPod } from "./kubelet.js";
import { built } from "./manifests.js";
import { lacks } from "./programs.js";

function lacksPostgres() {
  try {
    return !programsFolder();
  } catch {
    return lacks("initdb");
  }
}

describe.skipIf(lacks("kubectl") || lacksPostgres())("the manifests' Pods, as processes", () => {
  let folder: Awaited<ReturnType<typeof scratchFolder>>;
  let secrets: string;
  let kubelet: Kubelet;
  let pods: Record<string, LocalPod>;
  /** An operator's shell, with the gateway's port forwarded. */
  let outside: Record<string, string>;
  const json = async (args: string[], env = outside) => {
    const { stdout, ...rest } = await runnel(args, { env });
    expect(rest).toEqual({ exit: 0, stderr: "" });
    return JSON.parse(stdout);
  };

  beforeAll(async () => {
    folder = await scratchFolder();
    secrets = join(folder.path, "secrets");
    await runnel(["secrets", secrets]);
    const objects = await Promise.all(["deploy/k8s", "deploy/k8s/examples/cronjob", secrets].map(built));
    kubelet = new Kubelet(objects.flat(), folder.path);
    await kubelet.reservePorts();
    pods = Object.fromEntries(kubelet.names.map((name) => [name, kubelet.pod(name)]));
    const start = (names: string[]) => Promise.all(names.map((name) => kubelet.start(pods[name])));
    const servers = ["nats-0", "nats-1", "nats-2", "postgres-0"];
    await start(servers);
    await start(kubelet.names.filter((name) => !servers.includes(name)));
    outside = {
      RUNNEL_ADDRESS: `127.0.0.1:${pods.gateway.ports.get(7420)}`,
      RUNNEL_KEY: pods.gateway.env.RUNNEL_KEY,
      RUNNEL_TLS_CA_FILE: join(secrets, "ca.crt"),
    };
  }, 180_000);
  beforeEach(({ onTestFailed }) =>
    onTestFailed(() => kubelet.programs.forEach(({ output }, name) => console.error(`--- ${name}\n${output}`))),
  );
  afterAll(() => kubelet?.stop().finally(folder.remove));

  test("pass their probes, over TLS", async () => {
    for (const pod of Object.values(pods).filter(({ name }) => name !== "postgres-0")) {
      for (const probe of ["startupProbe", "livenessProbe", "readinessProbe"])
        await until(async () => (await kubelet.get(pod, pod.container[probe].httpGet)).status === 200);
    }
    const { body } = await kubelet.get(pods["nats-0"], { path: "/routez", port: "monitor", scheme: "HTTPS" });
    expect(new Set(JSON.parse(body).routes.map(({ remote_name }) => remote_name))).toEqual(
      new Set(["nats-1", "nats-2"]),
    );
  });

  test("complete one Run for a Job of the CronJob, however often it is tried", async () => {
    const client = connect(outside.RUNNEL_ADDRESS, {
      key: outside.RUNNEL_KEY,
      tls: { caFile: outside.RUNNEL_TLS_CA_FILE },
    });
    await json(["publish", "deploy/k8s/examples/cronjob/nightly.yaml", "--alias", "nightly"]);
    const { secret } = await client.createKey({ tenant: "acme", permissions: ["run"] });
    kubelet.objects.push({ kind: "Secret", metadata: { name: "nightly" }, data: { RUNNEL_KEY: btoa(secret) } });

    const { args, env } = kubelet.pod("nightly-29000000");
    const first = await json(args, env);
    expect(first.created).toBe(true);
    expect(await json(args, env)).toEqual({ runId: first.runId, created: false });
    await until(async () => (await client.status(first.runId)).terminalState);
    expect((await client.answer(first.runId)).output).toEqual({ startedBy: "nightly-29000000" });
    expect((await client.list()).runs).toMatchObject([{ runId: first.runId, terminalState: "completed" }]);
    await client.close();

    const scraped = await Promise.all(
      ["gateway", "log", "scheduler", "executor", "projections"].map(
        async (name) => (await kubelet.get(pods[name], { path: "/metrics", port: "metrics", scheme: "HTTPS" })).body,
      ),
    );
    const documented = (await readFile("docs/metrics.md", "utf8")).match(/(?<=^\| `)runnel_\w+(?=` \|)/gm);
    expect(
      scraped
        .join("")
        .match(/(?<=^# TYPE )runnel_\w+/gm)!
        .sort(),
    ).toEqual(documented!.sort());
    expect(scraped[1]).toContain('runnel_runs_settled_total{terminal_state="completed"} 1\n');
  });

  test("admit a subscriber to that Run's Commits", async () => {
    const { credentials } = await json(["subscribers", "create", "billing", "--tenant", "acme"]);
    const reading = new AbortController();
    const options = { signal: reading.signal, caFile: outside.RUNNEL_TLS_CA_FILE };
    const types: string[] = [];
    await subscribe(
      credentials,
      ({ records }) => {
        types.push(...records.map(({ type }) => type));
        if (types.includes("run_settled")) reading.abort();
      },
      options,
    );
    expect(types[0]).toBe("run_admitted");
  });

  test("are found healthy by `runnel doctor`, which prints no secret", async () => {
    const reports = await Promise.all(
      ["gateway", "projections", "executor"].map((name) => runnel(["doctor", name], { env: pods[name].env })),
    );
    const output = reports.map(({ stdout, stderr }) => stdout + stderr).join("");
    expect(
      reports.map(({ exit }) => exit),
      output,
    ).toEqual([0, 0, 0]);
    expect(output).toContain("RUNNEL_RECORDS_0 has 3 replica(s).");
    expect(output.match(/syncs each write/g)).toHaveLength(6);
    expect(output).toContain("reached over TLS");
    expect(output).toContain("1 executor(s) serve");
    expect(output).not.toMatch(/pw[0-9a-f]{64}/);
  });

  test("are reached only by callers that trust their authority", async () => {
    const { RUNNEL_TLS_CA_FILE: _, DATABASE_URL, ...rest } = pods.projections.env;
    // This spelling of loopback is not known as such, so it gets what any other host would.
    const url = DATABASE_URL.replace("localhost", "127.1").replace(/\?.*/, "");
    const { exit, stdout } = await runnel(["doctor", "projections"], { env: { ...rest, DATABASE_URL: url } });
    expect(exit).toBe(1);
    expect(stdout).toMatch(/problem +NATS .*certificate.*\n +Fix: Set RUNNEL_TLS_CA_FILE/);
    expect(stdout).toMatch(/problem +PostgreSQL .*certificate.*\n +Fix: Set RUNNEL_TLS_CA_FILE/);

    const select = (url: string) => {
      const database = openPostgres(url, createLogger("silent"), { caFile: outside.RUNNEL_TLS_CA_FILE });
      return database.query("select 1").finally(() => database.close());
    };
    await expect(select(url)).rejects.toThrow(/altnames/);
    await expect(select(`${url}?sslmode=disable`)).rejects.toThrow(/no encryption/);
  });

  test("present a renewed certificate without a restart, under the same passwords", async () => {
    const keys = await readFile(join(secrets, "keys.env"), "utf8");
    await runnel(["secrets", secrets]);
    expect(await readFile(join(secrets, "keys.env"), "utf8")).toBe(keys);
    const ca = await readFile(outside.RUNNEL_TLS_CA_FILE);
    async function presented() {
      const socket = connectTls({ host: "127.0.0.1", port: pods.gateway.ports.get(7420), ca });
      await once(socket, "secureConnect");
      const { serialNumber } = socket.getPeerCertificate();
      socket.destroy();
      return serialNumber;
    }
    const place = (file: string) =>
      copyFile(join(secrets, "gateway", file), join(pods.gateway.mounts.get("/etc/runnel/tls")!, file));
    const before = await presented();
    await place("tls.crt");
    expect(await presented()).toBe(before);
    await place("tls.key");
    expect(await presented()).toBe(new X509Certificate(await readFile(join(secrets, "gateway/tls.crt"))).serialNumber);
    expect(await presented()).not.toBe(before);
  });
});
