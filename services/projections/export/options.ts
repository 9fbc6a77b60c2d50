import { z } from "zod";
import type { TelemetrySpan } from "../../../core/trace/gen-ai.js";
import type { Fetch } from "../../../platform/egress/egress.js";

export interface LangSmithOptions {
  apiKey: string;
  project: string;
  /** LangSmith's API in the United States unless set. */
  url?: string;
  /** For a key that reaches several workspaces. */
  workspaceId?: string;
  /** Sends inputs, prompts, replies, arguments and results too. Off unless set. */
  content?: boolean;
}

/** Takes the spans that have ended, at least once each. `openTelemetry()` makes one. */
export interface Telemetry {
  /** Whether spans hold inputs, prompts, replies, arguments and results. Off unless set. */
  readonly content?: boolean;
  /** If it rejects or takes over 30 seconds, it is given the same spans again later. `fetch` goes by the `http` option. */
  export(spans: TelemetrySpan[], call: { signal: AbortSignal; fetch?: Fetch }): Promise<void> | void;
}

export interface ExportOptions {
  /** Sends every Run of the store to LangSmith as it proceeds. */
  langsmith?: LangSmithOptions;
  telemetry?: Telemetry;
}

/** `fetch` would refuse a bad one with an error that quotes it. */
export const headerValue = z
  .string("is required")
  .trim()
  .regex(/^[ -~]+$/, "must be visible ASCII characters");

export const httpUrl = z
  .url({ protocol: /^https?$/, error: "must be an http or https URL" })
  .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), "must not hold a user or password");

export const exportSchema = z.object({
  langsmith: z
    .strictObject({
      apiKey: headerValue,
      project: z.string("is required").min(1),
      url: httpUrl.default("https://api.smith.langchain.com"),
      workspaceId: headerValue.optional(),
      content: z.boolean().default(false),
    })
    .optional(),
  telemetry: z
    .custom<Telemetry>(
      (value) =>
        // OpenTelemetry's own exporters have an `export` too, which takes other spans.
        typeof (value as Partial<Telemetry> | null)?.export === "function" && !("shutdown" in (value as object)),
      "must be what `openTelemetry()` gives, or an object with an `export` function and no `shutdown`",
    )
    .optional(),
});

export type CheckedExports = z.output<typeof exportSchema>;
