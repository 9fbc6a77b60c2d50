/** Tokens of one model call. `input` leaves out the cached tokens; `reasoning` is a part of `output`. */
export interface TokenUsage {
  input: number;
  cacheRead: number;
  cacheWrite: number;
  /** The part of `cacheWrite` that is kept for an hour, which costs more. It sets the cost and is not recorded. */
  cacheWrite1h?: number;
  output: number;
  reasoning: number;
}

export interface ModelToolCall {
  /** In a reply, the provider's id, which may be empty or repeat. In a request it is never empty and is unique. */
  id: string;
  name: string;
  /** JSON text exactly as the model wrote it, which may be broken. */
  arguments: string;
}

/** `data` is base64. */
export type ContentPart =
  { type: "text"; text: string } | { type: "image" | "file"; mediaType: string; data: string; name?: string };

/** Where a message has `parts`, they are the whole of it, and `content` is their text with a note for each other part. */
export type ModelMessage =
  | { role: "user"; content: string; parts?: ContentPart[] }
  | { role: "assistant"; content: string; toolCalls: ModelToolCall[]; reasoning: string; providerState: string }
  | { role: "tool"; content: string; parts?: ContentPart[]; toolCallId: string; name: string; isError: boolean };

export interface ModelTool {
  name: string;
  description: string;
  /** JSON Schema of the arguments, as JSON text. */
  inputSchemaJson: string;
}

export interface ModelSettings {
  temperature?: number;
  topP?: number;
  maxOutputTokens?: number;
  stop?: string[];
  seed?: number;
  reasoningEffort?: string;
}

export interface ModelRequest {
  model: string;
  settings: ModelSettings;
  system: string;
  tools: readonly ModelTool[];
  messages: readonly ModelMessage[];
}

export interface ModelReply {
  text: string;
  toolCalls?: ModelToolCall[];
  reasoning?: string;
  /** Whatever the provider needs back with this message, such as signatures. Stored and returned untouched. */
  providerState?: string;
  /** `stop` unless set. Whether the loop goes on is decided by `toolCalls`, and a reply cut by `length` runs none. */
  finishReason?: "stop" | "length" | "refusal";
  /** The provider's own word for it, for the record. */
  rawFinishReason?: string;
  /** Leave it out when the provider gave none: unknown is not zero. */
  usage?: TokenUsage;
  /** US dollars as a decimal, if the provider said what it charged. */
  cost?: string;
}

/** A piece of the reply, as it arrives. An empty one shows progress that has no text, such as tool arguments. */
export interface ModelDelta {
  text?: string;
  reasoning?: string;
}

export interface ModelCall {
  readonly runId: string;
  readonly scope: { tenant: string; principal: string; labels: Record<string, string> };
  /** Aborts when the Run stops or the call has been idle for too long. */
  readonly signal: AbortSignal;
  onDelta(delta: ModelDelta): void;
}

/** One model call, with no retries of its own: the runtime records each try and owns the back-off. */
export interface ModelClient {
  /** The model names that it serves; any name if left out. */
  readonly models?: readonly string[];
  /** Who serves its calls, such as `openai`. It is recorded, and chooses the list prices. */
  readonly provider?: string | undefined;
  /** Among clients that take any name: true to be chosen first for this one, false to be chosen last. */
  prefers?(model: string): boolean;
  /** The size of the model's context window, if known. */
  contextTokens?(model: string): number | undefined | Promise<number | undefined>;
  /** Fails with a `ModelError`. Any other error fails the Run without a retry. */
  call(request: ModelRequest, call: ModelCall): Promise<ModelReply>;
}

const RETRIED = {
  rate_limited: true,
  /** 5xx, time-outs, and connections that fail. */
  unavailable: true,
  /** The stream was cut, empty or unreadable. */
  bad_stream: true,
  /** Nothing arrived for too long. */
  idle: true,
  quota: false,
  unauthorized: false,
  context_overflow: false,
  bad_request: false,
} as const;

export type ModelErrorKind = keyof typeof RETRIED;

export interface ModelErrorOptions extends ErrorOptions {
  /** Overrides what the kind implies. */
  retryable?: boolean;
  retryAfterMs?: number;
  /** What the failed call used, if the provider said. */
  usage?: TokenUsage;
  cost?: string;
}

/** A model call that gave no usable reply. The message is recorded, so it must hold no secret. */
export class ModelError extends Error {
  override readonly name = "ModelError";
  readonly retryable: boolean;
  readonly retryAfterMs: number | undefined;
  readonly usage: TokenUsage | undefined;
  readonly cost: string | undefined;

  constructor(
    readonly kind: ModelErrorKind,
    message: string,
    options: ModelErrorOptions = {},
  ) {
    super(message, options);
    this.retryable = options.retryable ?? RETRIED[kind];
    this.retryAfterMs = options.retryAfterMs;
    this.usage = options.usage;
    this.cost = options.cost;
  }
}
