import type { World } from "../world.js";
import { ensure } from "./check.js";

/** No gated call runs without an approval of that call and that definition, by a person or by the policy. */
export function approvals({ history, settings }: World): void {
  for (const run of history.runs.values()) {
    const selectors = [
      ...settings.approvalSelectors,
      ...history.lineOf(run).flatMap(({ admission }) => history.specs.get(admission.specName).approvalSelectors),
    ];
    ensure(
      run.verdicts.get(0) !== "deny" || run.modelCalls.length + run.all("stepStarted").length === 0,
      run,
      "the policy denied it, and it ran",
    );

    // A child is gated only by its name, as its own calls are gated one by one.
    const children = run.childWaits.map(({ call, seq, child }) => ({
      call,
      headSeq: seq,
      tool: { name: child!.specName, effect: "child", digest: child!.versionHash.slice(0, 16) },
    }));
    for (const { call, tool, headSeq } of [...run.toolCalls, ...children]) {
      const verdict = settings.policy ? run.verdicts.get(call) : "allow";
      ensure(verdict && verdict !== "deny", run, `call ${call} ran without the policy's consent`);
      const selecting = [tool.name, ...({ child: [], read: ["@all"] }[tool.effect] ?? ["@all", "@write"])];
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
