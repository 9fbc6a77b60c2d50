import { LRUCache } from "lru-cache";
import { messageOf } from "../../../core/check.js";
import { parseJson, stringifyJson } from "../../../core/json.js";
import { MIB } from "../../../core/limits.js";
import { declaredBy } from "../../../core/spec/conduct.js";
import type { ServedTool } from "../../../gen/runnel/internal/v1/relay.js";
import { jsonTool } from "../tools/json-tool.js";
import { CallLost, CallUnsent, type Tool } from "../tools/tool.js";
import type { Outcome, Places } from "./places.js";

export interface Served extends Tool {
  /** The scheduler's name for its definition. */
  readonly definitionDigest: string;
  readonly operators: boolean;
}

/** Compiling a schema costs more than a whole Run. */
const described = new LRUCache<string, Tool>({
  max: 10_000,
  maxSize: 16 * MIB,
  sizeCalculation: ({ definition }) => definition.description.length + definition.inputSchemaJson.length,
});

function valueOf({ $case, value }: Outcome): unknown {
  if ($case === "text") return value;
  if ($case === "unsent") throw new CallUnsent(value);
  if ($case === "lost") throw new CallLost(value);
  if ($case === "error") throw new Error(value);
  try {
    return parseJson(value);
  } catch (cause) {
    throw new Error(`it ran, but its result is not valid JSON: ${messageOf(cause)}`, { cause });
  }
}

/** The served tools that came with a grant. Their definitions hold for the whole Attempt. */
export function servedToolsFor(granted: ServedTool[], places: Places): Map<string, Served> {
  const tools = new Map<string, Served>();
  for (const { tool: offered, digest, operators } of granted) {
    if (!offered) continue;
    const { name, description, inputSchemaJson } = offered;
    const run: Tool["run"] = (input, { id, scope, signal }) =>
      places.send({ tool: name, callId: id, scope, argumentsJson: stringifyJson(input) }, signal).then(valueOf);
    const known = described.get(digest);
    // A digest is the same however the schema is spelt, and this spelling may be another tenant's.
    const tool =
      known?.definition.inputSchemaJson === inputSchemaJson
        ? known
        : jsonTool({
            name,
            description,
            inputSchemaJson,
            ...declaredBy(offered),
            identity: digest,
            run: () => undefined,
          });
    described.set(digest, tool);
    tools.set(name, { definitionDigest: digest, operators, ...tool, run });
  }
  return tools;
}
