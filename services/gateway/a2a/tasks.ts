import { Role, TaskState, type Artifact, type Message, type Part, type Task, type TaskStatus } from "@a2a-js/sdk";
import { textContent } from "../../../core/content.js";
import { digestOf } from "../../../core/ids.js";
import { parseJson } from "../../../core/json.js";
import { needsOutside } from "../../../core/run/state.js";
import type { RunStatus, Wait } from "../../../gen/runnel/v1/view.js";
import type { Calls } from "./calls.js";
import { dataPart, partsOf, textPart } from "./content.js";

export const waitsOf = ({ lifecycle, waits }: RunStatus): Wait[] =>
  lifecycle === "stopping" || lifecycle === "settled" ? [] : waits.filter(({ kind }) => needsOutside(kind));

export function stateOf(status: RunStatus): TaskState {
  if (status.terminalState === "completed") return TaskState.TASK_STATE_COMPLETED;
  if (status.terminalState === "interrupted") return TaskState.TASK_STATE_CANCELED;
  if (status.terminalState) return TaskState.TASK_STATE_FAILED;
  return waitsOf(status).length > 0 ? TaskState.TASK_STATE_INPUT_REQUIRED : TaskState.TASK_STATE_WORKING;
}

function messageOf({ runId, threadId }: RunStatus, messageId: string, role: Role, parts: Part[]): Message {
  const rest = { metadata: undefined, extensions: [], referenceTaskIds: [] };
  return { messageId, contextId: threadId, taskId: runId, role, parts, ...rest };
}

function wordsFor({ id, kind, call, question, event, url }: Wait): string {
  if (kind === "sign_in") return `A person has to sign in: ${url}`;
  if (kind === "question") return question ?? "";
  if (kind === "event") return `Waiting for the event ${event}. Send the data {"waitId": "${id}", "payload": ...}.`;
  const what = `${call?.name} ${call?.argumentsJson}`;
  const asked = kind === "crash" ? `${what} may or may not have run. Run it again?` : `${what} needs approval.`;
  return `${asked} Send the data {"waitId": "${id}", "approved": true or false}. Text decides nothing.`;
}

const dataFor = ({ id, kind, call, question, event, untilTime }: Wait) => ({
  waitId: id,
  kind,
  tool: call?.name,
  arguments: call && parseJson(call.argumentsJson || "{}"),
  question,
  event,
  expires: untilTime,
});

/** Its message's id changes only with what it says. */
export function taskStatusOf(status: RunStatus): TaskStatus {
  const { runId, terminalState, failure, stopReason, updateTime: timestamp } = status;
  const state = stateOf(status);
  const waits = waitsOf(status);
  const ending = failure ? `${failure.code}: ${failure.message}` : stopReason || `The Run ended as ${terminalState}.`;
  const parts =
    waits.length > 0
      ? [textPart(waits.map(wordsFor).join("\n")), dataPart({ waits: waits.map(dataFor) })]
      : terminalState && terminalState !== "completed"
        ? [textPart(ending)]
        : undefined;
  const id = `${runId}:${digestOf(String(state), ...waits.map(({ id }) => id))}`;
  return { state, timestamp, message: parts && messageOf(status, id, Role.ROLE_AGENT, parts) };
}

export const artifactOf = (parts: Part[]): Artifact => ({
  artifactId: "answer",
  name: "answer",
  description: "",
  parts,
  metadata: undefined,
  extensions: [],
});

export async function answerOf(calls: Calls, runId: string): Promise<Part[]> {
  const { text, output } = await calls.answer(runId);
  return partsOf(output ?? textContent(text));
}

/** What was said, without the agent's tool calls. */
async function historyOf(calls: Calls, status: RunStatus, length: number): Promise<Message[]> {
  if (length <= 0) return [];
  const { messages } = await calls.thread(status.runId, 1);
  const said = messages.flatMap(({ role, content, seq }, index) => {
    if (role === "tool" || !(content?.text || content?.json)) return [];
    const from = role === "user" ? Role.ROLE_USER : Role.ROLE_AGENT;
    return messageOf(status, `${status.runId}:${seq}.${index}`, from, partsOf(content));
  });
  return said.slice(-length);
}

export async function taskOf(
  calls: Calls,
  status: RunStatus,
  historyLength = Infinity,
  withArtifacts = true,
): Promise<Task> {
  const answered = withArtifacts && status.terminalState === "completed";
  return {
    id: status.runId,
    contextId: status.threadId,
    status: taskStatusOf(status),
    artifacts: answered ? [artifactOf(await answerOf(calls, status.runId))] : [],
    history: await historyOf(calls, status, historyLength),
    metadata: undefined,
  };
}
