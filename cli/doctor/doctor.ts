import { existsSync } from "node:fs";
import { unescape } from "node:querystring";
import { redactor } from "../../platform/secrets/redact.js";
import { devFiles } from "../../wiring/dev-files.js";
import { settingsFrom, type ServiceName, type Settings } from "../../wiring/settings.js";
import { clientTlsIn } from "../../wiring/tls.js";
import { findGateway } from "../find-gateway.js";
import { printWords } from "../print.js";
import { checkConfig } from "./executor.js";
import { problem, warning, type Check, type Finding } from "./findings.js";
import { checkCertificates, checkNode, checkSettings } from "./local.js";
import { checkNats, checkPostgres } from "./servers.js";
import { checkService } from "./services.js";

export interface DoctorFlags {
  data: string;
  address?: string;
  config?: string;
}

/** A check, with what to do if it throws. */
type Planned = [topic: string, check: Check, fix: string];

/** Network policies let each service reach only what it calls. */
const CALLED = {
  gateway: ["log", "scheduler", "projections"],
  log: [],
  scheduler: ["log"],
  executor: ["log", "scheduler"],
  projections: [],
} as const;

const SEE_SETTINGS = "Correct it, as docs/settings.md describes.";

function* plan(settings: Settings, service: ServiceName | undefined, flags: DoctorFlags): Iterable<Planned> {
  const { NATS_URL, DATABASE_URL, RUNNEL_CONFIG, RUNNEL_INTERNAL_KEY: key } = settings;
  const tls = clientTlsIn(settings);
  yield ["Settings", () => checkSettings(settings, service), SEE_SETTINGS];
  yield ["TLS", () => checkCertificates(settings), "Correct the RUNNEL_TLS_ settings, as docs/tls.md describes."];
  if (service ? service === "executor" : RUNNEL_CONFIG)
    yield ["Config", () => checkConfig(RUNNEL_CONFIG), "Correct the file, as docs/operating.md describes."];
  if (NATS_URL && service !== "executor") yield ["NATS", () => checkNats(NATS_URL, settings), SEE_SETTINGS];
  if (DATABASE_URL && (service ?? "projections") === "projections")
    yield ["PostgreSQL", () => checkPostgres(DATABASE_URL, settings), "Correct DATABASE_URL."];
  for (const called of CALLED[service ?? "gateway"]) {
    const addresses = settings[`RUNNEL_${called.toUpperCase() as Uppercase<typeof called>}_ADDRESS`];
    if (key) yield [called, () => checkService(called, { addresses, key, tls }), SEE_SETTINGS];
  }
  const hasGateway = flags.address ?? (process.env.RUNNEL_ADDRESS?.trim() || existsSync(devFiles(flags.data).address));
  async function* gateway(): AsyncIterable<Finding> {
    const { address, key } = await findGateway(flags);
    yield* checkService("gateway", { addresses: address, key, tls });
  }
  if (hasGateway) yield ["gateway", gateway, "See docs/cli.md on finding the server."];
  else if (!service && !key && !NATS_URL) {
    const fix = "Run this with a service's environment, or give the --data of a `runnel dev`, or an --address.";
    yield ["gateway", () => [warning("No deployment was found to check.", fix)], ""];
  }
}

/** Messages hold no secret of their own accord, but a config's module can throw anything. */
function secretsIn(environment: NodeJS.ProcessEnv): string[] {
  return Object.entries(environment)
    .flatMap(([name, value = ""]) => {
      if (/(KEY|TOKEN|PASSWORD|SECRET|SEED|HEADERS)$/.test(name)) return value.trim();
      const logins = [...value.matchAll(/:\/\/(?:[^:@/]*:)?([^@/]+)@/g)].filter(
        ([all]) => /^nats/i.test(name) || /:.*:/.test(all),
      );
      return logins.map(([, secret = ""]) => unescape(secret));
    })
    .filter((secret) => secret.length >= 8);
}

async function findingsOf([, check, fix]: Planned): Promise<Finding[]> {
  const findings: Finding[] = [];
  try {
    for await (const finding of check()) findings.push(finding);
  } catch (error) {
    findings.push(problem(error, fix));
  }
  return findings;
}

/** Gives the exit code. */
export async function doctor(service: ServiceName | undefined, flags: DoctorFlags): Promise<number> {
  const planned: Planned[] = [["Node", checkNode, ""]];
  try {
    const settings = settingsFrom({ ...process.env, RUNNEL_CONFIG: flags.config ?? process.env.RUNNEL_CONFIG });
    planned.push(...plan(settings, service, flags));
  } catch (error) {
    planned.push(["Settings", () => [problem(error, `${SEE_SETTINGS} The other checks need it.`)], ""]);
  }
  const redact = redactor(secretsIn(process.env));
  const counts = { ok: 0, warning: 0, problem: 0 };
  // All at once, so that servers that are down are waited for together.
  for (const [topic, findings] of planned.map((one) => [one[0], findingsOf(one)] as const)) {
    for (const { level, text, fix } of await findings) {
      counts[level]++;
      printWords(`${level.padEnd(8)} ${topic.padEnd(12)} ${redact(text)}`);
      if (fix) printWords(`${"".padEnd(21)} Fix: ${fix}`);
    }
  }
  printWords(`\n${counts.problem} problem(s), ${counts.warning} warning(s).`);
  return counts.problem > 0 ? 1 : 0;
}
