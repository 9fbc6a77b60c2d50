import { stringifyJson } from "../../../core/json.js";
import type { ModelCall, ModelReply, ModelRequest, TokenUsage } from "../../../core/model.js";
import { chatUsage, statedCost } from "./chat-usage.js";
import type { Endpoint } from "./endpoint.js";
import { failureOf } from "./failure.js";
import { completed, endedEarly, followsResult, gaveUp, meter } from "./reply-checks.js";
import type { ReplyDecoder } from "./response.js";
import { BREAK, isRefusal, layoutOf, reasoningOf, textOf } from "./responses-items.js";
import { countIn, fieldsIn, listIn, textIn, type Fields } from "./wire.js";

/** Why a response is incomplete. For any other reason it has failed, and another try may do better. */
const EARLY_ENDS = new Map<string, "length" | "refusal">([
  ["max_output_tokens", "length"],
  ["max_messages", "length"],
  ["content_filter", "refusal"],
]);

/** Builds one reply from Responses events. Deltas are only shown: an item is whole only when it is done. */
export class ResponsesReply implements ReplyDecoder {
  usage: TokenUsage | undefined;
  cost: string | undefined;
  /** By `output_index`, as some servers change an item's id between events. Undefined until it is done. */
  readonly #items = new Map<number, Fields | undefined>();
  /** The item that was shown last, and its part. */
  readonly #shown = { text: { index: -1, part: 0 }, reasoning: { index: -1, part: 0 } };
  readonly #keep = meter();
  readonly #pass = meter();
  #end: { status: string; reason: string } | undefined;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly request: ModelRequest,
    private readonly origin: string,
    private readonly call: ModelCall,
  ) {}

  event(data: unknown): boolean {
    const event = fieldsIn(data);
    const index = countIn(event.output_index) ?? this.#items.size;
    switch (event.type) {
      case "response.output_text.delta":
      case "response.refusal.delta":
        this.#show("text", textIn(event.delta), index);
        break;
      case "response.reasoning_summary_text.delta":
      case "response.reasoning_text.delta":
        this.#show("reasoning", textIn(event.delta), index, countIn(event.summary_index ?? event.content_index));
        break;
      case "response.function_call_arguments.delta":
        if (this.#pass(textIn(event.delta))) this.call.onDelta({});
        break;
      case "response.output_item.added":
        this.#pass(stringifyJson(event.item));
        this.#items.set(index, undefined);
        this.call.onDelta({});
        break;
      case "response.output_item.done":
        this.#take(index, fieldsIn(event.item));
        break;
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        this.#finish(fieldsIn(event.response), event.type.slice("response.".length));
        return true;
      default:
        if (event.type === "error" || event.error) throw failureOf(this.endpoint, event);
    }
    return false;
  }

  whole(body: unknown): void {
    this.#finish(fieldsIn(body), textIn(fieldsIn(body).status) || "completed");
  }

  done(): void {}

  reply(): ModelReply {
    if (!this.#end) throw endedEarly(this.endpoint);
    const { status, reason } = this.#end;
    const ending = status === "completed" ? "stop" : EARLY_ENDS.get(reason);
    if (!ending) throw gaveUp(this.endpoint, this.endpoint.redact(reason || status));
    const items = [...this.#items].sort(([a], [b]) => a - b).flatMap(([, item]) => (item ? [item] : []));
    if (ending === "stop" && items.length < this.#items.size) throw endedEarly(this.endpoint);
    const cut = items.some((item) => item.type === "function_call" && item.status === "incomplete");
    const finishReason = items.some(isRefusal) ? "refusal" : cut && ending === "stop" ? "length" : ending;
    const layout = layoutOf(items);
    const { text, reasoning, toolCalls } = layout;
    const providerState = layout.state(this.origin);
    const { usage, cost } = this;
    return completed(
      this.endpoint,
      { text, reasoning, toolCalls, providerState, finishReason, rawFinishReason: reason || status, usage, cost },
      followsResult(this.request) && items.length > 0,
    );
  }

  #show(kind: "text" | "reasoning", piece: string, index: number, part = 0): void {
    if (this.#pass(piece) === "") return;
    const shown = this.#shown[kind];
    const said = shown.index >= 0 && (shown.index !== index || shown.part !== part) ? BREAK + piece : piece;
    shown.index = index;
    shown.part = part;
    this.call.onDelta(kind === "text" ? { text: said } : { reasoning: said });
  }

  #take(index: number, item: Fields): void {
    this.#keep(stringifyJson(item));
    this.#items.set(index, item);
    if (this.#shown.text.index < index) this.#show("text", textOf(item), index);
    if (this.#shown.reasoning.index < index) this.#show("reasoning", reasoningOf(item), index);
  }

  #finish(response: Fields, status: string): void {
    const counts = fieldsIn(response.usage);
    this.cost = statedCost(counts);
    this.usage = chatUsage({
      prompt_tokens: counts.input_tokens,
      prompt_tokens_details: counts.input_tokens_details,
      completion_tokens: counts.output_tokens,
      completion_tokens_details: counts.output_tokens_details,
    });
    if (response.error) throw failureOf(this.endpoint, response);
    // Its list need not hold every item, so it stands in only where positions can be trusted.
    const output = listIn(response.output);
    if (output.length >= this.#items.size && [...this.#items.keys()].every((index) => index < output.length)) {
      output.forEach((item, index) => this.#items.get(index) ?? this.#take(index, fieldsIn(item)));
    }
    this.#end = { status, reason: textIn(fieldsIn(response.incomplete_details).reason) };
  }
}
