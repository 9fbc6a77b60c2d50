import { z } from "zod";
import { CONTENT_BYTES_MAX, type DEFAULT_LIMITS } from "../limits.js";
import type { ModelSettings } from "../model.js";
import { EFFECT_SELECTORS } from "./approval.js";
import { bounded } from "./bounded.js";
import { TOOL_NAME } from "./names.js";

export const DAY_SECONDS = 24 * 60 * 60;
/** For times that one process counts down: a Node timer holds under 25 days. */
const TIMER_SECONDS_MAX = 24 * DAY_SECONDS;
export const WAIT_SECONDS_MAX = 3650 * DAY_SECONDS;

export const listOf = <Item extends z.ZodType>(item: Item) => z.array(bounded(item));

export const name = z
  .string()
  .max(256, "must be at most 256 characters")
  .regex(/\S/, "must not be blank")
  // eslint-disable-next-line no-control-regex -- other languages' JSON Schema validators do not know \p{Cc}
  .regex(/^[^\x00-\x1f\x7f-\x9f]*$/, "must not hold control characters");

export const TOOL_NAME_RULE = "must be a letter followed by up to 63 letters, digits, _ or -";
export const toolName = z.string().regex(TOOL_NAME, TOOL_NAME_RULE);

export function number(min: number, max: number) {
  const error = `must be a number from ${min} to ${max}`;
  return z.number({ error }).min(min, { error }).max(max, { error });
}

export function integer(min: number, max: number) {
  const error = `must be a whole number from ${min} to ${max}`;
  // `z.int()` would abort the parse, and with it the bound on issues.
  return z
    .number({ error })
    .min(min, { error })
    .max(max, { error })
    .refine(Number.isInteger, { error })
    .meta({ type: "integer" });
}

const settings = z
  .strictObject({
    temperature: number(0, 2),
    topP: number(0, 1),
    maxOutputTokens: integer(1, 100_000_000),
    stop: listOf(z.string().min(1, "must not be empty")),
    seed: integer(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
    reasoningEffort: name,
  } satisfies Record<keyof ModelSettings, z.ZodType>)
  .partial();

const modelOr = <Long extends z.ZodType>(long: Long) =>
  z.union([name, long], {
    error: ({ input }) => (input === undefined ? "is required" : "must be a model's name, or { name, settings }"),
  });
const namedModel = z.strictObject({ name, settings: settings.optional() });
const FALLBACKS_MAX = 8;

export const model = modelOr(
  namedModel.extend({
    fallbacks: listOf(modelOr(namedModel)).max(FALLBACKS_MAX, `must be at most ${FALLBACKS_MAX} models`).optional(),
  }),
).describe("The model's name, alone or with settings and the models to fall back on.");

export const prose = z.string().regex(/\S/, "must not be blank");

export const skills = listOf(z.strictObject({ name: toolName, description: prose, body: prose })).describe(
  "Instructions that the model loads when it needs them.",
);

export const contextTokens = integer(256, 1_000_000_000);

export const compaction = z
  .union(
    [z.boolean(), z.strictObject({ contextTokens, instructions: z.string() }).partial()],
    "must be true, false or { contextTokens, instructions }",
  )
  .describe("How older messages are summarised when the model's window fills.");

const COST_RULE = "must be US dollars above 0 and below a billion, such as 2.5, with at most 12 decimals";

const maxCost = z
  .union(
    [
      z.number().min(1e-12, COST_RULE).lt(1e9, COST_RULE),
      z
        .string()
        .regex(/^\d{1,9}(?:\.\d{1,12})?$/, COST_RULE)
        .regex(/[1-9]/, COST_RULE),
    ],
    COST_RULE,
  )
  .describe("US dollars that a Run and its descendants may spend on models.");

export const limits = z
  .strictObject({
    maxTurns: integer(1, 1_000_000),
    maxRunningSeconds: number(0.001, TIMER_SECONDS_MAX),
    maxQueueSeconds: number(0.001, WAIT_SECONDS_MAX),
    maxWaitSeconds: number(0.001, WAIT_SECONDS_MAX),
    maxHistoryRecords: integer(0, 1_000_000),
    maxShownBytes: integer(1024, CONTENT_BYTES_MAX),
    maxModelRetries: integer(0, 100),
    maxRateLimitRetries: integer(0, 1000),
    retryBackoffSeconds: number(0, DAY_SECONDS),
    modelIdleSeconds: number(0.001, TIMER_SECONDS_MAX),
    maxCrashes: integer(1, 1000),
    stopGraceSeconds: number(0, TIMER_SECONDS_MAX),
    finishGraceSeconds: number(0, TIMER_SECONDS_MAX),
    maxOutputRepairs: integer(0, 20),
    maxSteps: integer(1, 10_000_000),
    maxChildren: integer(0, 10_000_000),
    maxOpenChildren: integer(1, 1000),
    maxCost,
  } satisfies Record<keyof typeof DEFAULT_LIMITS | "maxCost", z.ZodType>)
  .partial()
  .meta({ id: "RunnelLimits" });

export const selector = z
  .string()
  .regex(
    new RegExp(`^(?:${EFFECT_SELECTORS.join("|")})$|${TOOL_NAME.source}`),
    `must be ${EFFECT_SELECTORS.join(", ")} or a tool's name`,
  );
