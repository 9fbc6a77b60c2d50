import { MIB } from "../../../core/limits.js";
import { isSampled, telemetrySpanOf } from "../../../core/trace/gen-ai.js";
import type { Fetch } from "../../../platform/egress/egress.js";
import type { Destination } from "./destination.js";
import type { Telemetry } from "./options.js";

export function telemetryDestination(telemetry: Telemetry, fetch: Fetch): Destination {
  return {
    name: "telemetry",
    key: "telemetry",
    identity: telemetry,
    content: telemetry.content === true,
    batchSize: 512,
    // Collectors refuse a gRPC message over 4 MiB.
    spanBytesMax: 3 * MIB,
    wants: (span) => span.endUs !== undefined && isSampled(span),
    send: async (changes, signal) =>
      telemetry.export(
        changes.map(({ span }) => telemetrySpanOf(span)),
        { signal, fetch },
      ),
  };
}
