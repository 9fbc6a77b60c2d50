import type * as a2a from "@a2a-js/sdk";
import {
  PushNotificationNotSupportedError,
  TaskNotCancelableError,
  UnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import type { A2ARequestHandler } from "@a2a-js/sdk/server";
import type { Calls } from "./calls.js";
import { deliver } from "./delivery.js";
import { listTasks } from "./listing.js";
import { isWorking, rested, updates } from "./progress.js";
import { taskOf } from "./tasks.js";

/** A call that is not interruptible can take minutes to end. The task is then given back still working. */
const CANCEL_WAIT_MS = 5000;

const noPush = () => Promise.reject(new PushNotificationNotSupportedError());

/** A2A's methods for one request. It keeps nothing: a task is a Run, and a context is a Thread. */
export class Peer implements A2ARequestHandler {
  /** The SDK flattens what a method throws, so the route takes it from here. */
  failure: unknown;

  constructor(
    private readonly callsFor: (tenant: string) => Calls,
    readonly getAgentCard: () => Promise<a2a.AgentCard>,
  ) {}

  sendMessage(request: a2a.SendMessageRequest): Promise<a2a.Task> {
    return this.#as(request, async (calls) => {
      const { returnImmediately, historyLength } = request.configuration ?? {};
      const status = await this.#accept(calls, request);
      return taskOf(calls, returnImmediately ? status : await rested(calls, status), historyLength);
    });
  }

  async *sendMessageStream(request: a2a.SendMessageRequest): AsyncGenerator<a2a.StreamResponse, void, undefined> {
    const calls = this.callsFor(request.tenant);
    const status = await this.#accept(calls, request);
    yield { payload: { $case: "task", value: await taskOf(calls, status, request.configuration?.historyLength) } };
    if (isWorking(status)) yield* updates(calls, status);
  }

  async *resubscribe({ tenant, id }: a2a.SubscribeToTaskRequest): AsyncGenerator<a2a.StreamResponse, void, undefined> {
    const calls = this.callsFor(tenant);
    const status = await calls.status(id);
    if (status.lifecycle === "settled") throw new UnsupportedOperationError("The task has ended. GetTask gives it.");
    yield { payload: { $case: "task", value: await taskOf(calls, status) } };
    yield* updates(calls, status);
  }

  getTask(request: a2a.GetTaskRequest): Promise<a2a.Task> {
    return this.#as(request, async (calls) => taskOf(calls, await calls.status(request.id), request.historyLength));
  }

  listTasks(request: a2a.ListTasksRequest): Promise<a2a.ListTasksResponse> {
    return this.#as(request, (calls) => listTasks(calls, request));
  }

  cancelTask(request: a2a.CancelTaskRequest): Promise<a2a.Task> {
    return this.#as(request, async (calls) => {
      const { gateway, scope, context } = calls;
      await gateway.interrupt({ scope, runId: request.id, reason: "Its A2A client cancelled it.", by: "" }, context);
      const stopping = await calls.status(request.id);
      const late = AbortSignal.timeout(CANCEL_WAIT_MS);
      const status = await rested(calls, stopping, late).catch((error: unknown) => {
        if (!late.aborted) throw error;
        return stopping;
      });
      if (status.terminalState && status.terminalState !== "interrupted")
        throw new TaskNotCancelableError(`The task has already ended as ${status.terminalState}.`);
      return taskOf(calls, status, 0);
    });
  }

  getAuthenticatedExtendedAgentCard = () => Promise.reject(new UnsupportedOperationError("It has only the one card."));
  createTaskPushNotificationConfig = noPush;
  getTaskPushNotificationConfig = noPush;
  listTaskPushNotificationConfigs = noPush;
  deleteTaskPushNotificationConfig = noPush;

  async #accept(calls: Calls, { message, configuration }: a2a.SendMessageRequest) {
    if (configuration?.taskPushNotificationConfig) await noPush();
    return calls.status(await deliver(calls, message));
  }

  async #as<Result>({ tenant }: { tenant: string }, method: (calls: Calls) => Promise<Result>): Promise<Result> {
    try {
      return await method(this.callsFor(tenant));
    } catch (error) {
      throw (this.failure = error);
    }
  }
}
