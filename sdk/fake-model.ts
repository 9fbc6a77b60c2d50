import { setTimeout as sleep } from "node:timers/promises";
import { stringifyJson } from "../core/json.js";
import { ModelError } from "../core/model.js";
import type {
  ModelCall,
  ModelClient,
  ModelDelta,
  ModelErrorKind,
  ModelMessage,
  ModelReply,
  ModelRequest,
  ModelToolCall,
  TokenUsage,
} from "../core/model.js";

export interface FakeToolCall {
  /** Unique within the history unless set. */
  id?: string;
  name: string;
  /** A string is sent as it is, so it can be malformed JSON. */
  arguments?: object | string;
}

/** One reply. Its deltas come first, then `stall`, then `error` or `cut`. */
export interface FakeTurn {
  /** A list is streamed as one delta for each item. */
  text?: string | readonly string[];
  reasoning?: string;
  providerState?: string;
  toolCalls?: readonly FakeToolCall[];
  /** Counts left out are 0. Without `usage` they are estimated from lengths; `null` reports none. */
  usage?: Partial<TokenUsage> | null;
  finishReason?: ModelReply["finishReason"];
  /** The pause between one delta and the next. */
  delayMs?: number;
  /** Hangs until the call is aborted, or until the promise resolves. */
  stall?: boolean | PromiseLike<unknown>;
  /** Fails as a stream does that ends early. */
  cut?: boolean;
  error?: ModelError | { kind: ModelErrorKind; message?: string; retryAfterMs?: number };
}

export type FakeScript = (request: ModelRequest, call: ModelCall) => FakeTurn | Promise<FakeTurn>;

const NO_TOKENS: TokenUsage = { input: 0, cacheRead: 0, cacheWrite: 0, output: 0, reasoning: 0 };
const CHARS_PER_TOKEN = 4;

/** A scripted model for tests. Listed turns are used up one per call; a function answers once none is left. */
export class FakeModel implements ModelClient {
  /** Every request, as it was when it was made. */
  readonly requests: ModelRequest[] = [];
  readonly #turns: FakeTurn[];
  readonly #script: FakeScript | undefined;
  #used = 0;

  constructor(script: readonly FakeTurn[] | FakeScript = []) {
    this.#turns = typeof script === "function" ? [] : [...script];
    this.#script = typeof script === "function" ? script : undefined;
  }

  turn(turn: FakeTurn): this {
    this.#turns.push(turn);
    return this;
  }

  async call(request: ModelRequest, call: ModelCall): Promise<ModelReply> {
    call.signal.throwIfAborted();
    // The caller may go on appending to its own list.
    const asked = { ...request, messages: request.messages.slice() };
    this.requests.push(asked);
    checkPairs(asked.messages);
    const next = this.#next(asked, call);
    const turn = next instanceof Promise ? await unlessAborted(next, call.signal) : next;

    for (const [index, delta] of deltasOf(turn).entries()) {
      if (index > 0 && turn.delayMs) await pause(turn.delayMs, call.signal);
      call.signal.throwIfAborted();
      call.onDelta(delta);
    }
    if (turn.stall) await unlessAborted(turn.stall === true ? new Promise(() => {}) : turn.stall, call.signal);
    call.signal.throwIfAborted();
    if (turn.error || turn.cut) throw failureOf(turn);
    return replyOf(turn, asked);
  }

  #next(request: ModelRequest, call: ModelCall): FakeTurn | Promise<FakeTurn> {
    const listed = this.#turns[this.#used];
    if (listed) {
      this.#used++;
      return listed;
    }
    if (this.#script) return this.#script(request, call);
    throw new ModelError(
      "bad_request",
      `FakeModel has no turn left: it was given ${this.#used}. Add one with .turn().`,
    );
  }
}

/** As providers do: the results of a message's calls must come straight after it, one for each. */
function checkPairs(messages: readonly ModelMessage[]): void {
  const refuse = (cause: string) => new ModelError("bad_request", `FakeModel refuses this history: ${cause}.`);
  const open: string[] = [];
  for (const message of messages) {
    if (message.role === "tool") {
      const index = open.indexOf(message.toolCallId);
      if (index < 0) throw refuse(`the result for "${message.toolCallId}" answers no open call`);
      open.splice(index, 1);
    } else if (open.length > 0) {
      break;
    } else if (message.role === "assistant") {
      for (const { id } of message.toolCalls) {
        if (id === "" || open.includes(id)) throw refuse(`the call id "${id}" is empty or repeats`);
        open.push(id);
      }
    }
  }
  if (open.length > 0) throw refuse(`the call "${open[0]}" has no result`);
}

function deltasOf({ reasoning, text = [], toolCalls = [] }: FakeTurn): ModelDelta[] {
  const pieces = typeof text === "string" ? [text] : text;
  return [
    ...(reasoning ? [{ reasoning }] : []),
    ...pieces.map((piece) => ({ text: piece })),
    ...toolCalls.map(() => ({})),
  ];
}

function failureOf({ error, usage }: FakeTurn): ModelError {
  if (error instanceof ModelError) return error;
  const options = { retryAfterMs: error?.retryAfterMs, usage: usage ? { ...NO_TOKENS, ...usage } : undefined };
  if (!error) return new ModelError("bad_stream", "FakeModel cut the stream.", options);
  return new ModelError(error.kind, error.message ?? `FakeModel failed with ${error.kind}.`, options);
}

function replyOf(turn: FakeTurn, request: ModelRequest): ModelReply {
  const { reasoning, providerState, finishReason = "stop" } = turn;
  const text = typeof turn.text === "string" ? turn.text : (turn.text ?? []).join("");
  const toolCalls = (turn.toolCalls ?? []).map(({ id, name, arguments: input = {} }, index) => ({
    // From the position and not from a counter, so that a repeated request gets the same reply.
    id: id ?? `call_${request.messages.length}_${index}`,
    name,
    arguments: typeof input === "string" ? input : stringifyJson(input),
  }));
  const reply: ModelReply = { text, toolCalls, reasoning, providerState, finishReason };
  if (turn.usage) reply.usage = { ...NO_TOKENS, ...turn.usage };
  else if (turn.usage === undefined) reply.usage = estimate(request, text, toolCalls, reasoning ?? "");
  return reply;
}

function estimate(request: ModelRequest, text: string, toolCalls: ModelToolCall[], reasoning: string): TokenUsage {
  const tokens = (chars: number) => Math.ceil(chars / CHARS_PER_TOKEN);
  const prompt = request.messages.reduce((sum, { content }) => sum + content.length, request.system.length);
  const written = toolCalls.reduce((sum, call) => sum + call.name.length + call.arguments.length, text.length);
  const thought = tokens(reasoning.length);
  return { ...NO_TOKENS, input: tokens(prompt), output: tokens(written) + thought, reasoning: thought };
}

function pause(delayMs: number, signal: AbortSignal): Promise<void> {
  return sleep(delayMs, undefined, { signal }).catch(() => signal.throwIfAborted());
}

function unlessAborted<Value>(work: PromiseLike<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const onAbort = () => reject(signal.reason as Error);
    if (signal.aborted) onAbort();
    signal.addEventListener("abort", onAbort, { once: true });
    void Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", onAbort));
  });
}
