import assert from "node:assert";
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { admissionOf } from "../../core/admission.js";
import { check } from "../../core/check.js";
import type { WholeCommit } from "../../core/commit.js";
import { AccessDenied, InvalidArgument, RunWaiting } from "../../core/errors.js";
import { keyedRunId } from "../../core/ids.js";
import { needsOutside } from "../../core/run/state.js";
import { answerOf, errorOf, settlementOf } from "../../core/views/messages.js";
import type { Admit } from "../../gen/runnel/internal/v1/log.js";
import type { Standing } from "../../gen/runnel/v1/record.js";
import { DispatchRequest } from "../../gen/runnel/v1/runnel.js";
import { readState, unlessGone, wholeRecords, type Target } from "../../platform/read-log.js";
import type { CallContext } from "../../platform/rpc/service.js";
import type { GatewayService, LogService } from "../../platform/rpc/services.js";
import { mustHave, type Grant } from "./access.js";
import { follow } from "./follow.js";
import { fitsInReply } from "./paging.js";
import type { Parts } from "./parts.js";
import { checkedContent, idempotencyKey, name, runIdOf } from "./requests.js";
import { openDescendants } from "./tree.js";
import { VersionCache } from "./version-cache.js";

const TEN_YEARS_SECONDS = 3650 * 24 * 60 * 60;

const dispatchSchema = z.object({
  version: name().min(1, "must be a Version's hash or alias"),
  idempotencyKey,
  deadlineSeconds: z.number().positive().max(TEN_YEARS_SECONDS).default(0),
  priority: z.int().min(-100).max(100),
  // The W3C's rule for a trace context that is malformed is to do without it.
  traceparent: z
    .string()
    .regex(/^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$/)
    .catch(""),
  tracestate: name(512).catch(""),
});

/** Whoever must answer a Wait may be the very caller that is waiting here. `news` is what has come since last time. */
async function mustNotWait(
  log: LogService,
  runId: string,
  target: Target,
  head: Standing | undefined,
  news: WholeCommit[],
): Promise<void> {
  if (!head || head.waitKinds.length === 0) return;
  let kinds = head.lifecycle === "waiting" ? head.waitKinds.filter(needsOutside) : [];
  const noted =
    news.length === 0 || news.some(({ records }) => records.some(({ body }) => body?.$case === "descendantWaiting"));
  if (kinds.length === 0 && noted && head.waitKinds.includes("child")) {
    const below = await openDescendants(log, target, await readState(log, target));
    kinds = below.flatMap(({ waits }) => waits.map(({ kind }) => kind)).filter(needsOutside);
  }
  if (kinds.length === 0) return;
  const message = `Run ${target.runId} is waiting (${[...new Set(kinds)].join(", ")}). \`status\` shows for what, and \`resume\` answers it.`;
  throw new RunWaiting(message, { runId, waitingRunId: target.runId, waits: [] });
}

export function dispatchCalls(
  parts: Parts,
  publish: GatewayService["publish"],
): Pick<GatewayService, "dispatch" | "ask"> {
  const { log, access, feeds, secret, backlog } = parts;
  const versions = new VersionCache(log);

  async function prepare(
    { caller, reach, ...grant }: Grant,
    request: DispatchRequest,
    context: CallContext | undefined,
  ): Promise<{ target: Target; admit: Admit }> {
    if (!reach.tenant) throw new InvalidArgument("A service key must name a Scope with a tenant to dispatch.");
    const traced = request.traceparent ? request : { ...request, ...context?.trace };
    const { idempotencyKey: key, ...asked } = check(dispatchSchema, traced);
    const input = checkedContent("The input", request.input);
    const predecessor = request.continues
      ? await readState(log, { runId: runIdOf(request.continues), reach })
      : undefined;
    const { hash, spec } = await versions.get(reach.tenant, asked.version);
    if (caller.threadId && predecessor?.admission.versionHash !== hash) {
      throw new AccessDenied("A token can only continue its own Thread, with the same Version.");
    }
    // A browser chooses neither the labels that a Run is billed under nor which of the backend's keys it collides with.
    const scope = caller.threadId && predecessor ? { ...grant.scope, labels: predecessor.scope.labels } : grant.scope;
    const { priority } = caller.threadId && predecessor ? predecessor.admission : asked;
    const runId = key ? keyedRunId(secret, `${reach.tenant}\n${caller.threadId}`, key) : randomUUID();
    return {
      target: { runId, reach },
      admit: admissionOf({ scope, input, predecessor, ...asked, priority }, { hash, spec }),
    };
  }

  async function admit(target: Target, value: Admit): Promise<boolean> {
    const { stored, standing } = await backlog.admit(value, { command: { $case: "admit", value }, ...target });
    return stored && standing?.headSeq === 1;
  }

  /** An earlier Run of the Thread that waits for a person holds up the one that was asked for. */
  async function awaitPredecessor(asked: string, target: Target, signal: AbortSignal | undefined): Promise<void> {
    const { settlement, headSeq, admission } = await readState(log, target);
    if (settlement) return;
    if (admission.ancestors[0])
      await awaitPredecessor(asked, { ...target, runId: admission.ancestors[0] }, signal).catch(unlessGone);
    const inbox = feeds.join(target.runId);
    try {
      inbox.markStale();
      let head: Standing | undefined;
      for await (const { commits, atHead } of follow(log, inbox, target, headSeq - 1, signal)) {
        const news = head ? commits : [];
        head = commits.at(-1)?.standing ?? head;
        if (atHead) await mustNotWait(log, asked, target, head, news);
      }
    } finally {
      inbox.leave();
    }
  }

  return {
    async dispatch(request, context) {
      const prepared = await prepare(await access.authorize(context?.key, "run", request.scope), request, context);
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
      const { target, admit: admission } = await prepare(grant, { ...request, version }, context);
      const { runId } = target;

      // Listening before the admission means that a new Run's log never has to be read.
      const inbox = feeds.join(runId, "outcome");
      const all: WholeCommit[] = [];
      try {
        if (!(await admit(target, admission))) inbox.markStale();
        if (request.continues)
          await awaitPredecessor(runId, { ...target, runId: runIdOf(request.continues) }, context?.signal).catch(
            unlessGone,
          );
        for await (const { commits, atHead } of follow(log, inbox, target, 0, context?.signal)) {
          for (const commit of commits) all.push(commit);
          const head = all.at(-1)?.standing;
          if (atHead && head?.waitKinds.length) await mustNotWait(log, runId, target, head, commits);
        }
      } finally {
        inbox.leave();
      }

      // The key may have been revoked while the Run went on.
      await access.authorize(context?.key, "read");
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
