import type { Message, Part } from "@a2a-js/sdk";
import { RequestMalformedError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import { z } from "zod";
import { check } from "../../../core/check.js";
import { contentOf } from "../../../core/content.js";
import { IdempotencyConflict } from "../../../core/errors.js";
import { digestOf, RUN_ID } from "../../../core/ids.js";
import { resumeKeyOf } from "../../../core/run/resume.js";
import type { RunState } from "../../../core/run/state.js";
import { fieldsOf } from "../../../core/spec/loose.js";
import { DispatchRequest, ResumeRequest } from "../../../gen/runnel/v1/runnel.js";
import { AGENT_LABEL, MESSAGE_LABEL, type Calls } from "./calls.js";
import { contentOfParts } from "./content.js";
import { waitsOf } from "./tasks.js";

const decisionSchema = z.strictObject({
  waitId: z.string().min(1),
  approved: z.boolean().optional(),
  payload: z.unknown().optional(),
  by: z.string().optional(),
});

const decisionsIn = (parts: readonly Part[]) =>
  parts.flatMap(({ content }) =>
    content?.$case === "data" && "waitId" in fieldsOf(content.value)
      ? [check(decisionSchema, content.value, "A data part with a waitId")]
      : [],
  );

/** The Run that a new task of this context follows. */
async function latestOf(calls: Calls, threadId: string, digest: string): Promise<string> {
  const [latest] = RUN_ID.test(threadId) ? (await calls.list({ threadId, rootsOnly: true }, 1)).runs : [];
  if (!latest) throw new RequestMalformedError("There is no such context. Leave contextId out to begin one.");
  // It would queue behind a task that may be waiting for this very caller.
  if (latest.lifecycle !== "settled" && latest.scope?.labels[MESSAGE_LABEL] !== digest) {
    throw new UnsupportedOperationError(
      `Task ${latest.runId} of this context has not ended. Give its id as taskId, or cancel it.`,
    );
  }
  return latest.runId;
}

async function begin(calls: Calls, { contextId, parts }: Message, digest: string): Promise<string> {
  const { gateway, context, alias } = calls;
  const labels = { [AGENT_LABEL]: alias, [MESSAGE_LABEL]: digest };
  const request = DispatchRequest.create({
    scope: { ...calls.scope, labels },
    version: alias,
    input: contentOfParts(parts),
    idempotencyKey: `a2a:${digest}`,
  });
  const dispatch = async (continues = "") => (await gateway.dispatch({ ...request, continues }, context)).runId;
  if (!contextId) return dispatch();
  try {
    return await dispatch(await latestOf(calls, contextId, digest));
  } catch (error) {
    if (!(error instanceof IdempotencyConflict)) throw error;
    // A repeat finds that the context has moved on, so it is compared with what its twin followed.
    if ((await calls.status(error.runId)).threadId !== contextId) throw error;
    return dispatch((await calls.thread(error.runId, 2)).runIds[0]);
  }
}

/** Words are an answer or a steer by when they come, and their repeat must not become the other. */
async function wasDelivered(calls: Calls, runId: string, key: string): Promise<boolean> {
  const { gateway, context, scope } = calls;
  const { keys } = JSON.parse((await gateway.state({ scope, runId }, context)).stateJson) as RunState;
  const either = [digestOf(key), resumeKeyOf(digestOf(key), "")];
  const used = keys.find((known) => either.includes(known.key));
  // An answer for a descendant is noted here before it is stored there.
  return used?.forwardedTo ? wasDelivered(calls, used.forwardedTo, key) : used !== undefined;
}

/** Stores what a message asks for, and gives its task. A repeat of the message changes nothing. */
export async function deliver(calls: Calls, message: Message | undefined): Promise<string> {
  if (!message?.messageId) throw new RequestMalformedError("The request needs a message with a messageId.");
  const { gateway, context, scope } = calls;
  const { taskId: runId, contextId, parts } = message;
  const digest = digestOf(calls.alias, message.messageId);
  const decisions = decisionsIn(parts);
  if (!runId && decisions.length > 0) throw new RequestMalformedError("A message with a waitId needs its taskId.");
  if (!runId) return begin(calls, message, digest);

  const status = await calls.status(runId);
  if (contextId && contextId !== status.threadId) throw new RequestMalformedError("The task is not of that context.");
  const resume = (fields: Partial<ResumeRequest>) =>
    gateway.resume(ResumeRequest.create({ scope, runId, ...fields }), context);
  for (const { payload, ...decision } of decisions)
    await resume({ ...decision, payload: payload === undefined ? undefined : contentOf(payload) });
  const idempotencyKey = `a2a:${digest}`;
  if (decisions.length > 0 || (await wasDelivered(calls, runId, idempotencyKey))) return runId;

  if (status.lifecycle === "settled" || status.lifecycle === "stopping")
    throw new UnsupportedOperationError("The task has ended. Leave taskId out to begin the next one of its context.");
  const content = contentOfParts(parts);
  const [wait, ...others] = waitsOf(status);
  if (wait?.kind === "question" && others.length === 0) {
    await resume({ payload: content, idempotencyKey });
    return runId;
  }
  return (await gateway.send({ scope, runId, message: content, queue: "steer", idempotencyKey }, context)).runId;
}
