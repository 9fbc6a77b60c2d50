import { z } from "zod";
import { successorAdmissionOf } from "../../core/admission.js";
import { check } from "../../core/check.js";
import { InvalidArgument } from "../../core/errors.js";
import { digestOf, entryId, parseWaitId, successorId } from "../../core/ids.js";
import { resumeKeyOf } from "../../core/run/resume.js";
import { needsOutside, type RunState } from "../../core/run/state.js";
import type { Admit, Resume } from "../../gen/runnel/internal/v1/log.js";
import { readState, type Target } from "../../platform/read-log.js";
import type { GatewayService, LogService } from "../../platform/rpc/services.js";
import { authorizeRun, type Parts } from "./parts.js";
import { checkedContent, idempotencyKey, name, words } from "./requests.js";
import { openDescendants, unlessUnreadable } from "./tree.js";

const resumeSchema = z.object({
  waitId: name(),
  approved: z.boolean().optional(),
  event: words(256),
  by: name(),
  idempotencyKey,
});
const interruptSchema = z.object({ reason: words(2000), by: name() });
const sendSchema = z.object({ queue: z.enum(["unspecified", "steer", "followUp", "nextRun"]), idempotencyKey });

const keyDigestOf = (key: string): string => key && digestOf(key);

/** The Run that an answer is for: the one that was named, or the descendant that has the Wait. */
async function addresseeOf(log: LogService, target: Target, { waitId, event, key }: Resume): Promise<string> {
  if (waitId) {
    const runId = parseWaitId(waitId)?.runId ?? target.runId;
    if (runId === target.runId) return runId;
    // An id from anywhere else is refused by the Run that was named, as any unknown one is.
    const owner = await readState(log, { runId, reach: undefined }).catch(unlessUnreadable);
    if (!owner?.admission.lineage.includes(target.runId)) return target.runId;
    await readState(log, target);
    return runId;
  }
  const state = await readState(log, target);
  const resumeKey = resumeKeyOf(key, event);
  const addresseeIn = ({ keys, runId }: RunState): string | undefined => {
    const used = keys.find((known) => known.key === resumeKey);
    return used && (used.forwardedTo ?? runId);
  };
  const isFor = ({ waits }: RunState): boolean =>
    waits.some((wait) => (event ? wait.event === event : needsOutside(wait.kind)));
  const known = addresseeIn(state) ?? (event && isFor(state) ? state.runId : undefined);
  if (known) return known;

  const waiting = [state, ...(await openDescendants(log, target, state))].filter(isFor);
  if (!event && waiting.length > 1) throw new InvalidArgument("`waitId` is needed whenever several Waits are open.");
  const { runId } = waiting[0] ?? state;
  if (runId === state.runId || !resumeKey) return runId;
  // The choice is stored first, so that a repeat goes the same way even after that descendant has settled.
  await log.command({ ...target, command: { $case: "forwardAnswer", value: { key: resumeKey, runId } } });
  return addresseeIn(await readState(log, target)) ?? runId;
}

/** Each of these is one command, which the log service decides against the Run's head. */
export function controlCalls(parts: Parts): Pick<GatewayService, "resume" | "send" | "interrupt"> {
  const { log } = parts;
  return {
    async resume(request, context) {
      const { target, scope } = await authorizeRun(parts, context, "approve", request);
      const { idempotencyKey: key, ...decision } = check(resumeSchema, request);
      const payload = request.payload && checkedContent("The payload", request.payload);
      const value = { ...decision, payload, principal: scope.principal, key: keyDigestOf(key) };
      await log.command({
        ...target,
        runId: await addresseeOf(log, target, value),
        command: { $case: "resume", value },
      });
      return {};
    },

    async interrupt(request, context) {
      const { target, scope } = await authorizeRun(parts, context, "run", request);
      const value = { ...check(interruptSchema, request), principal: scope.principal, failure: undefined };
      await log.command({ ...target, command: { $case: "interrupt", value } });
      return {};
    },

    async send(request, context) {
      const { target, scope } = await authorizeRun(parts, context, "run", request);
      const checked = check(sendSchema, request);
      const queue = checked.queue === "unspecified" ? "steer" : checked.queue;
      const content = checkedContent("The message", request.message);
      const { principal } = scope;
      const digest = digestOf(queue, content.text, content.json);
      const message = { queue, message: content, principal, key: keyDigestOf(checked.idempotencyKey), digest } as const;

      // A Run that passes a message on always will, so a repeat follows the same chain and finds its key.
      let { runId } = target;
      for (let successor: Admit | undefined; ; runId = successorId(runId)) {
        const send = { ...target, runId, command: { $case: "send", value: { message, successor } } } as const;
        const entry: number = (await (successor ? parts.backlog.admit(successor, send) : log.command(send))).entry;
        if (entry === 0) {
          successor = successorAdmissionOf(await readState(log, { ...target, runId }));
          continue;
        }
        const queued = { entryId: entryId(runId, entry), runId };
        if (successor)
          await log.command({ ...target, command: { $case: "noteForward", value: { ...queued, principal } } });
        return queued;
      }
    },
  };
}
