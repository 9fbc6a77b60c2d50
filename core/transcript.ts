import assert from "node:assert";
import {
  ModelCallFinished,
  type Content,
  type Record,
  type ToolCall,
  type ToolCallFinished,
} from "../gen/runnel/v1/record.js";
import { textContent, textOf } from "./content.js";
import { repairRequestOf } from "./output.js";

export type Entry = { seq: number; timeMs: number } & (
  | { role: "user"; content: Content }
  | { role: "assistant"; reply: ModelCallFinished }
  | { role: "tool"; call: ToolCall; result: ToolCallFinished }
);

/** What changes the way that a model is sent the entries. `at` is how many of them came before it. */
export type Mark = { at: number } & (
  { memory: string } | { summary: string; model: string; kept: number; windowTokens: number }
);

/** The fold of a Run's content, apart from its protocol state. It takes whole Records that `evolve` has accepted. */
export class Transcript {
  /** Only ever appended to. A Turn's results join it together, in the order that the model asked. */
  readonly entries: Entry[] = [];
  readonly marks: Mark[] = [];
  /** The latest Turn's, which are numbered one after another. */
  #calls: { call: ToolCall; result: Entry | undefined }[] = [];
  #resultsOwed = 0;
  /** The open calls of Steps and of programs, which are no part of any conversation. */
  readonly #requested = new Map<number, ToolCall>();
  #workflow = false;
  /** Queued messages and early events, by seq. */
  readonly #kept = new Map<number, Content>();

  add({ seq, timeMs, body }: Record): void {
    switch (body?.$case) {
      case "runAdmitted":
        this.#workflow = body.value.workflow;
        if (body.value.input) this.entries.push({ seq, timeMs, role: "user", content: body.value.input });
        break;
      case "messageQueued":
        if (body.value.message) this.#kept.set(seq, body.value.message);
        break;
      case "eventReceived":
        if (body.value.payload) this.#kept.set(seq, body.value.payload);
        break;
      case "messagesDelivered":
        for (const entry of body.value.entries)
          this.entries.push({ seq, timeMs, role: "user", content: this.keptAt(entry) });
        break;
      case "modelCallStarted":
        if (body.value.memory) this.marks.push({ at: this.entries.length, memory: body.value.memory });
        break;
      case "modelCallFinished": {
        const reply = body.value;
        if (reply.compaction && reply.outcome === "ok")
          this.marks.push({ at: this.entries.length, summary: reply.text, model: reply.model, ...reply.compaction });
        if (isSpoken(reply)) this.entries.push({ seq, timeMs, role: "assistant", reply });
        this.#calls = reply.toolCalls.map((call) => ({ call, result: undefined }));
        this.#resultsOwed = reply.toolCalls.length;
        break;
      }
      case "outputRejected":
        this.entries.push({ seq, timeMs, role: "user", content: textContent(repairRequestOf(body.value.problem)) });
        break;
      case "outputProduced":
        if (!this.#workflow) break;
        this.entries.push({
          seq,
          timeMs,
          role: "assistant",
          reply: ModelCallFinished.create({ outcome: "ok", text: textOf(body.value.output) }),
        });
        break;
      case "callRequested":
        if (body.value.call) this.#requested.set(body.value.call.call, body.value.call);
        break;
      case "toolCallFinished": {
        if (this.#requested.delete(body.value.call)) break;
        const open = this.#turnCall(body.value.call);
        assert(open, "a result has no call");
        open.result = { seq, timeMs, role: "tool", call: open.call, result: body.value };
        if (--this.#resultsOwed > 0) break;
        for (const { result } of this.#calls) if (result) this.entries.push(result);
        this.#calls = [];
        break;
      }
      default:
    }
  }

  /** The results so far of a Turn that still has open calls. */
  earlyResults(): Entry[] {
    return this.#calls.flatMap(({ result }) => result ?? []);
  }

  openCall(number: number): ToolCall | undefined {
    return this.#turnCall(number)?.call ?? this.#requested.get(number);
  }

  #turnCall(number: number) {
    return this.#calls[number - (this.#calls[0]?.call.call ?? 0)];
  }

  keptAt(seq: number): Content {
    const content = this.#kept.get(seq);
    assert(content, `Record ${seq} holds no message or event`);
    return content;
  }
}

/** A reply, or the words that a stop cut short. What a failed call had said is not kept. */
export const isSpoken = ({ outcome, text, compaction }: ModelCallFinished): boolean =>
  !compaction && (outcome === "ok" || (outcome === "cancelled" && text !== ""));

/** The calls that a Record asks for. */
export function callsIn({ body }: Record): readonly ToolCall[] {
  if (body?.$case === "modelCallFinished") return body.value.toolCalls;
  return body?.$case === "callRequested" && body.value.call ? [body.value.call] : [];
}
