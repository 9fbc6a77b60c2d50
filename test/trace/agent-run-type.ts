// Compiled by trace.test.ts, and never run.
import type { AgentRun } from "@langchain/core/tracers/base";
import type { InMemorySpanExporter } from "@opentelemetry/sdk-trace";
import type { Client } from "../../sdk/client.js";
import type { OpenTelemetryOptions } from "../../services/projections/export/open-telemetry.js";

export const trace = (client: Client): Promise<AgentRun> => client.trace("");
// @ts-expect-error The check above would pass with `any` on either side, and this would not fail.
export const report = async (client: Client): Promise<AgentRun> => (await client.trace("")).extra;
export const options = (exporter: InMemorySpanExporter): OpenTelemetryOptions => ({ exporter });
