import { z } from "zod";
import { check } from "../../../core/check.js";
import { ConfigError } from "../../../core/errors.js";
import { Egress } from "../../../platform/egress/egress.js";
import { headerValue, httpUrl, type Telemetry } from "./options.js";

/** Any of OpenTelemetry's span exporters. Runnel never shuts it down. */
export interface SpanExporter {
  export(spans: never[], done: (result: { code: number; error?: Error }) => void): void;
}

export type OpenTelemetryOptions = {
  /** "runnel" unless set. */
  serviceName?: string;
  /** Sends inputs, prompts, replies, arguments and results too. Off unless set. */
  content?: boolean;
} & (
  | {
      /** Of OTLP over HTTP, with its path: such as `http://localhost:4318/v1/traces`. */
      url: string;
      headers?: Record<string, string>;
    }
  | { exporter: SpanExporter }
);

const optionsSchema = z
  .strictObject({
    serviceName: z.string().min(1).default("runnel"),
    content: z.boolean().default(false),
    url: httpUrl.optional(),
    headers: z.record(z.string().regex(/^[\w-]+$/), headerValue).optional(),
    exporter: z
      .custom<SpanExporter>(
        (value) => typeof (value as Partial<SpanExporter> | null)?.export === "function",
        "must be a SpanExporter",
      )
      .optional(),
  })
  .refine(({ url, headers, exporter }) => (exporter ? !url && !headers : url), "give either `url` or `exporter`");

/** Sends `gen_ai` spans to a collector, or hands them to an exporter of yours. */
export function openTelemetry(options: OpenTelemetryOptions): Telemetry {
  const {
    serviceName,
    content,
    url = "",
    headers = {},
    exporter,
  } = check(optionsSchema, options, "openTelemetry", ConfigError);
  return {
    content,
    async export(spans, { signal, fetch = new Egress().fetch("operator") }) {
      const { readableSpans, handOver, postSpans } = await import("./otlp.js");
      const readable = readableSpans(spans, serviceName);
      await (exporter ? handOver(exporter, readable) : postSpans(fetch, url, headers, readable, signal));
    },
  };
}
