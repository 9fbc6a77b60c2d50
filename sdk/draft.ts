import { z } from "zod";
import { messageOf } from "../core/check.js";
import { InvalidArgument } from "../core/errors.js";
import type { AgentSpec } from "../core/spec/schema.js";
import type { JsonSchema, Spec } from "../core/spec/types.js";
import { parseSpec } from "../core/spec/version.js";
import type { ToolRegistry } from "../services/executor/tools/registry.js";
import type { Tool } from "../services/executor/tools/tool.js";

/** Never set: it carries what a tool, a builder or a built Spec takes and gives. */
export interface Types<Input, Output> {
  readonly types?: { input: Input; output: Output };
}

export type InputOf<Callee> = Callee extends { readonly types?: { input: infer Input } } ? Input : unknown;
export type OutputOf<Callee> = Callee extends { readonly types?: { output: infer Output } } ? Output : unknown;

export type TypeOf<Schema> = Schema extends z.ZodType ? z.input<Schema> : unknown;

export type Limits = NonNullable<AgentSpec["limits"]>;

/** A Spec in the making, with the code tools that it and its children were given. */
export class Draft {
  constructor(
    readonly fields: Readonly<Record<string, unknown>>,
    readonly registry: ToolRegistry | undefined,
    readonly tools: readonly Tool[] = [],
  ) {}

  /** `parts` are the tools, builders and built Specs that `fields` speak of. */
  with(fields: object, parts: readonly unknown[] = []): Draft {
    const tools = parts.flatMap((part) => (isTool(part) ? part : (drafts.get(part as object)?.tools ?? [])));
    if (tools.length > 0) this.registry?.register(...tools);
    return new Draft({ ...this.fields, ...fields }, this.registry, [...new Set([...this.tools, ...tools])]);
  }

  adding(key: string, entries: readonly unknown[], parts: readonly unknown[] = []): Draft {
    return this.with({ [key]: [...((this.fields[key] as unknown[] | undefined) ?? []), ...entries] }, parts);
  }
}

/** Of each builder and each Spec that one has built, so that a parent's registry gets its children's tools. */
const drafts = new WeakMap<object, Draft>();

export function draftOf(builder: object): Draft {
  const draft = drafts.get(builder);
  if (!draft) throw new InvalidArgument("Expected the builder that was passed in, with the Steps added to it.");
  return draft;
}

const isTool = (part: unknown): part is Tool =>
  typeof part === "object" &&
  part !== null &&
  !drafts.has(part) &&
  !("steps" in part) &&
  !("model" in part) &&
  !("kind" in part);

/** What stands in a Spec for a tool or a child. A child is checked with its parent, so that a problem has its full path. */
export const entryOf = (part: unknown): unknown =>
  isTool(part) ? part.name : part instanceof SpecBuilder ? draftOf(part).fields : part;

/** Dropping a refinement in silence would let through what its author meant to stop. */
function refuseCode({ zodSchema, path }: { zodSchema: z.core.$ZodTypes; path: (string | number)[] }): void {
  const { type, checks = [] } = zodSchema._zod.def;
  const computes = ["default", "prefault", "catch", "pipe"].includes(type);
  if (!computes && !checks.some(({ _zod }) => _zod.def.check === "custom" || _zod.def.check === "overwrite")) return;
  const where = path.filter((key) => key !== "properties").join(".") || "it";
  throw new Error(
    `${where} has a default, transform or refinement, and a Spec holds no code. Use .optional() and checks such as .max().`,
  );
}

export function jsonSchemaOf(schema: z.ZodType | JsonSchema, field: string): JsonSchema {
  if (!(schema instanceof z.core.$ZodType)) return schema;
  try {
    return { ...z.toJSONSchema(schema, { io: "input", override: refuseCode }), $schema: undefined };
  } catch (cause) {
    throw new InvalidArgument(`The ${field} has no JSON Schema: ${messageOf(cause)}`, {}, { cause });
  }
}

/** Each method gives a new builder, so that one can be the base of several Specs. */
export abstract class Builder {
  constructor(draft: Draft) {
    drafts.set(this, draft);
  }

  /** A builder of the same class. Its types exist only for the compiler, so the caller names them. */
  protected next<Next>(draft: Draft): Next {
    return new (this.constructor as new (draft: Draft) => Next)(draft);
  }
}

/** What every Spec has. */
export abstract class SpecBuilder<Built extends Spec, Input, Output> extends Builder {
  declare readonly types?: { input: Input; output: Output };

  description(description: string): this {
    return this.next(draftOf(this).with({ description }));
  }

  /** Adds calls that need approval, here and in every descendant: `@write`, `@all`, tools or subagents. */
  approvalSelectors(...selectors: (string | { name: string } | SpecBuilder<Spec, unknown, unknown>)[]): this {
    const names = selectors.map((it) =>
      it instanceof SpecBuilder ? draftOf(it).fields.name : typeof it === "string" ? it : it.name,
    );
    return this.next(draftOf(this).adding("approvalSelectors", names));
  }

  limits(limits: Limits): this {
    const draft = draftOf(this);
    return this.next(draft.with({ limits: { ...(draft.fields.limits as Limits | undefined), ...limits } }));
  }

  /** The Spec, as plain JSON. Throws `SpecValidationError` if it is malformed. */
  build(): Built & Types<Input, Output> {
    const draft = draftOf(this);
    const spec = parseSpec(draft.fields);
    drafts.set(spec, draft);
    return spec as Built;
  }
}
