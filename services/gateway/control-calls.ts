import { z } from "zod";
import { successorAdmissionOf } from "../../core/admission.js";
import { check } from "../../core/check.js";
import { digestOf, entryId, successorId } from "../../core/ids.js";
import type { Admit } from "../../gen/runnel/internal/v1/log.js";
import { readState } from "../../platform/read-log.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import { authorizeRun, type Parts } from "./parts.js";
import { checkedContent, idempotencyKey, name, words } from "./requests.js";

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

/** Each of these is one command, which the log service decides against the Run's head. */
export function controlCalls(parts: Parts): Pick<GatewayService, "resume" | "send" | "interrupt"> {
  const { log } = parts;
  return {
    async resume(request, context) {
      const { target, scope } = await authorizeRun(parts, context, "approve", request);
      const { idempotencyKey: key, ...decision } = check(resumeSchema, request);
      const payload = request.payload && checkedContent("The payload", request.payload);
      const value = { ...decision, payload, principal: scope.principal, key: keyDigestOf(key) };
      await log.command({ ...target, command: { $case: "resume", value } });
      return {};
    },

    async interrupt(request, context) {
      const { target, scope } = await authorizeRun(parts, context, "run", request);
      const value = { ...check(interruptSchema, request), principal: scope.principal };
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
        const { entry } = await log.command({
          ...target,
          runId,
          command: { $case: "send", value: { message, successor } },
        });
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
