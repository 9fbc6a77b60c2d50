import { z } from "zod";
import { check } from "../../core/check.js";
import { encodeMessage } from "../../core/encode.js";
import { InvalidArgument } from "../../core/errors.js";
import { RUN_ID } from "../../core/ids.js";
import { answerOf, messagesOf } from "../../core/views/messages.js";
import { RunFilter, RunnelServiceDefinition, type FetchRequest } from "../../gen/runnel/v1/runnel.js";
import {
  ancestorsIn,
  readAncestors,
  readCommits,
  readPages,
  readState,
  scopeOf,
  wholeRecords,
} from "../../platform/read-log.js";
import type { MethodDefinition, UnaryMethod } from "../../platform/rpc/service.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import type { Grant } from "./access.js";
import { fitsInReply, PAGE_BYTES, pagesOf, recordsAfter } from "./paging.js";
import { authorizeRun, type Parts } from "./parts.js";
import { readTrace } from "./read-trace.js";
import { labels, limitOf, name, seqOf } from "./requests.js";
import { ownStatus, readEach, readReport, readStatus } from "./tree.js";

type View = Exclude<NonNullable<FetchRequest["request"]>["$case"], "record">;

const known = z.string().refine((word) => word !== "unspecified" && word !== "unrecognized", "is not a known value");
const filterSchema = z.object({
  lifecycle: known.optional(),
  terminalState: known.optional(),
  specName: name(),
  versionHash: name(),
  threadId: z.string().refine((id) => id === "" || RUN_ID.test(id), "must be the id of the Thread's first Run"),
  parentRunId: z.string().refine((id) => id === "" || RUN_ID.test(id), "must be a Run's id"),
  principal: name(),
  labels,
  waitKinds: z.array(known),
});
const pageSizeSchema = z.int().min(1).max(1000).default(50);

export function filterFor({ caller }: Grant, filter = RunFilter.create()): RunFilter {
  check(filterSchema, filter, "filter");
  return { ...filter, threadId: caller.threadId || filter.threadId };
}

/** The views, whatever their size. */
function views(parts: Parts): Pick<GatewayService, View> {
  const { log, scheduler, projections, access } = parts;
  return {
    async status(request, context) {
      const { target } = await authorizeRun(parts, context, "read", request);
      return { status: await readStatus(log, scheduler, target), overflow: undefined };
    },

    async answer(request, context) {
      const { target } = await authorizeRun(parts, context, "read", request);
      return {
        answer: answerOf(target.runId, await wholeRecords(log, target, await readCommits(log, target))),
        overflow: undefined,
      };
    },

    async report(request, context) {
      const { target } = await authorizeRun(parts, context, "read", request);
      return { report: await readReport(log, target, request.childDepth), overflow: undefined };
    },

    async trace(request, context) {
      const { target } = await authorizeRun(parts, context, "read", request);
      return { traceJson: await readTrace(log, target), overflow: undefined };
    },

    async usage(request, context) {
      const grant = await access.authorize(context?.key, "read", request.scope);
      const filter = filterFor(grant, request.filter);
      return {
        ...(await projections.usage({ tenant: grant.reach.tenant, filter, groupBy: request.groupBy })),
        overflow: undefined,
      };
    },

    async thread(request, context) {
      const { target } = await authorizeRun(parts, context, "read", request);
      const limit = limitOf(request.limit);
      const commits = await readCommits(log, target);
      const runs = [
        { runId: target.runId, messages: messagesOf(target.runId, await wholeRecords(log, target, commits)) },
      ];
      // The link between Runs is checked on reading too, whatever the caller may reach.
      const reach = { tenant: scopeOf(commits).tenant, threadId: "" };
      for await (const earlier of readAncestors(log, reach, limit > 1 ? ancestorsIn(commits) : [])) {
        const { runId } = earlier.target;
        if (
          runs.push({ runId, messages: messagesOf(runId, await wholeRecords(log, earlier.target, earlier.commits)) }) >=
          limit
        )
          break;
      }
      runs.reverse();
      return {
        messages: runs.flatMap(({ messages }) => messages),
        runIds: runs.map(({ runId }) => runId),
        overflow: undefined,
      };
    },

    async list(request, context) {
      const grant = await access.authorize(context?.key, "read", request.scope);
      const { runs, waitingRunIds, nextPageToken } = await projections.list({
        tenant: grant.reach.tenant,
        filter: filterFor(grant, request.filter),
        pageSize: check(pageSizeSchema, request.pageSize, "pageSize"),
        pageToken: request.pageToken,
      });
      const statuses = await readEach(waitingRunIds, async (runId) => {
        const target = { runId, reach: grant.reach };
        return ownStatus(log, target, await readState(log, target));
      });
      const waits = new Map(statuses.map((status) => [status.runId, status.waits]));
      for (const run of runs) run.waits = waits.get(run.runId) ?? [];
      return { runs, nextPageToken, overflow: undefined };
    },
  };
}

export function readCalls(parts: Parts): Pick<GatewayService, View | "state" | "records" | "fetch"> {
  const { log } = parts;
  const whole = views(parts);

  function fitted<Name extends View>(view: Name): GatewayService[Name] {
    const method: UnaryMethod = async (request, context) => {
      const response = (await (whole[view] as UnaryMethod)(request, context)) as object;
      if (fitsInReply(response)) return response;
      return {
        ...RunnelServiceDefinition.methods[view].responseType.create(),
        overflow: { request: { $case: view, value: request } },
      };
    };
    return method as GatewayService[Name];
  }

  return {
    status: fitted("status"),
    answer: fitted("answer"),
    thread: fitted("thread"),
    report: fitted("report"),
    list: fitted("list"),
    usage: fitted("usage"),
    trace: fitted("trace"),

    async state(request, context) {
      return log.state((await authorizeRun(parts, context, "read", request)).target);
    },

    async records(request, context) {
      const { target } = await authorizeRun(parts, context, "read", request);
      const [after, limit] = [seqOf(request.after), limitOf(request.limit)];
      const { value: page } = await readPages(log, target, after).next();
      const [fitting = []] = pagesOf(recordsAfter(after, page?.commits ?? []));
      const records = fitting.slice(0, limit);
      return {
        records,
        more: Boolean(page?.more) || (records.at(-1)?.seq ?? 0) < (page?.commits.at(-1)?.standing.headSeq ?? 0),
      };
    },

    async *fetch({ request }, context) {
      let data: Uint8Array;
      if (!request) {
        await parts.access.authorize(context?.key, "read");
        throw new InvalidArgument("Fetch needs the `overflow` of a reply, or a Record's `blob`.");
      } else if (request.$case === "record") {
        const { target } = await authorizeRun(parts, context, "read", request.value);
        ({ data } = await log.readBlob({ ...target, hash: request.value.blob?.hash ?? "" }));
      } else {
        const { responseType }: MethodDefinition = RunnelServiceDefinition.methods[request.$case];
        data = encodeMessage(responseType, await (whole[request.$case] as UnaryMethod)(request.value, context));
      }
      for (let start = 0; start < data.length; start += PAGE_BYTES)
        yield { chunk: data.subarray(start, start + PAGE_BYTES) };
    },
  };
}
