import { stringifyJson, type Json } from "../json.js";
import { isoTime } from "../views/time.js";
import { argumentsOf, chatMessage, functionOf, replyMessage, valueOrText } from "./chat.js";
import { millisOf } from "./place.js";
import { ACTION, definedIn, inputTokensOf, providerOf, type ModelFacts, type Span, type SpanEvent } from "./span.js";

type Fields = Record<string, unknown>;

export interface AgentAction {
  tool: string;
  toolInput: string | Fields;
  /** What the model said along with the call. */
  log: string;
}

export interface AgentRunEvent {
  name: string;
  /** ISO 8601. */
  time: string;
  kwargs?: Fields;
}

/** A Run, a Step, a model call or a tool call, as LangChain's type of the same name. docs/traces.md explains each field. */
export interface AgentRun {
  id: string;
  name: string;
  run_type: "chain" | "llm" | "tool";
  trace_id: string;
  parent_run_id?: string;
  dotted_order: string;
  execution_order: number;
  child_execution_order: number;
  /** Milliseconds since the epoch. */
  start_time: number;
  end_time?: number;
  inputs: Fields;
  outputs?: Fields;
  error?: string;
  actions: AgentAction[];
  events: AgentRunEvent[];
  extra: { metadata: Fields; tool_call_id?: string };
  serialized: object;
  tags: string[];
  child_runs: AgentRun[];
}

export type FlatRun = Omit<AgentRun, "execution_order" | "child_execution_order" | "actions" | "child_runs">;

const RUN_TYPES = { agent: "chain", workflow: "chain", step: "chain", model: "llm", tool: "tool" } as const;

const isObject = (value: Json): value is Record<string, Json> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function inputsOf({ kind, run, content = {} }: Span): Fields {
  const { input, prompt, messages } = content;
  if (messages) {
    const system = prompt?.system ? [{ role: "system", content: prompt.system }] : [];
    const tools = prompt?.tools.map((tool) => ({ type: "function", function: functionOf(tool) })) ?? [];
    return {
      messages: [...system, ...messages.map((entry) => chatMessage(run.runId, entry))],
      ...(tools.length > 0 && { tools }),
    };
  }
  if (!input) return {};
  const value = valueOrText(input);
  return kind === "tool" && isObject(value) ? value : { input: value };
}

function usageOf({ usage, cost }: ModelFacts): Fields | undefined {
  return (
    usage && {
      input_tokens: inputTokensOf(usage),
      output_tokens: usage.output,
      total_tokens: inputTokensOf(usage) + usage.output,
      input_token_details: { cache_read: usage.cacheRead, cache_creation: usage.cacheWrite },
      output_token_details: { reasoning: usage.reasoning },
      ...(cost !== undefined && { total_cost: Number(cost) }),
    }
  );
}

function outputsOf({ run, endUs, error, model, content = {} }: Span): Fields | undefined {
  const { output, reply } = content;
  if (reply) {
    const message = replyMessage(run.runId, reply);
    return { choices: [{ index: 0, message, finish_reason: model?.finishReason ?? null }] };
  }
  if (endUs === undefined || error !== undefined) return undefined;
  return output ? { output: valueOrText(output) } : {};
}

function actionOf({ facts, content }: SpanEvent): AgentAction {
  const value = argumentsOf(String(content?.arguments ?? ""));
  const toolInput = isObject(value) || typeof value === "string" ? value : stringifyJson(value);
  return { tool: String(facts.tool), toolInput, log: String(content?.log ?? "") };
}

function eventsOf(span: Span, outputs: Fields | undefined): AgentRunEvent[] {
  const { kind, startUs, endUs, error, model, content } = span;
  const at = (timeUs: number, name: string, kwargs?: Fields): AgentRunEvent => ({
    name,
    time: isoTime(millisOf(timeUs)),
    ...(kwargs && { kwargs }),
  });
  const events = [at(startUs, "start")];
  for (const event of span.events) {
    const kwargs =
      event.name === ACTION ? { action: actionOf(event) } : definedIn({ ...event.facts, ...event.content });
    events.push(at(event.timeUs, event.name, kwargs));
  }
  if (endUs === undefined) return events;
  // Tokens are not Records, but LangSmith needs only the time of the first.
  if (model?.firstTokenMs !== undefined)
    events.push(at(Math.min(startUs + model.firstTokenMs * 1000, endUs), "new_token", { token: "" }));
  if (kind === "agent" && outputs)
    events.push(at(endUs, "agent_end", { action: { returnValues: outputs, log: content?.output?.text ?? "" } }));
  events.push(at(endUs, error === undefined ? "end" : "error"));
  return events;
}

function metadataOf({ kind, name, run, facts, model, content }: Span): Fields {
  return definedIn<unknown>({
    run_id: run.runId,
    thread_id: run.threadId,
    version_hash: run.versionHash,
    tenant: run.tenant,
    principal: content?.principal,
    labels: { ...run.labels },
    ...facts,
    ...(kind === "model" && { ls_provider: providerOf(name, model), ls_model_name: name, ls_model_type: "chat" }),
    usage_metadata: model && usageOf(model),
  });
}

export function flatRunOf(span: Span): FlatRun {
  const { kind, name, parentId, endUs, error, facts, content } = span;
  const outputs = outputsOf(span);
  return {
    id: span.id,
    name,
    run_type: RUN_TYPES[kind],
    trace_id: span.rootId,
    ...(parentId && { parent_run_id: parentId }),
    dotted_order: span.dottedOrder,
    start_time: millisOf(span.startUs),
    ...(endUs !== undefined && { end_time: millisOf(endUs) }),
    inputs: inputsOf(span),
    ...(outputs && { outputs }),
    ...(error !== undefined && { error: content?.errorMessage ? `${error}: ${content.errorMessage}` : error }),
    events: eventsOf(span, outputs),
    extra: { metadata: metadataOf(span), ...(kind === "tool" && { tool_call_id: String(facts.call_id) }) },
    serialized: { lc: 1, type: "not_implemented", id: ["runnel", kind, name] },
    tags: [kind],
  };
}

/** `spans` are those of one Run and of all below it, in any order. */
export function treeOf(spans: readonly Span[]): AgentRun | undefined {
  const path: AgentRun[] = [];
  let order = 0;
  for (const span of spans.toSorted((a, b) => (a.dottedOrder < b.dottedOrder ? -1 : 1))) {
    const run: AgentRun = {
      ...flatRunOf(span),
      execution_order: ++order,
      child_execution_order: order,
      actions: span.events.filter(({ name }) => name === ACTION).map(actionOf),
      child_runs: [],
    };
    while (path.length > 1 && path.at(-1)?.id !== span.parentId) path.pop();
    path.at(-1)?.child_runs.push(run);
    for (const above of path) above.child_execution_order = order;
    path.push(run);
  }
  return path[0];
}
