import assert from "node:assert";
import type * as log from "../../gen/runnel/v1/record.js";
import { textContent, textOf } from "../content.js";
import { sizeBoundOf } from "../encode.js";
import { callId, waitId } from "../ids.js";
import type { Body } from "../run/state.js";
import { Transcript, type Entry } from "../transcript.js";
import { isoTime } from "../views/time.js";
import { placeUnder, spanId, type Place } from "./place.js";
import { ACTION, type Facts, type RunFacts, type Span, type SpanContent } from "./span.js";

/** A span has begun, or else ended. The fold goes on changing it in between. */
export interface SpanChange {
  span: Span;
  began: boolean;
}

interface OpenCall {
  asked: log.ToolCall;
  parent: Span;
  /** Unset while it only waits for its place in the Turn. A Step that starts a child stands for its call too. */
  span?: Span;
}

function known<Value>(value: Value | undefined): Value {
  assert(value !== undefined, "a Record refers to something that is not open");
  return value;
}

/** The one mapping from a Run's Records to spans. It keeps only what is still open. */
export class SpanFold {
  /** Where the children that it has started go. */
  readonly children = new Map<string, Place>();
  readonly #transcript = new Transcript();
  readonly #steps = new Map<number, Span>();
  readonly #calls = new Map<number, OpenCall>();
  readonly #waits = new Map<number, { span: Span; kind: log.WaitKind }>();
  #root: Span | undefined;
  #modelCall: Span | undefined;
  #turn: { number: number; earlier: number; messages: Entry[]; prompt?: log.Prompt } = {
    number: 0,
    earlier: 0,
    messages: [],
  };
  #output: log.Content | undefined;
  #changes: SpanChange[] = [];
  #seq = 0;
  /** Records' time, but each start is a microsecond after all before it, so that any number of them sort rightly. */
  #clockUs: number;

  /** A child's `place` is among its parent's `children`. */
  constructor(
    private readonly runId: string,
    private readonly scope: log.Scope,
    private readonly place?: Place,
  ) {
    this.#clockUs = place?.startUs ?? 0;
  }

  add(record: log.Record): SpanChange[] {
    assert(record.seq === ++this.#seq && record.body, `Record ${record.seq} is out of place`);
    this.#clockUs = Math.max(this.#clockUs, record.timeMs * 1000);
    this.#changes = [];
    this.#transcript.add(record);
    this.#apply(record.body);
    return this.#changes;
  }

  /** Roughly what it keeps in memory. */
  bytes(): number {
    const open = [...this.#steps.values(), ...this.#calls.values()];
    const lists = [this.#transcript.entries, this.#transcript.earlyResults(), [...this.children.values()]];
    return sizeBoundOf([this.#root, this.#turn, this.#output, open, lists]);
  }

  #apply({ $case, value }: Body): void {
    if ($case === "runAdmitted") return this.#admit(value);
    const root = known(this.#root);
    switch ($case) {
      case "messageQueued":
        // A Run that `send` started has no other input.
        if (!root.content?.input) root.content = { ...root.content, input: value.message };
        return;
      case "modelCallStarted":
        return this.#startModelCall(root, value);
      case "modelCallFinished":
        return this.#finishModelCall(root, value);
      case "toolCallStarted":
        return this.#startCall(value);
      case "toolCallFinished":
        return this.#finishCall(value);
      case "waitOpened":
        return this.#openWait(root, value);
      case "waitClosed":
        return this.#closeWait(value);
      case "stepStarted":
        return this.#startStep(root, value);
      case "callRequested":
        return this.#requestCall(value);
      case "stepTimedOut":
        return this.#note(known(this.#steps.get(value.step)), "step_timed_out", {});
      case "stepRetried": {
        const { code, message } = known(value.failure);
        return this.#note(known(this.#steps.get(value.step)), "step_retried", { code }, { message });
      }
      case "stepFinished":
        return this.#finishStep(root, value);
      case "outputProduced":
        this.#output = value.output;
        return;
      case "outputRejected":
        return this.#note(root, "output_rejected", {}, { problem: value.problem });
      case "attemptEnded":
        if (value.reason === "lost") this.#note(root, "attempt_lost", { attempt: value.attempt });
        return;
      case "stopRequested": {
        const content = { reason: value.reason || undefined, by: value.by || value.principal || undefined };
        return this.#note(root, "stop_requested", { terminal_state: value.terminalState }, content);
      }
      case "runSettled": {
        const { terminalState, failure, reason } = value;
        root.facts = { ...root.facts, terminal_state: terminalState };
        if (terminalState === "completed") return this.#end(root, { output: this.#output });
        return this.#end(root, {}, failure ?? { code: terminalState, message: reason });
      }
      default:
    }
  }

  #admit({ specName, workflow, input, threadId, versionHash, traceparent, tracestate }: log.RunAdmitted): void {
    const { runId, scope } = this;
    const { tenant, labels, principal } = scope;
    const run: RunFacts = { runId, threadId: threadId || runId, versionHash, tenant, labels, traceparent, tracestate };
    this.#root = {
      ...(this.place ?? placeUnder(undefined, runId, this.#clockUs)),
      kind: workflow ? "workflow" : "agent",
      name: specName,
      run,
      facts: {},
      events: [],
      content: { input, principal: principal || undefined },
    };
    this.#changes.push({ span: this.#root, began: true });
  }

  #begin(parent: Span, kind: Span["kind"], name: string, facts: Facts, content: SpanContent): Span {
    const place = placeUnder(parent, spanId(this.runId, this.#seq), ++this.#clockUs);
    const span: Span = { ...place, kind, name, run: parent.run, facts, events: [], content };
    this.#changes.push({ span, began: true });
    return span;
  }

  #note(span: Span, name: string, facts: Facts, content?: Facts): void {
    span.events.push({ name, timeUs: this.#clockUs, facts, content });
  }

  #end(span: Span, content: SpanContent, failure?: log.Failure): void {
    span.endUs = this.#clockUs;
    span.error = failure?.code;
    span.content = { ...span.content, ...content, errorMessage: failure?.message };
    this.#changes.push({ span, began: false });
  }

  #startModelCall(root: Span, { turn, model, prompt, compaction }: log.ModelCallStarted): void {
    const last = this.#turn;
    // A retry is shown with the same messages as the try before it.
    const before = turn === last.number ? last : { earlier: last.earlier + last.messages.length, messages: [] };
    const messages = [...before.messages, ...this.#transcript.entries.splice(0)];
    this.#turn = { ...before, number: turn, messages, ...(prompt && { prompt }) };
    if (compaction) {
      this.#modelCall = this.#begin(root, "model", model, { turn, compaction_kept: compaction.kept }, { messages: [] });
      return;
    }
    const facts = { turn, earlier_messages: before.earlier, earlier_runs: this.#turn.prompt?.historyRuns || undefined };
    this.#modelCall = this.#begin(root, "model", model, facts, { prompt: this.#turn.prompt, messages });
  }

  #finishModelCall(root: Span, finished: log.ModelCallFinished): void {
    const { outcome, failure, text, reasoning, toolCalls, usage, cost, firstTokenMs } = finished;
    const span = known(this.#modelCall);
    this.#modelCall = undefined;
    const finishReason =
      toolCalls.length > 0 && finished.finishReason === "stop" ? "tool_calls" : finished.finishReason;
    span.model = { provider: finished.provider, usage, cost, finishReason, firstTokenMs };
    span.facts = { ...span.facts, outcome, cost };
    const reply = outcome === "ok" || text ? { text, reasoning, toolCalls } : undefined;
    this.#end(span, { reply }, outcome === "ok" ? undefined : (failure ?? { code: outcome, message: "" }));
    if (outcome === "ok") this.#output = textContent(text);
    for (const asked of toolCalls) {
      this.#calls.set(asked.call, { asked, parent: root });
      this.#note(root, ACTION, { tool: asked.name }, { arguments: asked.argumentsJson, log: text });
    }
  }

  #spanOfCall(number: number): Span {
    const call = known(this.#calls.get(number));
    const { name, effect, argumentsJson } = call.asked;
    const facts = { call_id: callId(this.runId, number), effect: effect === "unspecified" ? undefined : effect };
    const input = { text: "", json: argumentsJson || "{}" };
    return (call.span ??= this.#begin(call.parent, "tool", name, facts, { input }));
  }

  #startCall({ call }: log.ToolCallStarted): void {
    // After a Wait or a crash, the span's own start does not say when the tool ran.
    const { span } = known(this.#calls.get(call));
    if (span) this.#note(span, "tool_call_started", {});
    else this.#spanOfCall(call);
  }

  #finishCall({ call, outcome, result }: log.ToolCallFinished): void {
    const span = this.#spanOfCall(call);
    const { parent } = known(this.#calls.get(call));
    this.#calls.delete(call);
    if (parent.kind === "step" && outcome === "ok") parent.content = { output: result };
    if (span === parent) return;
    span.facts = { ...span.facts, outcome };
    if (outcome === "ok") this.#end(span, { output: result });
    else this.#end(span, {}, { code: outcome, message: textOf(result) });
  }

  #openWait(root: Span, { kind, call, step, question, event, untilTimeMs, childRunId }: log.WaitOpened): void {
    const span = kind === "sign_in" ? root : step > 0 ? known(this.#steps.get(step)) : this.#spanOfCall(call);
    this.#waits.set(this.#seq, { span, kind });
    const facts = {
      wait_id: waitId(this.runId, this.#seq),
      kind,
      until: untilTimeMs > 0 ? isoTime(untilTimeMs) : undefined,
      child_run_id: childRunId || undefined,
    };
    this.#note(span, "wait_opened", facts, { question: question || undefined, event: event || undefined });
    // By its parent's clock, so that no other machine's can put it before its parent or its elders.
    if (childRunId) this.children.set(childRunId, placeUnder(span, childRunId, ++this.#clockUs));
  }

  #closeWait({ wait, outcome, by, principal }: log.WaitClosed): void {
    const { span, kind } = known(this.#waits.get(wait));
    this.#waits.delete(wait);
    const content = { by: by || undefined, principal: principal || undefined };
    this.#note(span, "wait_closed", { wait_id: waitId(this.runId, wait), kind, outcome }, content);
  }

  /** The workflow's own list of Steps is the Run itself. */
  #startStep(root: Span, { step, parent, path, kind }: log.StepStarted): void {
    const facts = { step_path: path, step_kind: kind };
    this.#steps.set(step, parent === 0 ? root : this.#begin(known(this.#steps.get(parent)), "step", path, facts, {}));
  }

  #requestCall({ step, call, parent: program }: log.CallRequested): void {
    const parent = program > 0 ? this.#spanOfCall(program) : known(this.#steps.get(step));
    const startsChild = parent.facts.step_kind === "agent" || parent.facts.step_kind === "workflow";
    this.#calls.set(known(call).call, { asked: known(call), parent, span: startsChild ? parent : undefined });
  }

  #finishStep(root: Span, { step, outcome, failure, tolerated, output }: log.StepFinished): void {
    const span = known(this.#steps.get(step));
    this.#steps.delete(step);
    if (span === root) return;
    span.facts = { ...span.facts, outcome, tolerated: tolerated || undefined };
    this.#end(span, output ? { output } : {}, outcome === "cancelled" ? { code: outcome, message: "" } : failure);
  }
}
