import { stringifyJson } from "../../../core/json.js";
import { A2A_INPUT_SCHEMA, type A2aTool } from "../../../core/spec/a2a-tool.js";
import { canonical } from "../../../core/spec/canonical.js";
import { jsonTool } from "../tools/json-tool.js";
import type { Tool } from "../tools/tool.js";

export function toolOfA2a(entry: A2aTool): Tool {
  // Unlike other writes it can be stopped in good order, since the remote agent is told.
  const { name, description, effect = "write", onCrash, interruptible = true } = entry;
  return jsonTool({
    name,
    description,
    inputSchemaJson: stringifyJson(A2A_INPUT_SCHEMA),
    effect,
    onCrash,
    interruptible,
    identity: canonical(entry),
    run: async (input, call) => new (await import("./remote-task.js")).RemoteTask(entry, input, call).run(),
  });
}
