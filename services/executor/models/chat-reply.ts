import { stringifyJson } from "../../../core/json.js";
import type { ModelCall, ModelReply, TokenUsage } from "../../../core/model.js";
import { ChatCalls } from "./chat-calls.js";
import type { ChatState, ChatTarget } from "./chat-request.js";
import { chatUsage, statedCost } from "./chat-usage.js";
import type { Endpoint } from "./endpoint.js";
import { failureOf } from "./failure.js";
import { completed, endedEarly, gaveUp, meter } from "./reply-checks.js";
import type { ReplyDecoder } from "./response.js";
import { writeState } from "./state.js";
import { countIn, fieldsIn, isFields, listIn, textIn, type Fields } from "./wire.js";

/** Finish reasons that mean the reply is not whole. Any other is a plain stop. */
const EARLY_ENDS = new Map<string, "length" | "refusal" | "failed">([
  ["length", "length"],
  ["model_length", "length"],
  ["content_filter", "refusal"],
  ["error", "failed"],
  ["abort", "failed"],
  ["network_error", "failed"],
  ["insufficient_system_resource", "failed"],
]);

/** The kinds of `reasoning_details` that come in pieces, and the field that each piece adds to. */
const JOINED_DETAILS = new Map([
  ["reasoning.text", "text"],
  ["reasoning.summary", "summary"],
]);

/** Builds one reply from Chat Completions chunks. */
export class ChatReply implements ReplyDecoder {
  usage: TokenUsage | undefined;
  cost: string | undefined;
  readonly #keep = meter();
  readonly #calls = new ChatCalls();
  readonly #details: Record<string, unknown>[] = [];
  #text = "";
  #reasoning = "";
  #reasoningField: ChatState["reasoningField"];
  #finishReason = "";
  #completionTokens = 0;
  #refused = false;
  #done = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly target: ChatTarget,
    private readonly maxOutputTokens: number | undefined,
    private readonly call: ModelCall,
  ) {}

  event(data: unknown): boolean {
    const choice = this.#choiceOf(data);
    this.#takeDelta(fieldsIn(choice.delta ?? choice.message));
    // Usage or an error can follow even a finish reason.
    return false;
  }

  whole(body: unknown): void {
    const message = fieldsIn(this.#choiceOf(body).message);
    // Each call is complete, so only its position can be trusted to tell it from the others.
    const calls = listIn(message.tool_calls).map((call, index) => ({ ...fieldsIn(call), index }));
    this.#takeDelta({ ...message, tool_calls: calls });
    this.done();
  }

  done(): void {
    this.#done = true;
  }

  reply(): ModelReply {
    const finishReason = this.#outcome();
    if (finishReason === "failed") throw gaveUp(this.endpoint, this.#finishReason);
    if (!this.#done && !this.#finishReason) throw endedEarly(this.endpoint);
    return completed(this.endpoint, {
      text: this.#text,
      reasoning: this.#reasoning,
      toolCalls: this.#calls.all.map(({ id, name, arguments: written }) => ({ id, name, arguments: written })),
      providerState: this.#state(),
      finishReason,
      rawFinishReason: this.#finishReason,
      usage: this.usage,
      cost: this.cost,
    });
  }

  #outcome(): "stop" | "length" | "refusal" | "failed" {
    const early = EARLY_ENDS.get(this.#finishReason);
    if (early === "failed") return early;
    if (this.#refused) return "refusal";
    // vLLM reports a call that the cap cut off as if it were whole.
    const cut = this.#calls.all.length > 0 && this.#completionTokens >= (this.maxOutputTokens ?? Infinity);
    return early ?? (cut ? "length" : "stop");
  }

  #state(): string {
    const extras = this.#calls.all.map(({ extra }) => extra);
    const state: ChatState = {
      reasoningField: this.#reasoningField,
      details: this.#details.length > 0 ? this.#details : undefined,
      callExtras: extras.some(Boolean) ? extras : undefined,
    };
    const needed = Object.values(state).some(Boolean) || (this.target.dialect.needsSignature && extras.length > 0);
    return needed ? writeState(this.target.origin, state) : "";
  }

  /** Reads all of a chunk but its content. Usage comes first, so that a failed call keeps it. */
  #choiceOf(data: unknown): Fields {
    const chunk = fieldsIn(Array.isArray(data) ? data[0] : data);
    const choice = fieldsIn(listIn(chunk.choices)[0]);
    const counts = chunk.usage ?? choice.usage ?? fieldsIn(chunk.x_groq).usage;
    if (isFields(counts)) {
      this.usage = chatUsage(counts, chunk.timings) ?? this.usage;
      this.cost = statedCost(counts) ?? this.cost;
      this.#completionTokens = countIn(counts.completion_tokens) || this.#completionTokens;
    }
    if (chunk.error || chunk.object === "error") throw failureOf(this.endpoint, chunk);
    if (choice.error) throw failureOf(this.endpoint, choice);
    const reason = textIn(choice.finish_reason);
    // A closing chunk may say `stop` after an earlier one said `length`.
    if (reason && (EARLY_ENDS.has(reason) || !EARLY_ENDS.has(this.#finishReason))) this.#finishReason = reason;
    return choice;
  }

  #takeDelta(delta: Fields): void {
    // A server that sends both fields sends the same words in each.
    if (delta.reasoning_content) this.#addReasoning(textIn(delta.reasoning_content), "reasoning_content");
    else this.#addReasoning(textIn(delta.reasoning), "reasoning");

    this.#addText(textIn(delta.content));
    for (const item of listIn(delta.content)) {
      const part = fieldsIn(item);
      if (part.type === "text") this.#addText(textIn(part.text));
      for (const thought of listIn(part.thinking)) this.#addReasoning(textIn(fieldsIn(thought).text), "content");
    }
    if (textIn(delta.refusal)) {
      this.#refused = true;
      this.#addText(textIn(delta.refusal));
    }

    let progressed = false;
    for (const piece of listIn(delta.tool_calls)) if (this.#calls.add(fieldsIn(piece), this.#keep)) progressed = true;
    for (const piece of listIn(delta.reasoning_details)) {
      if (isFields(piece)) this.#addDetail(piece);
      progressed ||= !delta.reasoning;
    }
    if (progressed) this.call.onDelta({});
  }

  #addText(text: string): void {
    if (text === "") return;
    this.#text += this.#keep(text);
    this.call.onDelta({ text });
  }

  #addReasoning(reasoning: string, field: ChatState["reasoningField"]): void {
    if (reasoning === "") return;
    this.#reasoningField ??= field;
    this.#reasoning += this.#keep(reasoning);
    this.call.onDelta({ reasoning });
  }

  #addDetail(piece: Fields): void {
    const last = this.#details.at(-1);
    const joined = JOINED_DETAILS.get(textIn(piece.type));
    if (!joined || !last || last.type !== piece.type || last.index !== piece.index) {
      this.#keep(stringifyJson(piece));
      this.#details.push({ ...piece });
      return;
    }
    // The signature starts out empty and comes last, in a piece with no text.
    for (const [key, value] of Object.entries(piece)) {
      if (key === joined) last[key] = textIn(last[key]) + this.#keep(textIn(value));
      else if (textIn(value) && value !== last[key]) last[key] = this.#keep(textIn(value));
    }
  }
}
