import { z } from "zod";
import type { DEFAULT_LIMITS } from "../limits.js";
import type { ModelSettings } from "../model.js";
import { EFFECT_SELECTORS } from "./approval.js";

/** The names that every provider accepts. */
export const TOOL_NAME = /^[A-Za-z][A-Za-z0-9_-]{0,63}$/;

/** Tools that the runtime itself serves to a Spec that lists them. */
export const BUILTIN_TOOL_NAMES = ["ask_question", "wait_for_event", "sleep"] as const;

const DAY_SECONDS = 24 * 60 * 60;
/** For times that one process counts down: a Node timer holds under 25 days. */
const TIMER_SECONDS_MAX = 24 * DAY_SECONDS;
const WAIT_SECONDS_MAX = 3650 * DAY_SECONDS;

const text = z.string().refine((value) => value.isWellFormed(), "holds half of a surrogate pair");

const name = text
  .max(256, "must be at most 256 characters")
  .regex(/\S/, "must not be blank")
  // eslint-disable-next-line no-control-regex -- other languages' JSON Schema validators do not know \p{Cc}
  .regex(/^[^\x00-\x1f\x7f-\x9f]*$/, "must not hold control characters");

function number(min: number, max: number) {
  const error = `must be a number from ${min} to ${max}`;
  return z.number({ error }).min(min, { error }).max(max, { error });
}

function integer(min: number, max: number) {
  const error = `must be a whole number from ${min} to ${max}`;
  return z.int({ error, abort: true }).min(min, { error }).max(max, { error });
}

const settings = z
  .strictObject({
    temperature: number(0, 2),
    topP: number(0, 1),
    maxOutputTokens: integer(1, 100_000_000),
    stop: z.array(text.min(1, "must not be empty")),
    seed: integer(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
    reasoningEffort: name,
  } satisfies Record<keyof ModelSettings, z.ZodType>)
  .partial();

const limits = z
  .strictObject({
    maxTurns: integer(1, 1_000_000),
    maxRunningSeconds: number(0.001, TIMER_SECONDS_MAX),
    maxQueueSeconds: number(0.001, WAIT_SECONDS_MAX),
    maxWaitSeconds: number(0.001, WAIT_SECONDS_MAX),
    maxHistoryRecords: integer(0, 1_000_000),
    maxModelRetries: integer(0, 100),
    retryBackoffSeconds: number(0, DAY_SECONDS),
    modelIdleSeconds: number(0.001, TIMER_SECONDS_MAX),
    maxRateLimitRetries: integer(0, 1000),
    maxOutputRepairs: integer(0, 20),
    maxSteps: integer(1, 10_000_000),
    maxChildren: integer(0, 10_000_000),
    maxOpenChildren: integer(1, 1000),
    maxCrashes: integer(1, 1000),
    stopGraceSeconds: number(0, TIMER_SECONDS_MAX),
    finishGraceSeconds: number(0, TIMER_SECONDS_MAX),
  } satisfies Record<keyof typeof DEFAULT_LIMITS, z.ZodType>)
  .partial();

const tools = z
  .array(z.string().regex(TOOL_NAME, "must be a letter followed by up to 63 letters, digits, _ or -"))
  .superRefine(
    (names, context) => {
      const seen = new Set<unknown>();
      names.forEach((tool, index) => {
        if (typeof tool === "string" && seen.has(tool)) {
          context.addIssue({ code: "custom", path: [index], message: "is already in the list" });
        }
        seen.add(tool);
      });
    },
    { when: ({ value }) => Array.isArray(value) },
  )
  .meta({ uniqueItems: true });

const selector = z
  .string()
  .regex(
    new RegExp(`^(?:${EFFECT_SELECTORS.join("|")})$|${TOOL_NAME.source}`),
    `must be ${EFFECT_SELECTORS.join(", ")} or a tool's name`,
  );

export const specSchema = z
  .strictObject({
    kind: z.literal("agent", 'must be "agent"').optional(),
    name,
    description: text.optional().describe("What the agent is for."),
    instructions: text.optional().describe("The system prompt."),
    model: z
      .union([name, z.strictObject({ name, settings: settings.optional() })], {
        error: ({ input }) => (input === undefined ? "is required" : "must be a model's name, or { name, settings }"),
      })
      .describe("The model's name, alone or with settings."),
    tools: tools.optional().describe("The tools that the model may call, by name."),
    approvalSelectors: z.array(selector).optional().describe("Calls that need approval, besides destructive ones."),
    limits: limits.optional(),
  })
  .meta({ title: "Runnel Spec" });

/** A Spec as people write it. */
export type AgentSpec = z.input<typeof specSchema>;

/** A Spec in its one spelling: the long form of `model`, sorted selectors, and no field that is unset or empty. */
export interface Spec {
  name: string;
  description?: string;
  instructions?: string;
  model: { name: string; settings?: ModelSettings };
  tools?: string[];
  approvalSelectors?: string[];
  limits?: Partial<typeof DEFAULT_LIMITS>;
}

export function specJsonSchema(): Record<string, unknown> {
  return z.toJSONSchema(specSchema, { io: "input" });
}
