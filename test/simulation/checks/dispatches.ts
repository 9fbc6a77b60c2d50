import type { World } from "../world.js";
import { ensure } from "./check.js";

/** A dispatch admits at most one Run, and a key belongs to one input within its tenant and to none outside it. */
export function dispatches({ history }: World): void {
  const runs = [...history.runs.values()];
  const owners = new Map<string, string>();
  for (const { request, response, error } of history.callsTo("dispatch")) {
    const [run, twin] = runs.filter(
      ({ admission }) => admission.lineage.length === 0 && admission.input?.text === request.input.text,
    );
    ensure(!twin, twin, `it has the same dispatch as ${run?.label}`);
    const conflicts = error?.name === "IdempotencyConflict";
    if (response)
      ensure(response.runId === run?.runId, run, "a dispatch was acknowledged with a Run that is not its own");
    else if (conflicts) ensure(!run, run, "its dispatch was refused");
    else {
      const followsChild = history.runs.get(request.continues)?.admission.lineage.length;
      const excused =
        error?.name === "Unavailable" ||
        (followsChild && error?.name === "InvalidArgument" && !run) ||
        runs.some(({ plant }) => plant && plant.error === error?.name);
      ensure(excused, run, `a dispatch got ${error}`);
      continue;
    }

    const owner = history.run(response?.runId ?? (error as any).runId);
    ensure(owner.scope?.tenant === request.scope.tenant, owner, "another tenant's dispatch led to it");
    if (!request.idempotencyKey) continue;
    const key = `${request.scope.tenant}/${request.idempotencyKey}`;
    ensure((owners.get(key) ?? owner.runId) === owner.runId, owner, `the key ${key} admitted another Run too`);
    owners.set(key, owner.runId);
  }
}
