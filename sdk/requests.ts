import { randomUUID } from "node:crypto";
import { z } from "zod";
import { check, messageOf } from "../core/check.js";
import { contentOf, oversize } from "../core/content.js";
import { InvalidArgument } from "../core/errors.js";
import type { ValidationContext } from "../core/spec/validate.js";
import { WaitKind, type Content } from "../gen/runnel/v1/record.js";
import * as api from "../gen/runnel/v1/runnel.js";
import type { AskOptions, Input, RunFilter } from "./types.js";

/** `what` reads like "The input". */
export function contentFrom(what: string, value: Input): Content {
  let content: Content;
  try {
    content = contentOf(value);
  } catch (error) {
    throw new InvalidArgument(`${what} cannot be written as JSON: ${messageOf(error)}`);
  }
  const tooLarge = oversize(what, content.text, content.json);
  if (tooLarge) throw tooLarge;
  return content;
}

const common = { scope: z.unknown().optional(), signal: z.instanceof(AbortSignal).optional() };

/**
 * Protobuf would drop a misspelt option and bend a mistyped one: `approved: "false"` would be true. So each call's
 * options are checked here, before they are encoded.
 */
export function optionsOf<Shape extends z.ZodRawShape>(
  shape: Shape,
): (options: unknown) => z.output<z.ZodObject<Shape>> {
  const schema = z.strictObject({ ...common, ...shape });
  return (options) => check(schema, options, "options") as z.output<z.ZodObject<Shape>>;
}

const count = z
  .int()
  .min(0)
  .max(2 ** 32 - 1);
const text = z.string().default("");
/** Every write gets a key, so that the SDK can repeat it after a lost reply. */
const idempotencyKey = z.string().min(1).default(randomUUID);
const input = z.custom<Input>().optional();
const permissions = z
  .array(z.enum(["read", "run", "approve", "admin"]))
  .min(1)
  .default([]);
const admission = {
  idempotencyKey,
  deadlineSeconds: z.number().optional(),
  continues: z.string().min(1).default(""),
  priority: z.int32().default(0),
  traceparent: text,
  tracestate: text,
};

const waitKinds = Object.values(WaitKind).filter((kind) => kind !== "unspecified" && kind !== "unrecognized");
const time = z
  .union(
    [z.date(), z.iso.datetime({ offset: true }), z.iso.date()],
    "must be a date such as 2030-01-31, or a time with its zone, such as 2030-01-31T09:00:00Z",
  )
  .pipe(z.coerce.date())
  .transform((date) => date.toISOString());
const filter = {
  lifecycle: z.enum(["queued", "running", "waiting", "stopping", "settled"]).optional(),
  terminalState: z.enum(["completed", "failed", "interrupted", "timed_out", "abandoned"]).optional(),
  specName: text,
  versionHash: text,
  threadId: text,
  parentRunId: text,
  rootsOnly: z.boolean().default(false),
  principal: text,
  labels: z.record(z.string(), z.string()).default({}),
  since: time.optional(),
  until: time.optional(),
  wait: z.union([z.literal(true), z.enum(waitKinds), z.array(z.enum(waitKinds)).min(1)]).optional(),
} satisfies Record<keyof RunFilter, z.ZodType>;

export const OPTIONS = {
  none: optionsOf({}),
  publish: optionsOf({ alias: text, context: z.custom<ValidationContext>().optional() }),
  ask: optionsOf(admission satisfies Record<Exclude<keyof AskOptions, keyof typeof common>, z.ZodType>),
  dispatch: optionsOf({ ...admission, input }),
  stream: optionsOf({ after: count.default(0) }),
  watch: optionsOf({ after: z.union([z.string(), count]).default("") }),
  thread: optionsOf({ limit: count.optional() }),
  records: optionsOf({ after: count.default(0), limit: count.min(1).optional() }),
  list: optionsOf({ ...filter, pageSize: count.optional(), pageToken: z.string().nullish() }),
  usage: optionsOf({ ...filter, groupBy: text }),
  report: optionsOf({ childDepth: count.default(0) }),
  resume: optionsOf({
    waitId: text,
    approved: z.boolean().optional(),
    payload: input,
    event: text,
    by: text,
    idempotencyKey,
  }),
  send: optionsOf({ queue: z.enum(["steer", "followUp", "nextRun"]).default("steer"), idempotencyKey }),
  interrupt: optionsOf({ reason: text, by: text }),
  erase: optionsOf({ runId: z.string().optional(), thread: z.string().optional(), tenant: z.string().optional() }),
  createKey: optionsOf({ name: text, tenant: text, service: z.boolean().default(false), permissions }),
  createSubscriber: optionsOf({
    name: text,
    tenant: text,
    allTenants: z.boolean().default(false),
    onlyNew: z.boolean().default(false),
    inFlight: count.optional(),
    ackSeconds: z.number().optional(),
  }),
  createToken: optionsOf({ permissions, ttlSeconds: z.number().optional() }),
};

export function filterFrom({ wait, ...rest }: z.output<z.ZodObject<typeof filter>>): api.RunFilter {
  return api.RunFilter.create({
    ...rest,
    waitKinds: wait === true ? waitKinds.filter((kind) => kind !== "child") : [wait ?? []].flat(),
  });
}

export function contextFrom(context: ValidationContext | undefined): api.ValidationContext | undefined {
  return (
    context &&
    api.ValidationContext.create({
      tools: context.tools && {
        tools: context.tools.map((tool) =>
          typeof tool === "string" ? { name: tool } : { ...tool, inputSchemaJson: JSON.stringify(tool.inputSchema) },
        ),
      },
      models: context.models && { names: [...context.models] },
      mcpServers: context.mcpServers && { names: [...context.mcpServers] },
      pricedModels: context.pricedModels && { names: [...context.pricedModels] },
      approvalSelectors: [...(context.approvalSelectors ?? [])],
    })
  );
}

export function subjectFrom(
  asked: Partial<Record<"runId" | "thread" | "tenant", string>>,
): api.EraseRequest["subject"] {
  const subjects = (["runId", "thread", "tenant"] as const).flatMap(($case) => {
    const value = asked[$case];
    return value === undefined ? [] : { $case, value };
  });
  if (subjects.length !== 1) throw new InvalidArgument("`erase` takes exactly one of `runId`, `thread` and `tenant`.");
  return subjects[0];
}
