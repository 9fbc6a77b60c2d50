import { TaskState, type Part, type StreamResponse } from "@a2a-js/sdk";
import type { Record } from "../../../gen/runnel/v1/record.js";
import type { RunStatus } from "../../../gen/runnel/v1/view.js";
import type { Calls } from "./calls.js";
import { textPart } from "./content.js";
import { answerOf, artifactOf, stateOf, taskStatusOf } from "./tasks.js";

const CHANGES_STATE = ["waitOpened", "waitClosed", "descendantWaiting", "stopRequested", "runSettled"];
const changesState = ({ body }: Record): boolean => CHANGES_STATE.includes(body?.$case ?? "");

export const isWorking = (status: RunStatus): boolean => stateOf(status) === TaskState.TASK_STATE_WORKING;

/** The status once the task has ended or needs input. */
export async function rested(calls: Calls, status: RunStatus, signal = calls.context.signal): Promise<RunStatus> {
  if (!isWorking(status)) return status;
  const { gateway, context, scope } = calls;
  const { runId, headSeq: after } = status;
  for await (const { records } of gateway.stream({ scope, runId, after }, { key: context.key, signal })) {
    if (!records.some(changesState)) continue;
    const now = await calls.status(runId);
    if (!isWorking(now)) return now;
  }
  return calls.status(runId);
}

/** The one artifact as a stream's reader holds it. Each model call begins it anew, and the answer ends it. */
class Draft {
  #text = "";

  constructor(private readonly status: RunStatus) {}

  add(text: string): StreamResponse {
    const append = this.#text !== "";
    this.#text += text;
    return this.#update([textPart(text)], append, false);
  }

  restart(): void {
    this.#text = "";
  }

  finish(answer: Part[]): StreamResponse {
    const said = this.#text !== "" && answer.length === 1 && answer[0]?.content?.value === this.#text;
    return this.#update(said ? [textPart("")] : answer, said, true);
  }

  #update(parts: Part[], append: boolean, lastChunk: boolean): StreamResponse {
    const { runId: taskId, threadId: contextId } = this.status;
    const value = { taskId, contextId, artifact: artifactOf(parts), append, lastChunk, metadata: undefined };
    return { payload: { $case: "artifactUpdate", value } };
  }
}

/** What happens to a task after `status`, until it ends or next needs input. */
export async function* updates(calls: Calls, status: RunStatus): AsyncGenerator<StreamResponse> {
  const { gateway, context, scope } = calls;
  const { runId, threadId: contextId } = status;
  const draft = new Draft(status);
  let shown = taskStatusOf(status).message?.messageId;
  for await (const { events } of gateway.watch({ scope, runId, after: String(status.headSeq) }, context)) {
    // A Wait of a descendant can close without a Record here, so one that is open is looked at whenever the log is.
    let changed = shown !== undefined;
    for (const { event } of events) {
      if (event?.$case === "delta") {
        if (event.value.text) yield draft.add(event.value.text);
      } else if (event?.$case !== "record" || event.value.body?.$case === "modelCallStarted") draft.restart();
      else changed ||= changesState(event.value);
    }
    if (!changed) continue;
    const now = await calls.status(runId);
    const next = taskStatusOf(now);
    if (next.message?.messageId === shown && now.lifecycle !== "settled") continue;
    shown = next.message?.messageId;
    if (now.terminalState === "completed") yield draft.finish(await answerOf(calls, runId));
    yield {
      payload: { $case: "statusUpdate", value: { taskId: runId, contextId, status: next, metadata: undefined } },
    };
    if (!isWorking(now)) return;
  }
}
