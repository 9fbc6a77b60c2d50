import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { accountsConfig } from "../../platform/servers/nats-accounts.js";
import { ROOT, runnel, shell } from "../cli/shell.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { startApiServer } from "./api-server.js";
import { built, podsOf } from "./manifests.js";
import { lacks, pathOf } from "./programs.js";

let folder: Awaited<ReturnType<typeof scratchFolder>>;
let secrets: string;
beforeAll(async () => {
  folder = await scratchFolder();
  secrets = join(folder.path, "secrets");
  expect(await runnel(["secrets", secrets])).toMatchObject({ exit: 0, stderr: "" });
});
afterAll(() => folder.remove());

test("the shipped NATS config has the accounts that subscribers need", () => {
  const shipped = readFileSync(join(ROOT, "deploy/k8s/base/nats-accounts.conf"), "utf8");
  expect(shipped.trim()).toBe(accountsConfig("$NATS_TOKEN", "$NATS_ISSUER").trim());
});

describe.skipIf(lacks("kubectl", "kube-apiserver", "etcd"))("a real API server", () => {
  let server: Awaited<ReturnType<typeof startApiServer>>;
  let objects: any[];
  let variant: any[];
  const STRICTLY = ["--validate=strict", "--warnings-as-errors"];

  beforeAll(async () => {
    const at = (path: string) => relative(folder.path, join(ROOT, "deploy/k8s", path));
    const components = [at("components/external-postgres"), at("components/scale-on-load")];
    const kustomization = { namespace: "runnel", resources: [at("base")], components };
    await writeFile(join(folder.path, "kustomization.yaml"), JSON.stringify(kustomization));
    server = await startApiServer(folder.path);
    objects = [...(await built("deploy/k8s")), ...(await built("deploy/k8s/examples/cronjob"))];
    variant = await built(folder.path);
    const applied = await server.kubectl(["apply", ...STRICTLY], [...objects, ...(await built(secrets))]);
    expect(applied).toMatchObject({ exit: 0, stderr: "" });
  }, 180_000);
  afterAll(() => server?.stop());

  test("takes the other components too", async () => {
    const applied = await server.kubectl(["apply", "--dry-run=server", ...STRICTLY], variant);
    expect(applied).toMatchObject({ exit: 0, stderr: "" });
    expect(applied.stdout).toContain("external-postgres created");
    expect(applied.stdout).not.toContain("statefulset.apps/postgres");
  });

  test("admits each workload's Pod at the restricted level", async () => {
    const pods = [...podsOf(objects), ...podsOf(variant)];
    const created = await server.kubectl(["create", "--dry-run=server", ...STRICTLY], pods);
    expect(created).toMatchObject({ exit: 0, stderr: "" });
    const names = ["executor", "gateway", "log", "nats", "nightly", "postgres", "projections", "scheduler"];
    expect([...new Set(created.stdout.match(/(?<=^pod\/)\w+/gm))].sort()).toEqual(names);
  });

  test("refuses each of those Pods once it breaks that level", async () => {
    const breaches = [
      (spec) => delete spec.securityContext.seccompProfile,
      (spec) => delete spec.containers[0].securityContext.capabilities,
      (spec) => (spec.securityContext.runAsUser = 0),
    ];
    const pods = breaches.flatMap((breach) => podsOf(objects).map((pod) => (breach(pod.spec), pod)));
    const { stdout, stderr } = await server.kubectl(["create", "--dry-run=server"], pods);
    expect(stdout).toBe("");
    expect(stderr.match(/is forbidden: violates PodSecurity "restricted/g)).toHaveLength(pods.length);
  });

  test("was given no password but those of `runnel secrets`, and no image with a registry", () => {
    expect([...objects, ...variant].filter(({ kind }) => kind === "Secret")).toEqual([]);
    for (const { image, env, resources } of podsOf(objects).flatMap(({ spec }) => spec.containers)) {
      expect(image).toMatch(/^[a-z]+:[\w.-]+$/);
      expect(resources).toMatchObject({ requests: { cpu: expect.anything() }, limits: { memory: expect.anything() } });
      expect(env.filter(({ name, value }) => /(KEY|TOKEN|PASSWORD|SEED)$/.test(name) && value)).toEqual([]);
    }
  });
});

describe.skipIf(lacks("docker-compose"))("the Compose file", () => {
  const config = (...flags: string[]) =>
    shell([pathOf("docker-compose")!, "--file", "deploy/compose/compose.yaml", ...flags, "config", "--format", "json"]);

  test("is valid, mounts only what exists, and publishes only the gateway, on loopback", async () => {
    const { exit, stdout, stderr } = await config("--env-file", join(secrets, "keys.env"));
    expect({ exit, stderr }).toEqual({ exit: 0, stderr: "" });
    const services: any[] = Object.values(JSON.parse(stdout).services);
    expect(services).toHaveLength(7);
    expect(services.flatMap(({ ports = [] }) => ports)).toMatchObject([{ host_ip: "127.0.0.1", target: 7420 }]);
    const mounted = services.flatMap(({ volumes }) => volumes).filter(({ type }) => type === "bind");
    expect(await shell(["ls", ...mounted.map(({ source }) => source)])).toMatchObject({ exit: 0 });
    expect(stdout).not.toContain("ca.key");
  });

  test("has no password of its own", async () => {
    expect(await config()).toMatchObject({ exit: 1, stderr: expect.stringContaining("required variable") });
  });
});
