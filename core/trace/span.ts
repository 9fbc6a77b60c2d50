import type { Content, FinishReason, Prompt, ToolCall, Usage } from "../../gen/runnel/v1/record.js";
import type { Entry } from "../transcript.js";
import type { Place } from "./place.js";

export type Facts = Record<string, string | number | boolean | undefined>;

/** A Run, a Step, a model call or a tool call. What users, models and tools wrote stands only under `content`. */
export interface Span extends Place {
  kind: "agent" | "workflow" | "step" | "model" | "tool";
  name: string;
  run: RunFacts;
  endUs?: number;
  /** A stable code, unless it went well. */
  error?: string;
  facts: Facts;
  model?: ModelFacts;
  events: SpanEvent[];
  content?: SpanContent;
}

export interface RunFacts {
  runId: string;
  threadId: string;
  versionHash: string;
  tenant: string;
  labels: Record<string, string>;
  traceparent: string;
  tracestate: string;
}

export interface ModelFacts {
  provider: string;
  usage: Usage | undefined;
  cost: string | undefined;
  finishReason: FinishReason | "tool_calls" | undefined;
  firstTokenMs: number | undefined;
}

export interface SpanContent {
  principal?: string;
  input?: Content;
  output?: Content;
  errorMessage?: string;
  /** Of a model call: only what its Turn adds to the conversation, since the whole would grow with the square. */
  prompt?: Prompt;
  messages?: Entry[];
  reply?: Reply;
}

export interface Reply {
  text: string;
  reasoning: string;
  toolCalls: ToolCall[];
}

export interface SpanEvent {
  name: string;
  timeUs: number;
  facts: Facts;
  content?: Facts;
}

/** An agent's decision to call a tool, with `tool` among its facts and `arguments` and `log` as its content. */
export const ACTION = "agent_action";

export function withoutContent({ content: _, events, ...span }: Span): Span {
  return { ...span, events: events.map(({ content: _, ...event }) => event) };
}

export function definedIn<Value>(record: Record<string, Value | undefined>): Record<string, Value> {
  const defined: Record<string, Value> = {};
  for (const [key, value] of Object.entries(record)) if (value !== undefined) defined[key] = value;
  return defined;
}

const MAKERS: [RegExp, string][] = [
  [/^(gpt-|chatgpt-|o\d)/, "openai"],
  [/^claude-/, "anthropic"],
  [/^gemini-/, "gcp.gemini"],
  [/^deepseek-/, "deepseek"],
  [/^grok-/, "x_ai"],
  [/^(mistral|ministral|codestral)-/, "mistral_ai"],
];

/** Where OpenTelemetry's name for a provider is not the price list's. */
const TRACE_NAMES = new Map([
  ["aws", "aws.bedrock"],
  ["azure", "azure.ai.openai"],
  ["google", "gcp.gemini"],
  ["mistral", "mistral_ai"],
  ["x-ai", "x_ai"],
]);

/** Who served a model call. Where the log does not say, this is the maker that the model's name implies, if any. */
export function providerOf(model: string, facts: ModelFacts | undefined): string | undefined {
  if (facts?.provider) return TRACE_NAMES.get(facts.provider) ?? facts.provider;
  const name = model.slice(model.lastIndexOf("/") + 1);
  return MAKERS.find(([pattern]) => pattern.test(name))?.[1];
}

/** Both formats count cached tokens as a part of the input. */
export const inputTokensOf = ({ input, cacheRead, cacheWrite }: Usage): number => input + cacheRead + cacheWrite;
