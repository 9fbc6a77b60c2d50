import type { Json } from "../../../../core/json.js";
import { ModelError, type ModelDelta, type ModelReply, type TokenUsage } from "../../../../core/model.js";
import { asCount, asFields, asList, asText, isObject, tryJson, type Fields } from "../loose-json.js";
import { providerError } from "../provider-error.js";
import { ReplySize } from "../reply-size.js";
import type { ReplyDecoder } from "../response-body.js";
import { ReasoningDetails } from "./reasoning-details.js";
import { writeState, type ReasoningField } from "./state.js";
import { ToolCalls } from "./tool-calls.js";
import { usageOf } from "./usage.js";

const FAILED = new Set(["error", "network_error", "insufficient_system_resource", "abort"]);
const CUT = new Set(["length", "model_length"]);

export interface ChatDecoderOptions {
  origin: string;
  maxOutputTokens: number | undefined;
  onDelta(delta: ModelDelta): void;
}

/** Reads one Chat Completions reply. Nothing is final before the end: usage or an error may follow a finish reason. */
export class ChatDecoder implements ReplyDecoder {
  done = false;
  usage: TokenUsage | undefined;
  readonly #size = new ReplySize();
  readonly #calls = new ToolCalls(this.#size);
  readonly #details = new ReasoningDetails(this.#size);
  #text = "";
  #reasoning = "";
  #reasoningField: ReasoningField | undefined;
  #refused = false;
  #reason = "";
  #completionTokens = 0;

  constructor(private readonly options: ChatDecoderOptions) {}

  event(data: string, type: string | undefined): void {
    if (data.startsWith("[DONE]")) {
      this.done = true;
      return;
    }
    const chunk = tryJson(data);
    if (type === "error") throw providerError(data);
    // An event with a type of its own, such as a ping, need not be JSON.
    if (isObject(chunk) || !type || type === "message") this.#take(chunk, data);
  }

  whole(json: string): void {
    const reply = tryJson(json);
    this.#take(reply, json);
    if (!asFields(reply).choices) throw providerError(json);
    this.done = true;
  }

  finish(): ModelReply {
    if (FAILED.has(this.#reason)) throw new ModelError("unavailable", `The model server gave up (${this.#reason}).`);
    if (!this.done && !this.#reason) throw new ModelError("bad_stream", "The stream ended before the reply did.");
    const calls = this.#calls.all;
    const finishReason = this.#finishReason();
    if (finishReason === "stop" && !this.#text && calls.length === 0) {
      throw new ModelError("bad_stream", "The reply has no text and no tool call. The prompt may be too long.");
    }
    return {
      text: this.#text,
      reasoning: this.#reasoning,
      toolCalls: calls.map(({ id, name, arguments: json }) => ({
        id,
        name,
        arguments: finishReason === "stop" && json.trim() === "" ? "{}" : json,
      })),
      providerState: writeState(this.options.origin, {
        field: this.#reasoningField,
        details: this.#details.all,
        signatures: calls.map(({ signature }) => signature),
      }),
      finishReason,
      rawFinishReason: this.#reason,
      usage: this.usage,
    };
  }

  #finishReason(): ModelReply["finishReason"] {
    if (this.#refused || this.#reason === "content_filter") return "refusal";
    // vLLM says `tool_calls` for a call that the cap cut short, and may even close its JSON.
    const atCap = this.#calls.all.length > 0 && this.#completionTokens >= (this.options.maxOutputTokens ?? Infinity);
    return atCap || CUT.has(this.#reason) ? "length" : "stop";
  }

  #take(chunk: Json | undefined, json: string): void {
    if (!isObject(chunk)) {
      if (asFields(asList(chunk)[0]).error) throw providerError(json);
      // Skipping it could drop a piece from the middle of a call's arguments.
      throw new ModelError("bad_stream", `The model server sent something that is not a JSON object: ${json}`);
    }
    const choice = asFields(asList(chunk.choices)[0]);
    const usage = chunk.usage ?? choice.usage ?? asFields(chunk.x_groq).usage;
    if (isObject(usage)) {
      this.usage = usageOf(usage, asFields(chunk.timings)) ?? this.usage;
      this.#completionTokens = asCount(usage.completion_tokens) || this.#completionTokens;
    }
    if (chunk.error || choice.error || chunk.object === "error") throw providerError(json);
    if (choice.delta) this.#takeDelta(asFields(choice.delta));
    else if (choice.message) this.#takeMessage(asFields(choice.message));
    // A later `stop` must not hide that the reply was cut or failed.
    if (choice.finish_reason && !CUT.has(this.#reason) && !FAILED.has(this.#reason)) {
      this.#reason = asText(choice.finish_reason);
    }
  }

  /** Each call of a whole message is a call of its own, whatever its id. */
  #takeMessage(message: Fields): void {
    const calls = asList(message.tool_calls).map((call, index) => ({ ...(isObject(call) ? call : {}), index }));
    this.#takeDelta({ ...message, tool_calls: calls });
  }

  #takeDelta(delta: Fields): void {
    const details = asList(delta.reasoning_details);
    let detailed = "";
    for (const detail of details) detailed += this.#details.add(detail);
    // Servers that fill more than one of these put the same words in each.
    if (delta.reasoning_content) this.#think(asText(delta.reasoning_content), "reasoning_content");
    else if (delta.reasoning || detailed) this.#think(asText(delta.reasoning) || detailed, "reasoning");
    else if (details.length > 0) this.options.onDelta({});

    this.#say(asText(delta.content));
    for (const part of asList(delta.content)) this.#takePart(asFields(part));
    if (asText(delta.refusal)) {
      this.#refused = true;
      this.#say(asText(delta.refusal));
    }
    for (const call of asList(delta.tool_calls)) if (this.#calls.add(asFields(call))) this.options.onDelta({});
  }

  /** Mistral's reasoning models send content as a list of parts. */
  #takePart(part: Fields): void {
    if (part.type === "text") this.#say(asText(part.text));
    for (const thought of asList(part.thinking)) this.#think(asText(asFields(thought).text), "content");
  }

  #say(text: string): void {
    if (!text) return;
    this.#text += this.#size.keep(text);
    this.options.onDelta({ text });
  }

  #think(reasoning: string, field: ReasoningField): void {
    if (!reasoning) return;
    this.#reasoningField ??= field;
    this.#reasoning += this.#size.keep(reasoning);
    this.options.onDelta({ reasoning });
  }
}
