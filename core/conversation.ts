import type { ToolCall } from "../gen/runnel/v1/record.js";
import { frozen } from "./frozen.js";
import { callId } from "./ids.js";
import type { ModelMessage } from "./model.js";
import { mentionsHandle, previewOf, READ_TOOL_OUTPUT, shownOf, type Shown } from "./preview.js";
import { LOAD_SKILL } from "./spec/check-skills.js";
import { tokensOf } from "./tokens.js";
import type { Entry, Mark, Transcript } from "./transcript.js";

const SUMMARY_HEADING = "The earlier part of this conversation has been replaced by this summary of it:";

/** Users' models are handed it. This knows its shape, which is several times quicker than walking it. */
function frozenMessage(message: ModelMessage): ModelMessage {
  if (message.role !== "assistant") frozen(message.parts);
  else Object.freeze(message.toolCalls).forEach((call) => Object.freeze(call));
  return Object.freeze(message);
}

function withText({ parts }: Shown, text: string): Shown {
  if (!parts) return { content: text };
  return { content: text, parts: [{ type: "text", text }, ...parts.filter(({ type }) => type !== "text")] };
}

/**
 * A Thread as a model is sent it. The same logs always give the same messages, and until a summary comes they are only
 * added to, which is what lets a provider reuse its cached prefix.
 */
export class Conversation {
  messages: ModelMessage[] = [];
  /** The latest one, which stands for every message that came before. */
  summary: Extract<Mark, { summary: string }> | undefined;
  /** What the messages last say of the principal's memory. */
  memory = "";
  /** Whether the model has been given a handle. */
  hasHandles = false;
  /** By the messages' length alone. */
  guessedTokens = 0;
  /** The last count that a provider gave, less the guess at that time. It takes in the prompt and tools. */
  uncountedTokens = 0;
  /** The summary and what is said of memory, which are nobody's words. */
  #asides: ModelMessage[] = [];
  #usedIds = new Set<string>();
  /** The latest Turn's calls that have no result yet. Results come in the same order. */
  #turnIds: string[] = [];
  #read = { runId: "", entries: 0, marks: 0 };

  /** A result over `shownBytes` is shown as a preview; none is if that is 0. */
  constructor(readonly shownBytes = 0) {}

  /** The messages that a summary can stand for. */
  get said(): ModelMessage[] {
    return this.messages.filter((message) => !this.#asides.includes(message));
  }

  /** Adds what is new in a Run, which is the last one given or follows it. */
  catchUp(runId: string, { entries, marks }: Transcript): void {
    if (this.#read.runId !== runId) this.#read = { runId, entries: 0, marks: 0 };
    for (const read = this.#read; ; read.entries++) {
      for (let mark = marks[read.marks]; mark?.at === read.entries; mark = marks[++read.marks]) {
        if ("memory" in mark) this.#remind(mark.memory);
        else this.#compact(mark);
      }
      const entry = entries[read.entries];
      if (!entry) return;
      this.#put(this.#messageOf(runId, entry));
      const usage = entry.role === "assistant" ? entry.reply.usage : undefined;
      if (!usage) continue;
      const counted = usage.input + usage.cacheRead + usage.cacheWrite + usage.output - usage.reasoning;
      this.uncountedTokens = Math.max(0, counted - this.guessedTokens);
    }
  }

  /** A page or a skill was asked for in order to be read whole. */
  isPreviewed(tool: string, text: string): boolean {
    const { shownBytes } = this;
    const long = shownBytes > 0 && text.length * 3 > shownBytes && Buffer.byteLength(text) > shownBytes;
    return long && tool !== READ_TOOL_OUTPUT && tool !== LOAD_SKILL;
  }

  #put(message: ModelMessage, index = this.messages.length): void {
    if (index === this.messages.length) this.messages.push(frozenMessage(message));
    else this.messages.splice(index, 0, frozenMessage(message));
    this.guessedTokens += tokensOf(message);
  }

  #aside(content: string, index: number): void {
    const message: ModelMessage = { role: "user", content };
    this.#asides.push(message);
    this.#put(message, index);
  }

  /** It goes before the messages that have no answer yet, and so after all that a provider has cached. */
  #remind(memory: string): void {
    this.memory = memory;
    this.#aside(memory, this.messages.findLastIndex((it) => it.role !== "user" || this.#asides.includes(it)) + 1);
  }

  #compact(mark: Extract<Mark, { summary: string }>): void {
    const { said } = this;
    const kept = said.slice(Math.max(0, said.length - mark.kept));
    // If a Run among them has been erased since, the count reaches further back and may end within a Turn.
    while (kept[0]?.role === "tool") kept.shift();
    this.messages = [];
    this.#asides = [];
    this.summary = mark;
    this.memory = "";
    this.guessedTokens = this.uncountedTokens = 0;
    this.hasHandles = this.shownBytes > 0 && [mark.summary, ...kept.map(({ content }) => content)].some(mentionsHandle);
    this.#aside(`${SUMMARY_HEADING}\n\n${mark.summary}`, 0);
    // A signature holds only with all that came before it.
    for (const it of kept) this.#put(it.role === "assistant" ? { ...it, providerState: "" } : it);
    this.#usedIds = new Set(kept.flatMap((it) => (it.role === "tool" ? it.toolCallId : [])));
  }

  #messageOf(runId: string, entry: Entry): ModelMessage {
    switch (entry.role) {
      case "user":
        return { role: "user", ...shownOf(entry.content) };
      case "assistant": {
        const { text, reasoning, providerState } = entry.reply;
        const toolCalls = entry.reply.toolCalls.map((call) => ({
          id: this.#wireId(call),
          name: call.name,
          arguments: call.argumentsJson,
        }));
        this.#turnIds = toolCalls.map(({ id }) => id);
        return { role: "assistant", content: text, toolCalls, reasoning, providerState };
      }
      case "tool": {
        const { call, name, outcome, result, notice } = entry.result;
        let shown = shownOf(result);
        if (this.isPreviewed(name, shown.content)) {
          this.hasHandles = true;
          shown = withText(shown, previewOf(shown.content, callId(runId, call), this.shownBytes));
        }
        if (notice) shown = withText(shown, `${shown.content}\n\n${notice}`);
        const { content, parts } = shown;
        const message = {
          role: "tool" as const,
          content,
          toolCallId: this.#turnIds.shift() ?? "",
          name,
          isError: outcome !== "ok",
        };
        return parts ? { ...message, parts } : message;
      }
    }
  }

  /** Providers send ids that are empty or repeat, and then refuse to be sent them back. */
  #wireId({ providerId }: ToolCall): string {
    let id = providerId;
    for (let n = this.#usedIds.size + 1; id === "" || this.#usedIds.has(id); n++) id = `${providerId || "call"}_${n}`;
    this.#usedIds.add(id);
    return id;
  }
}
