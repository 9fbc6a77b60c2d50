import { stringifyJson } from "../../../core/json.js";
import {
  ModelError,
  type ModelCall,
  type ModelReply,
  type ModelRequest,
  type TokenUsage,
} from "../../../core/model.js";
import type { Endpoint } from "./endpoint.js";
import { failureOf } from "./failure.js";
import { Layout } from "./layout.js";
import type { CacheLife } from "./messages-request.js";
import { messagesUsage } from "./messages-usage.js";
import { completed, endedEarly, followsResult, gaveUp, meter } from "./reply-checks.js";
import type { ReplyDecoder } from "./response.js";
import { fieldsIn, jsonIn, listIn, textIn, type Fields } from "./wire.js";

/** Stop reasons that mean the reply is not whole. Any other is a plain stop. */
const EARLY_ENDS = new Map<string, "length" | "refusal" | "failed">([
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["refusal", "refusal"],
  ["schema_enforcement_failed", "failed"],
  // Only tools that the server runs itself pause a reply, and Runnel asks for none.
  ["pause_turn", "failed"],
]);

interface OpenBlock {
  start: Fields;
  /** Its text, thinking or JSON. */
  written: string;
  signature: string;
}

/** Builds one reply from Messages events. */
export class MessagesReply implements ReplyDecoder {
  usage: TokenUsage | undefined;
  readonly #blocks = new Map<unknown, OpenBlock>();
  readonly #keep = meter();
  #id: string | undefined;
  #stopReason = "";
  #stopped = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly request: ModelRequest,
    private readonly origin: string,
    private readonly call: ModelCall,
    private readonly cache: CacheLife,
  ) {}

  event(data: unknown): boolean {
    const event = fieldsIn(data);
    if (event.type === "content_block_delta") this.#add(event.index, fieldsIn(event.delta));
    else if (event.type === "content_block_start") this.#open(event.index, fieldsIn(event.content_block));
    else if (event.type === "message_start") this.#start(fieldsIn(event.message));
    else if (event.type === "message_delta") this.#update(fieldsIn(event.delta), event.usage);
    else if (event.type === "message_stop") this.#stopped = true;
    else if (event.type === "error" || event.error) throw failureOf(this.endpoint, event);
    return this.#stopped;
  }

  whole(body: unknown): void {
    const message = fieldsIn(body);
    if (message.error) throw failureOf(this.endpoint, message);
    this.#start(message);
    this.#stopped = true;
  }

  done(): void {
    this.#stopped = this.#stopReason !== "";
  }

  reply(): ModelReply {
    if (!this.#stopped) throw endedEarly(this.endpoint);
    const finishReason = EARLY_ENDS.get(this.#stopReason) ?? "stop";
    if (finishReason === "failed") throw gaveUp(this.endpoint, this.#stopReason);
    const layout = new Layout();
    for (const block of this.#blocks.values()) place(block, layout);
    const { text, reasoning, toolCalls } = layout;
    const providerState = layout.state(this.origin);
    return completed(
      this.endpoint,
      { text, reasoning, toolCalls, providerState, finishReason, rawFinishReason: this.#stopReason, usage: this.usage },
      followsResult(this.request) && this.#stopReason === "end_turn",
    );
  }

  #start(message: Fields): void {
    const id = textIn(message.id);
    if (this.#id === id) return;
    if (this.#id !== undefined) throw this.#broken("spliced two replies into one stream");
    this.#id = id;
    this.#update(message, message.usage);
    listIn(message.content).forEach((block, index) => this.#open(index, fieldsIn(block)));
  }

  #update({ stop_reason }: Fields, usage: unknown): void {
    this.#stopReason = textIn(stop_reason) || this.#stopReason;
    this.usage = messagesUsage(fieldsIn(usage), this.usage, this.cache);
  }

  #open(index: unknown, start: Fields): void {
    if (this.#blocks.has(index)) throw this.#broken("began a block twice");
    this.#keep(stringifyJson(start));
    const written = textIn(start.text ?? start.thinking);
    this.#blocks.set(index, { start, written, signature: textIn(start.signature) });
    this.call.onDelta(written === "" ? {} : start.type === "text" ? { text: written } : { reasoning: written });
  }

  #add(index: unknown, delta: Fields): void {
    const block = this.#blocks.get(index);
    if (!block) throw this.#broken("added to a block that it had not begun");
    const piece = this.#keep(textIn(delta.text ?? delta.thinking ?? delta.partial_json ?? delta.signature));
    if (piece === "") return;
    if (delta.type === "text_delta") this.call.onDelta({ text: piece });
    else if (delta.type === "thinking_delta") this.call.onDelta({ reasoning: piece });
    else if (delta.type === "input_json_delta" || delta.type === "signature_delta") this.call.onDelta({});
    else return;
    if (delta.type === "signature_delta") block.signature += piece;
    else block.written += piece;
  }

  #broken(how: string): ModelError {
    return new ModelError("bad_stream", `${this.endpoint.url.host} ${how}.`);
  }
}

function place({ start, written, signature }: OpenBlock, layout: Layout): void {
  if (start.type === "text") {
    if (written !== "") layout.addText(written);
  } else if (start.type === "tool_use") {
    const given = Object.keys(fieldsIn(start.input)).length > 0 ? stringifyJson(start.input) : "";
    layout.addCall({ id: textIn(start.id), name: textIn(start.name), arguments: written || given });
  } else if (start.type === "thinking") {
    const [from, to] = [layout.reasoning.length, (layout.reasoning += written).length];
    layout.blocks.push({ kind: "reasoning", from, to, fields: { ...start, thinking: "", signature } });
  } else if (start.type === "redacted_thinking") {
    layout.blocks.push({ kind: "reasoning", fields: start });
  } else {
    layout.blocks.push({ kind: "other", fields: written ? { ...start, input: fieldsIn(jsonIn(written)) } : start });
  }
}
