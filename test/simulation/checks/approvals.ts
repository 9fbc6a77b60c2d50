import type { World } from "../world.js";
import { ensure } from "./check.js";

/** No gated call runs without an approval of that call and that definition, by a person or by the policy. */
export function approvals({ history, settings }: World): void {
  for (const run of history.runs.values()) {
    const selectors = [
      ...settings.approvalSelectors,
      ...history.specs.get(run.admission.versionHash).approvalSelectors,
    ];
    ensure(run.verdicts.get(0) !== "deny" || run.modelCalls.length === 0, run, "the policy denied it, and it ran");

    for (const { call, tool, headSeq } of run.toolCalls) {
      const verdict = settings.policy ? run.verdicts.get(call) : "allow";
      ensure(verdict && verdict !== "deny", run, `call ${call} ran without the policy's consent`);
      const selecting = [tool.name, "@all", ...(tool.effect === "read" ? [] : ["@write"])];
      const gated =
        tool.effect === "destructive" || verdict === "ask" || selecting.some((name) => selectors.includes(name));
      if (!gated) continue;

      const approved = run.all("waitOpened").some((wait) => {
        const closing = run.closingOf(wait.seq);
        if (wait.call !== call || wait.toolDigest !== tool.digest || closing?.outcome !== "approved") return false;
        const byPerson = history
          .callsTo("resume")
          .some(
            ({ request }) =>
              request.by === closing.by && request.approved && request.waitId === `${run.runId}:w${wait.seq}`,
          );
        return closing.seq <= headSeq && (byPerson || verdict === "approve");
      });
      ensure(approved, run, `call ${call} ran ${tool.name} without an approval`);
    }
  }
}
