import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:tls";
import { createLogger } from "../../platform/logger.js";
import { Issuer } from "../../platform/subscribers/issuer.js";
import { authoritiesOf } from "../../platform/tls/client.js";
import { presenting } from "../../platform/tls/server.js";
import { a2aOptionsIn, prepareA2a } from "../../wiring/a2a.js";
import { exportOptionsIn, prepareExports } from "../../wiring/exports.js";
import { blobStoresIn } from "../../wiring/keeping.js";
import { SETTING_NAMES, type ServiceName, type Settings } from "../../wiring/settings.js";
import { identityIn } from "../../wiring/tls.js";
import { ok, problem, warning, type Finding } from "./findings.js";

const NODE_MIN = "20.19";
const RENEW_DAYS = 30;
const DAY_MS = 86_400_000;
/** Read by the command line and the cache, not by a service. */
const OTHER_NAMES = ["RUNNEL_ADDRESS", "RUNNEL_CACHE_DIR"];

const NEEDS: Record<ServiceName, (keyof Settings)[]> = {
  gateway: ["NATS_URL", "RUNNEL_KEY"],
  log: ["NATS_URL"],
  scheduler: ["NATS_URL"],
  executor: [],
  projections: ["NATS_URL", "DATABASE_URL"],
};

export function* checkNode(version = process.versions.node): Iterable<Finding> {
  if (version.localeCompare(NODE_MIN, "en", { numeric: true }) >= 0) yield ok(version);
  else yield problem(`This is Node ${version}.`, `Install Node ${NODE_MIN} or later.`);
}

export function* checkSettings(settings: Settings, service: ServiceName | undefined): Iterable<Finding> {
  const known = [...SETTING_NAMES, ...OTHER_NAMES];
  for (const name of Object.keys(process.env).filter((name) => name.startsWith("RUNNEL_") && !known.includes(name)))
    yield warning(`${name} is not a setting of Runnel's.`, "Check its spelling against docs/settings.md.");
  const needed = service ? ["RUNNEL_INTERNAL_KEY" as const, ...NEEDS[service]] : [];
  for (const name of needed.filter((name) => settings[name] === undefined))
    yield problem(`The ${service} service needs ${name}.`, "Set it, as docs/settings.md describes.");
  if (settings.RUNNEL_KEY && settings.RUNNEL_KEY === settings.RUNNEL_INTERNAL_KEY && service !== "executor") {
    yield warning(
      "RUNNEL_KEY and RUNNEL_INTERNAL_KEY are the same, so whoever has the first can call the internal services.",
      "Give each its own: `openssl rand -hex 32`.",
    );
  }
  if (settings.RUNNEL_ACCEPT_CLEARTEXT)
    yield warning("RUNNEL_ACCEPT_CLEARTEXT is set.", "Unless something else encrypts every link, see docs/tls.md.");
  prepareExports(exportOptionsIn(settings));
  if (!service || service === "log" || service === "projections") blobStoresIn(settings);
  if ((service ?? "gateway") === "gateway") {
    prepareA2a(a2aOptionsIn(settings));
    if (settings.NATS_ISSUER_SEED) new Issuer(settings.NATS_ISSUER_SEED);
  }
  yield ok("Each one that is set is well formed.");
}

function validity(path: string, pem: string): Finding {
  // Of several authorities, one that is being retired may have run out.
  const all = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  const toMs = Math.max(...all.map((one) => Date.parse(new X509Certificate(one).validTo)));
  const day = new Date(toMs).toISOString().slice(0, 10);
  const renew = "Replace it. `runnel secrets` renews the certificates that it has made.";
  if (toMs < Date.now()) return problem(`${path} expired on ${day}.`, renew);
  if (toMs < Date.now() + RENEW_DAYS * DAY_MS) return warning(`${path} expires on ${day}.`, renew);
  return ok(`${path} is valid until ${day}.`);
}

export function* checkCertificates(settings: Settings): Iterable<Finding> {
  const { RUNNEL_TLS_CA_FILE: caFile } = settings;
  if (caFile) yield validity(caFile, authoritiesOf({ caFile }) ?? "");
  const identity = identityIn(settings);
  if (!identity) return;
  presenting(createServer(), identity, createLogger("silent"));
  yield validity(identity.certFile, new X509Certificate(readFileSync(identity.certFile)).toString());
}
