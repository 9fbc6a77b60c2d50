import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, mkdir, readdir, readFile, rename, writeFile } from "node:fs/promises";
import { isIP } from "node:net";
import { join, resolve } from "node:path";
import { parseEnv } from "node:util";
import { stringify } from "yaml";
import { ConfigError, InvalidArgument } from "../core/errors.js";
import { folderError } from "../platform/servers/folder-lock.js";
import { Issuer, newIssuerSeed } from "../platform/subscribers/issuer.js";
import { newAuthority, newCertificate } from "../platform/tls/authority.js";
import { printWords } from "./print.js";

export interface SecretsFlags {
  namespace?: string;
  host?: string[];
}

/** Each server of deploy/, with the names that it is called by within its namespace. */
const SERVERS = {
  gateway: ["gateway"],
  log: ["log"],
  scheduler: ["scheduler"],
  executor: ["executor"],
  projections: ["projections"],
  postgres: ["postgres"],
  nats: ["nats", "nats-0.nats", "nats-1.nats", "nats-2.nats"],
};
const KEYS_FILE = "keys.env";
const LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?";

/** It starts with letters, as nats-server would read a leading digit as a number. */
const newPassword = (): string => `pw${randomBytes(32).toString("hex")}`;

/** A server may read it at any moment. One that a container's user must read is guarded by the folder's own mode. */
async function place(path: string, text: string, mode: number): Promise<void> {
  await writeFile(`${path}.new`, text, { mode });
  await chmod(`${path}.new`, mode);
  await rename(`${path}.new`, path);
}

/** What an earlier run left there. */
async function openFolder(dir: string): Promise<Record<string, string | undefined>> {
  await mkdir(dir, { recursive: true });
  const files = await readdir(dir);
  if (files.length > 0 && !files.includes(KEYS_FILE))
    throw new ConfigError(`${dir} holds other files. Name a new folder, or one that this command has made.`);
  await chmod(dir, 0o700);
  if (files.length === 0) return {};
  return parseEnv((await readFile(join(dir, KEYS_FILE), "utf8")).trim());
}

function checkNames(namespace: string, hosts: string[]): void {
  if (!new RegExp(`^${LABEL}$`).test(namespace))
    throw new InvalidArgument("--namespace must be lower-case letters, digits and hyphens.");
  const bad = hosts.find((host) => !isIP(host) && !new RegExp(`^(\\*\\.)?${LABEL}(\\.${LABEL})*$`, "i").test(host));
  if (bad !== undefined) throw new InvalidArgument(`--host must be a DNS name or an IP address, with no port: ${bad}`);
}

/** The names carry no hash, so that a renewal reaches running pods. */
function kustomization(namespace: string): string {
  const ofServers = Object.keys(SERVERS).map((server) => ({
    name: `tls-${server}`,
    type: "kubernetes.io/tls",
    files: [`${server}/tls.crt`, `${server}/tls.key`],
  }));
  return stringify({
    apiVersion: "kustomize.config.k8s.io/v1beta1",
    kind: "Kustomization",
    namespace,
    generatorOptions: { disableNameSuffixHash: true },
    secretGenerator: [{ name: "keys", envs: [KEYS_FILE] }, { name: "ca", files: ["ca.crt"] }, ...ofServers],
  });
}

async function writeCertificates(dir: string, namespace: string, gatewayHosts: string[]): Promise<void> {
  const authority = { certFile: join(dir, "ca.crt"), keyFile: join(dir, "ca.key") };
  if (!existsSync(authority.certFile)) {
    const { cert, key } = await newAuthority();
    await place(authority.keyFile, key, 0o600);
    await place(authority.certFile, cert, 0o644);
  }
  const suffixes = ["", `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`];
  for (const [server, names] of Object.entries(SERVERS)) {
    const inCluster = names.flatMap((name) => suffixes.map((suffix) => name + suffix));
    // Loopback is for port-forwarding, and for checks from within a container.
    const hosts = [...inCluster, "localhost", "127.0.0.1", ...(server === "gateway" ? gatewayHosts : [])];
    const { cert, key } = await newCertificate(authority, hosts, { calls: server === "nats" });
    await mkdir(join(dir, server), { recursive: true });
    await chmod(join(dir, server), 0o755);
    await place(join(dir, server, "tls.key"), key, 0o644);
    await place(join(dir, server, "tls.crt"), cert, 0o644);
  }
}

/** Run again, it keeps the passwords, the authority and the names, and renews the certificates. */
export async function writeSecrets(dir: string, flags: SecretsFlags): Promise<void> {
  checkNames(flags.namespace ?? "runnel", flags.host ?? []);
  try {
    const kept = await openFolder(dir);
    const namespace = flags.namespace ?? kept.NAMESPACE ?? "runnel";
    const hosts = flags.host ?? kept.GATEWAY_HOSTS?.split(",").filter(Boolean) ?? [];
    const seed = kept.NATS_ISSUER_SEED ?? newIssuerSeed();
    const values = {
      RUNNEL_KEY: newPassword(),
      RUNNEL_INTERNAL_KEY: newPassword(),
      NATS_TOKEN: newPassword(),
      POSTGRES_PASSWORD: newPassword(),
      ...kept,
      NATS_ISSUER_SEED: seed,
      NATS_ISSUER: new Issuer(seed).publicKey,
      NAMESPACE: namespace,
      GATEWAY_HOSTS: hosts.join(","),
      SECRETS_DIR: resolve(dir),
    };
    const lines = Object.entries(values).map(([name, value]) => `${name}=${value}\n`);
    await place(join(dir, KEYS_FILE), lines.sort().join(""), 0o600);
    await place(join(dir, ".gitignore"), "*\n", 0o644);
    await writeCertificates(dir, namespace, hosts);
    await place(join(dir, "kustomization.yaml"), kustomization(namespace), 0o644);
    printWords(
      kept.RUNNEL_KEY
        ? `Renewed the certificates in ${dir} for a year. The passwords and the authority are as they were.`
        : `Wrote passwords, an authority and certificates for a year to ${dir}. Keep that folder safe.`,
    );
  } catch (error) {
    throw folderError(dir, error);
  }
}
