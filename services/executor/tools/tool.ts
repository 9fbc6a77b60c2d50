import { z } from "zod";
import { check, messageOf } from "../../../core/check.js";
import { InvalidArgument } from "../../../core/errors.js";
import { digestOf } from "../../../core/ids.js";
import type { Effect } from "../../../core/spec/approval.js";
import { conductFields, conductOf } from "../../../core/spec/conduct.js";
import { toolName } from "../../../core/spec/fields.js";
import type { Scope, ToolDefinition } from "../../../gen/runnel/v1/record.js";
import type { Fetch } from "../../../platform/egress/egress.js";

export interface ToolContext {
  /** The same on every Attempt, so it can be an idempotency key. */
  readonly id: string;
  readonly runId: string;
  readonly scope: Scope;
  /** Aborts when the Run stops or the executor shuts down, if the tool is interruptible. */
  readonly signal: AbortSignal;
  /** The standard `fetch`, kept to public addresses and those in `http.allow`. It follows `signal` unless given one. */
  readonly fetch: Fetch;
  /** The tenant's secret of this name, if it may go to `url`. It is taken out of the call's result or error. */
  readonly secret: (name: string, url: string | URL) => Promise<string>;
}

/** Of an error result. */
export const ERROR_LENGTH_MAX = 8000;

/** What a tool throws when it has begun something and cannot know how that ended. Its `onCrash` then applies. */
export class CallLost extends Error {
  override readonly name = "CallLost";
}

/** A served call never reached its server, so it is as if it had not started. */
export class CallUnsent extends Error {}

export interface ToolOptions<Input extends z.ZodType, Output = unknown> {
  name: string;
  /** What the model is told of it. */
  description: string;
  /** `write` unless set. A destructive call needs approval. */
  effect?: Effect;
  /** What happens to a call that had begun when its executor died. `retry` for a read, else `report`. */
  onCrash?: "retry" | "report" | "ask";
  /** False lets a call finish through an interrupt, a deadline or a shutdown. True only for a read, unless set. */
  interruptible?: boolean;
  /** An object schema. For an integer past 2^53 use `z.coerce.bigint()`. */
  input?: Input;
  /** A string reaches the model as it is, `parts(...)` as text, images and files, anything else as JSON, and what it throws as an error result. */
  run(input: z.output<Input>, call: ToolContext): Output;
}

/** What the tool path needs of any tool. */
export interface Offered {
  readonly name: string;
  readonly definition: ToolDefinition;
  readonly input: z.ZodType;
  readonly effect: Effect;
  /** The name of the Spec's entry that stands for it and others, by which a selector can gate them all. */
  readonly group?: string;
  /** Changes whenever the definition does, which voids an approval. */
  readonly digest: string;
}

export interface Tool<Input = unknown, Output = unknown> extends Offered {
  /** Never set: it carries the types for the workflow builder. */
  readonly types?: { input: Input; output: Output };
  readonly declaredEffect: Effect | undefined;
  readonly onCrash: "retry" | "report" | "ask";
  readonly interruptible: boolean;
  run(input: unknown, call: ToolContext): unknown;
}

const optionsSchema = z.strictObject({
  name: toolName,
  description: z.string("is required, as the model chooses tools by it").regex(/\S/, "must not be blank"),
  ...conductFields,
  input: z.custom<z.ZodType>((value) => value instanceof z.ZodType, "must be a zod 4 schema").optional(),
  run: z.custom((value) => typeof value === "function", "must be a function"),
});

function jsonSchemaOf(name: string, input: z.ZodType): string {
  let schema: z.core.JSONSchema.BaseSchema;
  try {
    schema = z.toJSONSchema(input, {
      io: "input",
      unrepresentable: "any",
      override({ zodSchema, jsonSchema }) {
        if (zodSchema._zod.def.type === "bigint") jsonSchema.type = "integer";
      },
    });
  } catch (cause) {
    throw new InvalidArgument(`The input of tool ${name} has no JSON Schema: ${messageOf(cause)}`, {}, { cause });
  }
  if (schema.type !== "object")
    throw new InvalidArgument(`The input of tool ${name} must be an object schema, as providers take no other.`);
  return JSON.stringify({ ...schema, $schema: undefined });
}

export function offered(name: string, description: string, input: z.ZodType, effect: Effect): Offered {
  const definition = { name, description: description.toWellFormed(), inputSchemaJson: jsonSchemaOf(name, input) };
  return { name, definition, input, effect, digest: digestOf(name, description, definition.inputSchemaJson, effect) };
}

/** Defines a tool that runs as code in this process. */
export function tool<Input extends z.ZodType = z.ZodObject<Record<string, never>>, Output = unknown>(
  options: ToolOptions<Input, Output>,
): Tool<z.input<Input>, Awaited<Output>> {
  const checked = check(optionsSchema, options, `Tool ${String((options as { name?: unknown } | undefined)?.name)}`);
  const { name, description, effect, input = z.object({}) } = checked;
  return {
    ...offered(name, description, input, effect ?? "write"),
    ...conductOf(checked),
    run: (value, call) => options.run(value as z.output<Input>, call),
  };
}
