import { unescape } from "node:querystring";
import { z } from "zod";
import { check } from "../core/check.js";
import { ConfigError } from "../core/errors.js";
import { Blobs, type BlobStores } from "../platform/blobs/blobs.js";
import { Egress } from "../platform/egress/egress.js";
import type { HttpOptions } from "../platform/egress/options.js";
import type { Logger } from "../platform/logger.js";
import type { SharedStorage } from "../platform/storage/shared-storage.js";
import type { RunAddress, Storage } from "../platform/storage/storage.js";
import { openTelemetry } from "../services/projections/export/open-telemetry.js";
import { exportSchema, headerValue, httpUrl, type ExportOptions } from "../services/projections/export/options.js";

/** `name=value,name=value`, with values percent-encoded, as in OpenTelemetry's own variables. */
const headers = z
  .string()
  .regex(/^\s*[\w-]+\s*=[^,]+(,\s*[\w-]+\s*=[^,]+)*$/, "must be like name=value,name=value")
  .transform((text) =>
    Object.fromEntries(
      [...text.matchAll(/([\w-]+)\s*=([^,]+)/g)].map(([, name = "", value = ""]) => [name, unescape(value)]),
    ),
  );

/** Runnel's own names, so that variables which are set for another program send nothing anywhere. */
export const EXPORT_SETTINGS = {
  RUNNEL_LANGSMITH_API_KEY: headerValue.optional(),
  RUNNEL_LANGSMITH_PROJECT: z.string().optional(),
  RUNNEL_LANGSMITH_URL: httpUrl.optional(),
  RUNNEL_LANGSMITH_WORKSPACE_ID: headerValue.optional(),
  RUNNEL_LANGSMITH_CONTENT: z.stringbool().optional(),
  RUNNEL_OTLP_URL: httpUrl.optional(),
  RUNNEL_OTLP_HEADERS: headers.optional(),
  RUNNEL_OTLP_SERVICE_NAME: z.string().optional(),
  RUNNEL_OTLP_CONTENT: z.stringbool().optional(),
};

type ExportSettings = z.output<z.ZodObject<typeof EXPORT_SETTINGS>>;

export function exportOptionsIn(settings: ExportSettings): ExportOptions {
  const firstSet = (prefix: string) =>
    Object.entries(settings).find(
      ([name, value]) => name.startsWith(prefix) && value !== undefined && value !== false,
    )?.[0];
  function needed(
    name: "RUNNEL_LANGSMITH_API_KEY" | "RUNNEL_LANGSMITH_PROJECT" | "RUNNEL_OTLP_URL",
    by: string,
  ): string {
    const value = settings[name];
    if (value === undefined) throw new ConfigError(`${by} is set, so ${name} must be too.`);
    return value;
  }
  const [langsmith, otlp] = [firstSet("RUNNEL_LANGSMITH_"), firstSet("RUNNEL_OTLP_")];
  const options: ExportOptions = {};
  if (langsmith) {
    options.langsmith = {
      apiKey: needed("RUNNEL_LANGSMITH_API_KEY", langsmith),
      project: needed("RUNNEL_LANGSMITH_PROJECT", langsmith),
      url: settings.RUNNEL_LANGSMITH_URL,
      workspaceId: settings.RUNNEL_LANGSMITH_WORKSPACE_ID,
      content: settings.RUNNEL_LANGSMITH_CONTENT,
    };
  }
  if (otlp) {
    options.telemetry = openTelemetry({
      url: needed("RUNNEL_OTLP_URL", otlp),
      headers: settings.RUNNEL_OTLP_HEADERS,
      serviceName: settings.RUNNEL_OTLP_SERVICE_NAME,
      content: settings.RUNNEL_OTLP_CONTENT,
    });
  }
  return options;
}

/** Checks the options now, and gives what starts the exporters. A session that joins a deployment has no `storage`. */
export function prepareExports(
  options: ExportOptions,
  http?: HttpOptions,
): (storage: Storage | undefined, logger: Logger, stores: BlobStores) => Promise<{ close(): Promise<void> }> {
  const checked = check(exportSchema, options, "options", ConfigError);
  return async (storage, logger, stores) => {
    if (!checked.langsmith && !checked.telemetry) return { close: () => Promise.resolve() };
    if (!storage) {
      throw new ConfigError(
        "options: `langsmith` and `telemetry` follow the store's log, which a clusterStore session cannot. " +
          "Set RUNNEL_LANGSMITH_* or RUNNEL_OTLP_* on the deployment's projections service.",
      );
    }
    const { openExports } = await import("../services/projections/export/exports.js");
    return openExports(checked, exporterOptions(storage, logger, stores), new Egress(http));
  };
}

/** As `prepareExports`, for one of several processes that are given the same options. */
export function prepareElectedExports(
  options: ExportOptions,
): (storage: SharedStorage, logger: Logger, stores: BlobStores) => Promise<{ close(): Promise<void> }> {
  const checked = check(exportSchema, options, "options", ConfigError);
  return async (storage, logger, stores) => {
    if (!checked.langsmith && !checked.telemetry) return { close: () => Promise.resolve() };
    const { electExports } = await import("../services/projections/export/elected-exports.js");
    return electExports(checked, exporterOptions(storage, logger, stores));
  };
}

function exporterOptions<Given extends Storage>(storage: Given, logger: Logger, stores: BlobStores) {
  const blobs = new Blobs(storage, stores);
  return { storage, logger, readBlob: (run: RunAddress, hash: string) => blobs.get(run, hash) };
}
