import { check } from "../../../core/check.js";
import { AccessDenied, InvalidArgument } from "../../../core/errors.js";
import { runNotFound } from "../../../core/run/decide.js";
import type { EraseRequest } from "../../../gen/runnel/v1/runnel.js";
import type { GatewayService, LogService } from "../../../platform/rpc/services.js";
import type { Parts } from "../parts.js";
import { name, runIdOf } from "../requests.js";
import type { Eraser, Subject } from "./eraser.js";

/** `reached` is the caller's tenant, or empty for all. */
async function subjectsOf(log: LogService, reached: string, asked: EraseRequest["subject"]): Promise<Subject[]> {
  if (!asked) throw new InvalidArgument("`erase` needs one of `runId`, `thread` and `tenant`.");
  if (asked.$case === "tenant") {
    const tenant = check(name().min(1, "must not be empty"), asked.value, "tenant");
    if (reached && reached !== tenant) throw new AccessDenied("This call's key or Scope belongs to another tenant.");
    return [{ tenant }];
  }
  const runId = runIdOf(asked.value);
  const { found, tenant, threadId, rootRunId, corrupt } = await log.inspect({ runId, tenant: reached });
  if (!found) throw runNotFound(runId);
  const [tree, thread] = [
    { tenant, threadId, runId },
    { tenant, threadId },
  ];
  // A Thread's Runs are found in the read models, which may have left a corrupt one out.
  if (asked.$case === "thread") return corrupt && !rootRunId ? [tree, thread] : [thread];
  // Erasing more than was asked for could not be undone.
  if (rootRunId)
    throw new InvalidArgument(
      `Run ${runId} is a child, whose input and result are in its parent's log too. Erase its root, ${rootRunId}.`,
    );
  return [tree];
}

export function eraseCall({ access, log, projections }: Parts, eraser: Eraser): Pick<GatewayService, "erase"> {
  return {
    async erase(request, context) {
      const { reach } = await access.authorize(context?.key, "admin", request.scope);
      let runs = 0;
      for (const subject of await subjectsOf(log, reach.tenant, request.subject)) runs += await eraser.erase(subject);
      await projections.catchUp({});
      return { runs };
    },
  };
}
