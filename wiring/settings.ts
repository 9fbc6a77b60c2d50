import { z } from "zod";
import { check } from "../core/check.js";
import { ConfigError } from "../core/errors.js";
import { addressesSchema } from "../platform/rpc/addresses.js";
import { A2A_SETTINGS } from "./a2a.js";
import { LEASE_SECONDS } from "./backend.js";
import { EXPORT_SETTINGS } from "./exports.js";
import { KEEPING_SETTINGS } from "./keeping.js";
import { TLS_SETTINGS } from "./tls.js";

export const PORTS = { gateway: 7420, log: 7421, scheduler: 7422, executor: 7423, projections: 7424 } as const;
export type ServiceName = keyof typeof PORTS;

const key = z
  .string()
  .regex(/^[!-~]{16,512}$/, "must be 16 to 512 visible ASCII characters; `openssl rand -hex 32` makes one");
const address = (service: ServiceName) => addressesSchema.default(`127.0.0.1:${PORTS[service]}`);

const settingsSchema = z.object({
  NATS_URL: z.string().optional(),
  NATS_TOKEN: z.string().optional(),
  NATS_ISSUER_SEED: z.string().optional(),
  NATS_MONITOR_URL: z.string().optional(),
  DATABASE_URL: z.string().optional(),
  RUNNEL_ACCEPT_UNSYNCED: z.stringbool().default(false),
  RUNNEL_STREAMS: z.coerce.number().int().min(1).max(64).default(1),
  RUNNEL_REPLICAS: z.coerce.number().int().min(1).max(5).default(1),
  RUNNEL_KEY: key.optional(),
  RUNNEL_INTERNAL_KEY: key.optional(),
  RUNNEL_HOST: z.string().default("127.0.0.1"),
  RUNNEL_PORT: z.coerce.number().int().min(0).max(65535).optional(),
  RUNNEL_METRICS_PORT: z.coerce.number().int().min(0).max(65535).optional(),
  RUNNEL_MAX_QUEUED_RUNS: z.coerce.number().int().min(1).max(1_000_000_000).default(100_000),
  RUNNEL_LOG_ADDRESS: address("log"),
  RUNNEL_SCHEDULER_ADDRESS: address("scheduler"),
  RUNNEL_PROJECTIONS_ADDRESS: address("projections"),
  RUNNEL_CONFIG: z.string().optional(),
  RUNNEL_LEASE_SECONDS: z.coerce.number().min(0.1).max(3600).default(LEASE_SECONDS),
  RUNNEL_DRAIN_SECONDS: z.coerce.number().min(0).max(3600).default(5),
  RUNNEL_LOG_LEVEL: z.enum(["silent", "fatal", "error", "warn", "info", "debug", "trace"]).default("info"),
  ...KEEPING_SETTINGS,
  ...TLS_SETTINGS,
  ...A2A_SETTINGS,
  ...EXPORT_SETTINGS,
});

export type Settings = z.output<typeof settingsSchema>;
export const SETTING_NAMES = Object.keys(settingsSchema.shape);

/** A variable that is empty counts as unset. */
export function settingsFrom(environment: Record<string, string | undefined>): Settings {
  const set = Object.entries(environment).map(([name, value]) => [name, value?.trim() || undefined]);
  return check(settingsSchema, Object.fromEntries(set), "The environment", ConfigError);
}

export function required<Name extends keyof Settings>(
  settings: Settings,
  name: Name,
  service: ServiceName,
): NonNullable<Settings[Name]> {
  const value = settings[name];
  if (value === undefined) throw new ConfigError(`The ${service} service needs ${name} to be set.`);
  return value;
}
