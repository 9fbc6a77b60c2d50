import { z } from "zod";
import { digestOf } from "../../../core/ids.js";
import { compileSchema, type Validator } from "../../../core/json-schema.js";
import { stringifyJson, type Json } from "../../../core/json.js";
import { conductOf, type Conduct } from "../../../core/spec/conduct.js";
import { isFields } from "../../../core/spec/loose.js";
import type { JsonSchema } from "../../../core/spec/types.js";
import type { Tool, ToolContext } from "./tool.js";

export interface JsonToolOptions extends Conduct {
  name: string;
  description: string;
  inputSchemaJson: string;
  /** Whatever else voids an approval when it changes, such as where the call goes. */
  identity: string;
  group?: string;
  /** If so, a schema that cannot be compiled here does not keep the tool from being called. */
  checkedByServer?: boolean;
  /** An integer that a `number` would round is a `bigint`. */
  run(input: Record<string, Json>, call: ToolContext): unknown;
}

function validatorOf({ inputSchemaJson, checkedByServer }: JsonToolOptions): Validator {
  try {
    return compileSchema(JSON.parse(inputSchemaJson) as JsonSchema);
  } catch (error) {
    if (!checkedByServer) throw error;
    return () => undefined;
  }
}

/** A tool that is described by a JSON Schema. The schema is compiled at the first call, as most tools get none. */
export function jsonTool(options: JsonToolOptions): Tool {
  const { name, description, inputSchemaJson, identity, group, effect = "write" } = options;
  let validator: Validator | undefined;
  const input = z.unknown().superRefine((value, context) => {
    validator ??= validatorOf(options);
    const message = isFields(value) ? validator(stringifyJson(value)) : "they must be an object";
    if (message) context.addIssue({ code: "custom", message });
  });
  return {
    name,
    group,
    definition: { name, description: description.toWellFormed(), inputSchemaJson },
    input,
    effect,
    digest: digestOf(name, description, inputSchemaJson, effect, identity),
    ...conductOf(options),
    run: (value, call) => options.run(value as Record<string, Json>, call),
  };
}
