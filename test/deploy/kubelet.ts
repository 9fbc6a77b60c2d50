import { spawn } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { chmodSync, chownSync, mkdirSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { natsBinary } from "../../platform/servers/nats-binary.js";
import { startTethered } from "../../platform/servers/tether.js";
import { CLI, freePort, Program } from "../harness/program.js";
import { programsFolder } from "../servers/postgres.js";
import { podsOf } from "./manifests.js";

const NOBODY = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

/** A Pod as a process of this machine. */
export interface LocalPod {
  name: string;
  container: any;
  args: string[];
  env: Record<string, string>;
  /** By the port in the manifest. */
  ports: Map<number, number>;
  /** By the mount path in the manifest. */
  mounts: Map<string, string>;
}

/**
 * Runs Pods as processes, with the manifests' own arguments, environment and files. Only host names, ports and mount
 * paths are changed. A name must be one that a Service gives, and that its server's certificate is for.
 */
export class Kubelet {
  readonly programs = new Map<string, Program>();
  readonly #ports = new Map<string, Map<number, number>>();
  readonly #stops: (() => Promise<unknown>)[] = [];
  #folders = 0;

  constructor(
    readonly objects: any[],
    private readonly root: string,
  ) {
    chmodSync(root, 0o755);
  }

  /** Of a Deployment, one replica: on one address, its name cannot stand for more. */
  get names(): string[] {
    return this.objects.flatMap(({ kind, metadata: { name }, spec }) => {
      if (kind === "StatefulSet") return Array.from({ length: spec.replicas }, (_, index) => `${name}-${index}`);
      return kind === "Deployment" ? name : [];
    });
  }

  async reservePorts(): Promise<void> {
    for (const name of this.names) {
      const ports = new Map<number, number>();
      for (const { containerPort } of this.#podOf(name).spec.containers[0].ports)
        ports.set(containerPort, await freePort());
      this.#ports.set(name, ports);
    }
  }

  pod(name: string): LocalPod {
    const { spec } = this.#podOf(name);
    const [container] = spec.containers;
    const ports = this.#ports.get(name) ?? new Map<number, number>();
    const mounts = new Map<string, string>(
      container.volumeMounts.map(({ mountPath }) => [mountPath, join(this.root, String(this.#folders++))]),
    );
    const local = (value: string) => this.#localised(value, ports, mounts);
    for (const { name: volume, mountPath } of container.volumeMounts) {
      const { secret, configMap } = spec.volumes.find(({ name }) => name === volume);
      const files = secret
        ? this.#data("Secret", secret.secretName)
        : configMap && this.#data("ConfigMap", configMap.name);
      mkdirSync(mounts.get(mountPath)!);
      for (const [file, content] of Object.entries<string>(files ?? {}))
        writeFileSync(join(mounts.get(mountPath)!, file), secret ? content : local(content), {
          mode: secret?.defaultMode,
        });
    }
    const env: Record<string, string> = {};
    for (const { configMapRef, secretRef } of container.envFrom ?? []) {
      const data = configMapRef
        ? this.#data("ConfigMap", configMapRef.name)
        : this.#data("Secret", secretRef.name, secretRef.optional);
      for (const [variable, value] of Object.entries(data)) env[variable] = local(value);
    }
    const fields = { "metadata.name": name, "metadata.labels['batch.kubernetes.io/job-name']": name };
    for (const { name: variable, value, valueFrom: { secretKeyRef, fieldRef } = {} as any } of container.env) {
      env[variable] = secretKeyRef
        ? this.#data("Secret", secretKeyRef.name)[secretKeyRef.key]
        : fieldRef
          ? fields[fieldRef.fieldPath]
          : local(value);
      if (env[variable] === undefined) throw new Error(`${name} has no value for ${variable}.`);
    }
    const args = container.args.map((arg) => local(arg).replace(/\$\((\w+)\)/g, (_, variable) => env[variable]));
    return { name, container, args, env, ports, mounts };
  }

  async start(pod: LocalPod): Promise<void> {
    const { name, container, args, env } = pod;
    if (container.image.startsWith("postgres:")) return this.#startPostgres(pod);
    if (container.image.startsWith("nats:")) {
      const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
      const isReady = (line: string) => line.endsWith("Server is ready");
      const server = await startTethered("env", [...variables, await natsBinary(), ...args], {
        isReady,
        orphanSignal: "KILL",
      });
      return void this.#stops.push(server.stop);
    }
    const program = new Program([CLI, ...args], env);
    this.programs.set(name, program);
    this.#stops.push(() => program.kill());
    await program.start();
  }

  /** As a probe of the manifest would, but for verifying the certificate. */
  async get({ container, ports }: LocalPod, { path, port, scheme }: any): Promise<{ status: number; body: string }> {
    if (scheme !== "HTTPS") throw new Error(`A probe over ${scheme}.`);
    const { containerPort } = container.ports.find(({ name }) => name === port);
    const ca = this.#data("Secret", "ca")["ca.crt"];
    const request = https.get({ host: "127.0.0.1", port: ports.get(containerPort), path, ca, agent: false });
    const [response] = await once(request, "response");
    return { status: response.statusCode, body: await text(response) };
  }

  async stop(): Promise<void> {
    await Promise.all(this.#stops.map((stop) => stop()));
  }

  #podOf(name: string): any {
    return podsOf(this.objects).find(({ metadata }) => metadata.name === name.replace(/-\d+$/, ""));
  }

  #data(kind: "Secret" | "ConfigMap", name: string, optional = false): Record<string, string> {
    const found = this.objects.find((object) => object.kind === kind && object.metadata.name === name);
    if (!found && !optional) throw new Error(`There is no ${kind} ${name}.`);
    const decoded = (value: string) => (kind === "Secret" ? Buffer.from(value, "base64").toString() : value);
    return Object.fromEntries(Object.entries<string>(found?.data ?? {}).map(([key, value]) => [key, decoded(value)]));
  }

  #localised(value: string, ports: Map<number, number>, mounts: Map<string, string>): string {
    const pattern = new RegExp(
      `${[...mounts.keys()].join("|")}|0\\.0\\.0\\.0|[a-z][a-z\\d.-]*:\\d{4}\\b|\\b\\d{4}\\b`,
      "g",
    );
    return value.replace(pattern, (word) => {
      if (word === "0.0.0.0") return "127.0.0.1";
      if (word.includes(":")) return this.#resolved(word);
      return mounts.get(word) ?? String(ports.get(Number(word)) ?? word);
    });
  }

  #resolved(address: string): string {
    const [host, port] = address.split(":");
    const [serviceName, podName] = host.split(".").reverse();
    const { spec } = this.objects.find(({ kind, metadata }) => kind === "Service" && metadata.name === serviceName);
    const target = this.names.find(
      (name) =>
        (podName ?? name) === name && matches(this.#podOf(name).metadata.labels, { matchLabels: spec.selector }),
    );
    if (!target || !spec.ports.some((served) => served.port === Number(port)))
      throw new Error(`No Service gives ${address}.`);
    const { secret } = this.#podOf(target).spec.volumes.find(({ name }) => name === "tls");
    const certificate = new X509Certificate(this.#data("Secret", secret.secretName)["tls.crt"]);
    if (!certificate.checkHost(host)) throw new Error(`The certificate of ${target} is not for ${host}.`);
    return `localhost:${this.#ports.get(target)!.get(Number(port))}`;
  }

  /** The first step is the image's own. */
  async #startPostgres({ args: [program, ...args], env, mounts }: LocalPod): Promise<void> {
    const key = join(mounts.get("/etc/runnel/tls")!, "tls.key");
    const password = join(mounts.get("/tmp")!, "password");
    writeFileSync(password, env.POSTGRES_PASSWORD);
    if (NOBODY) for (const path of mounts.values()) chownSync(path, NOBODY.uid, NOBODY.gid);
    // As with `fsGroup`, the files stay root's.
    if (NOBODY) for (const file of [key, key.replace(/key$/, "crt")]) chownSync(file, 0, NOBODY.gid);
    else chmodSync(key, 0o400);
    const bin = (name: string) => join(programsFolder(), name);
    const options = { cwd: this.root, ...NOBODY };
    const init = [
      "-D",
      env.PGDATA,
      "-U",
      env.POSTGRES_USER,
      "--pwfile",
      password,
      "--auth=scram-sha-256",
      "--no-sync",
      "--no-locale",
      "-E",
      "UTF8",
    ];
    await once(spawn(bin("initdb"), init, { ...options, stdio: "ignore" }), "exit");
    const single = spawn(bin(program), ["--single", "-F", "-D", env.PGDATA, "postgres"], options);
    single.stdin.end(`create database ${env.POSTGRES_USER}\n`);
    await once(single, "exit");
    const server = await startTethered(bin(program), ["-D", env.PGDATA, ...args], {
      cwd: this.root,
      user: NOBODY,
      orphanSignal: "QUIT",
      isReady: (line) => line.includes("ready to accept connections"),
    });
    this.#stops.push(server.stop);
  }
}

function matches(labels: Record<string, string>, { matchLabels }: any): boolean {
  return Object.entries(matchLabels).every(([name, value]) => labels[name] === value);
}
