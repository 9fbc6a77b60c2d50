import assert from "node:assert";
import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { admissionOf } from "../../core/admission.js";
import { check } from "../../core/check.js";
import type { WholeCommit } from "../../core/commit.js";
import { AccessDenied, InvalidArgument, RunWaiting } from "../../core/errors.js";
import { keyedRunId } from "../../core/ids.js";
import { MIB } from "../../core/limits.js";
import type { Spec } from "../../core/spec/schema.js";
import { answerOf, errorOf, settlementOf } from "../../core/views/messages.js";
import type { Admit } from "../../gen/runnel/internal/v1/log.js";
import type { Standing } from "../../gen/runnel/v1/record.js";
import { DispatchRequest } from "../../gen/runnel/v1/runnel.js";
import { readState, wholeRecords, type Target } from "../../platform/read-log.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import { mustHave, type Grant } from "./access.js";
import { follow } from "./follow.js";
import { fitsInReply } from "./paging.js";
import type { Parts } from "./parts.js";
import { checkedContent, idempotencyKey, name, runIdOf } from "./requests.js";

const TEN_YEARS_SECONDS = 3650 * 24 * 60 * 60;

const dispatchSchema = z.object({
  version: name().min(1, "must be a Version's hash or alias"),
  idempotencyKey,
  deadlineSeconds: z.number().positive().max(TEN_YEARS_SECONDS).default(0),
});

/** A Wait for a time ends by itself. Any other needs somebody, who may be the very caller that is waiting here. */
function mustNotWait(runId: string, waitingRunId: string, { lifecycle, waitKinds }: Standing): void {
  if (lifecycle !== "waiting" || waitKinds.every((kind) => kind === "time")) return;
  const message = `Run ${waitingRunId} is waiting (${waitKinds.join(", ")}). \`status\` shows for what, and \`resume\` answers it.`;
  throw new RunWaiting(message, { runId, waitingRunId, waits: [] });
}

export function dispatchCalls(
  parts: Parts,
  publish: GatewayService["publish"],
): Pick<GatewayService, "dispatch" | "ask"> {
  const { log, access, feeds, secret } = parts;
  const specs = new LRUCache<string, Spec>({ maxSize: 64 * MIB });

  async function versionFor(tenant: string, version: string): Promise<[hash: string, spec: Spec]> {
    const cached = specs.get(`${version}/${tenant}`);
    if (cached) return [version, cached];
    const { hash, specJson } = await log.getVersion({ tenant, version });
    const spec = JSON.parse(specJson) as Spec;
    specs.set(`${hash}/${tenant}`, spec, { size: specJson.length + 1024 });
    return [hash, spec];
  }

  async function prepare(
    { caller, reach, ...grant }: Grant,
    request: DispatchRequest,
  ): Promise<{ target: Target; admit: Admit }> {
    if (!reach.tenant) throw new InvalidArgument("A service key must name a Scope with a tenant to dispatch.");
    const { version, idempotencyKey: key, deadlineSeconds } = check(dispatchSchema, request);
    const input = checkedContent("The input", request.input);
    const predecessor = request.continues
      ? await readState(log, { runId: runIdOf(request.continues), reach })
      : undefined;
    const [hash, spec] = await versionFor(reach.tenant, version);
    if (caller.threadId && predecessor?.admission.versionHash !== hash) {
      throw new AccessDenied("A token can only continue its own Thread, with the same Version.");
    }
    // A browser chooses neither the labels that a Run is billed under nor which of the backend's keys it collides with.
    const scope = caller.threadId && predecessor ? { ...grant.scope, labels: predecessor.scope.labels } : grant.scope;
    const runId = key ? keyedRunId(secret, `${reach.tenant}\n${caller.threadId}`, key) : randomUUID();
    return {
      target: { runId, reach },
      admit: admissionOf({ scope, version, input, deadlineSeconds, predecessor }, hash, spec),
    };
  }

  async function admit(target: Target, value: Admit): Promise<boolean> {
    const { stored, standing } = await log.command({ ...target, command: { $case: "admit", value } });
    return stored && standing?.headSeq === 1;
  }

  /** An earlier Run of the Thread that waits for a person holds up the one that was asked for. */
  async function awaitPredecessor(asked: string, target: Target, signal: AbortSignal | undefined): Promise<void> {
    const { settlement, headSeq, admission } = await readState(log, target);
    if (settlement) return;
    if (admission.ancestors[0]) await awaitPredecessor(asked, { ...target, runId: admission.ancestors[0] }, signal);
    const inbox = feeds.join(target.runId);
    try {
      inbox.markStale();
      for await (const { commits, atHead } of follow(log, inbox, target, headSeq - 1, signal)) {
        const last = commits.at(-1);
        if (last && atHead) mustNotWait(asked, target.runId, last.standing);
      }
    } finally {
      inbox.leave();
    }
  }

  return {
    async dispatch(request, context) {
      const prepared = await prepare(await access.authorize(context?.key, "run", request.scope), request);
      return { runId: prepared.target.runId, created: await admit(prepared.target, prepared.admit) };
    },

    async ask({ dispatch: request = DispatchRequest.create(), spec }, context) {
      const { scope } = request;
      const grant = await access.authorize(context?.key, "run", scope);
      mustHave(grant.caller, "read");
      if (spec && request.version) throw new InvalidArgument("Give `spec` or `dispatch.version`, not both.");
      const version = spec
        ? (await publish({ scope, spec, alias: "", context: undefined }, context)).hash
        : request.version;
      const { target, admit: admission } = await prepare(grant, { ...request, version });
      const { runId } = target;

      // Listening before the admission means that a new Run's log never has to be read.
      const inbox = feeds.join(runId);
      const all: WholeCommit[] = [];
      try {
        if (!(await admit(target, admission))) inbox.markStale();
        if (request.continues)
          await awaitPredecessor(runId, { ...target, runId: runIdOf(request.continues) }, context?.signal);
        for await (const { commits, atHead } of follow(log, inbox, target, 0, context?.signal)) {
          for (const commit of commits) all.push(commit);
          const last = all.at(-1);
          if (last && atHead) mustNotWait(runId, runId, last.standing);
        }
      } finally {
        inbox.leave();
      }

      const records = await wholeRecords(log, target, all);
      const settlement = settlementOf(records);
      assert(settlement, `the stream of Run ${runId} ended before it settled`);
      const error = errorOf(runId, settlement);
      if (error) throw error;
      const answer = answerOf(runId, records);
      if (fitsInReply(answer)) return { answer, overflow: undefined };
      return { answer: undefined, overflow: { request: { $case: "answer", value: { scope, runId } } } };
    },
  };
}
