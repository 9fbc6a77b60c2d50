import { TaskState, type ListTasksRequest, type ListTasksResponse } from "@a2a-js/sdk";
import { RequestMalformedError } from "@a2a-js/sdk/errors";
import { RUN_ID } from "../../../core/ids.js";
import type { RunFilter } from "../../../gen/runnel/v1/runnel.js";
import { readEach } from "../tree.js";
import { AGENT_LABEL, type Calls } from "./calls.js";
import { stateOf, taskOf } from "./tasks.js";

const PAGE_SIZE = 50;
const PAGE_SIZE_MAX = 100;

/** The narrowest filter that has every Run of the state. A task is never in a state that is not here. */
const FILTERS: Partial<Record<TaskState, Partial<RunFilter>>> = {
  [TaskState.TASK_STATE_UNSPECIFIED]: {},
  [TaskState.TASK_STATE_WORKING]: {},
  [TaskState.TASK_STATE_INPUT_REQUIRED]: { waitKinds: ["approval", "question", "event", "crash", "child", "sign_in"] },
  [TaskState.TASK_STATE_COMPLETED]: { terminalState: "completed" },
  [TaskState.TASK_STATE_CANCELED]: { terminalState: "interrupted" },
  [TaskState.TASK_STATE_FAILED]: { lifecycle: "settled" },
};

/** What the read models cannot filter by is taken out of each page, which may therefore be short. */
export async function listTasks(calls: Calls, request: ListTasksRequest): Promise<ListTasksResponse> {
  const { contextId, status: state, pageSize = PAGE_SIZE, pageToken, historyLength = 0, includeArtifacts } = request;
  const afterMs = request.statusTimestampAfter ? Date.parse(request.statusTimestampAfter) : 0;
  if (!(pageSize >= 1 && pageSize <= PAGE_SIZE_MAX))
    throw new RequestMalformedError(`pageSize must be from 1 to ${PAGE_SIZE_MAX}.`);
  if (Number.isNaN(afterMs)) throw new RequestMalformedError("statusTimestampAfter must be an ISO 8601 time.");
  if (state === TaskState.UNRECOGNIZED) throw new RequestMalformedError("status is not a task's state.");
  if (!FILTERS[state] || (contextId && !RUN_ID.test(contextId)))
    return { tasks: [], nextPageToken: "", pageSize, totalSize: 0 };

  const filter = { ...FILTERS[state], threadId: contextId, rootsOnly: true, labels: { [AGENT_LABEL]: calls.alias } };
  const [{ runs, nextPageToken = "" }, total] = await Promise.all([
    calls.list(filter, pageSize, pageToken),
    calls.count(filter),
  ]);
  const found = await readEach(
    runs.filter(({ updateTime = "" }) => Date.parse(updateTime) >= afterMs).map(({ runId }) => runId),
    async (runId) => {
      const status = await calls.status(runId);
      return state && stateOf(status) !== state ? [] : [await taskOf(calls, status, historyLength, !!includeArtifacts)];
    },
  );
  const tasks = found.flat();
  return { tasks, nextPageToken, pageSize, totalSize: pageToken || nextPageToken ? total : tasks.length };
}
