import type { Content, Record, RunSettled, ToolCall } from "../../gen/runnel/v1/record.js";
import type { Call, Message, RunAnswer } from "../../gen/runnel/v1/view.js";
import { RunAborted, RunFailed, type RunnelError } from "../errors.js";
import { callId } from "../ids.js";
import { Transcript, type Entry } from "../transcript.js";
import { isoTime } from "./time.js";

export const callViewOf = (runId: string, { call, name, argumentsJson }: ToolCall): Call => ({
  id: callId(runId, call),
  name,
  argumentsJson,
});

function messageOf(runId: string, entry: Entry): Message {
  const message: Message = {
    runId,
    seq: entry.seq,
    time: isoTime(entry.timeMs),
    role: entry.role,
    content: undefined,
    toolCalls: [],
    partial: false,
  };
  if (entry.role === "user") message.content = entry.content;
  else if (entry.role === "assistant") {
    message.content = { text: entry.reply.text, json: "" };
    message.toolCalls = entry.reply.toolCalls.map((call) => callViewOf(runId, call));
    message.partial = entry.reply.outcome === "cancelled" || entry.reply.finishReason === "length";
  } else {
    message.content = entry.result.result;
    message.callId = callId(runId, entry.call.call);
    message.toolName = entry.call.name;
    message.outcome = entry.result.outcome;
  }
  return message;
}

/** `records` is a Run's whole log so far, here and in the other views. */
export function messagesOf(runId: string, records: readonly Record[]): Message[] {
  const transcript = new Transcript();
  for (const record of records) transcript.add(record);
  return [...transcript.entries, ...transcript.earlyResults()].map((entry) => messageOf(runId, entry));
}

export function settlementOf(records: readonly Record[]): RunSettled | undefined {
  const last = records.at(-1)?.body;
  return last?.$case === "runSettled" ? last.value : undefined;
}

export function outputOf(records: readonly Record[]): Content | undefined {
  if (settlementOf(records)?.terminalState !== "completed") return undefined;
  const last = records.findLast(
    ({ body }) => body?.$case === "outputProduced" || body?.$case === "modelCallFinished",
  )?.body;
  return last?.$case === "outputProduced" ? last.value.output : undefined;
}

export function answerOf(runId: string, records: readonly Record[]): RunAnswer {
  const messages = messagesOf(runId, records);
  const finished = settlementOf(records)?.terminalState === "completed";
  const text = finished ? (messages.pop()?.content?.text ?? "") : "";
  const first = messages.findIndex(({ role }) => role !== "user");
  return { runId, text, finished, work: first < 0 ? [] : messages.slice(first), output: outputOf(records) };
}

/** What a caller who wanted the words gets instead, unless the Run completed. */
export function errorOf(runId: string, { terminalState, failure, reason }: RunSettled): RunnelError | undefined {
  if (terminalState === "completed") return undefined;
  if (failure) return new RunFailed(`Run ${runId} failed: ${failure.message}`, { runId, failure });
  return new RunAborted(`Run ${runId} ended as ${terminalState}${reason ? `: ${reason}` : "."}`, {
    runId,
    terminalState,
  });
}
