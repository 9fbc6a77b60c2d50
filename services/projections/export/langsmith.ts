import { digestOf } from "../../../core/ids.js";
import { stringifyJson } from "../../../core/json.js";
import { MIB } from "../../../core/limits.js";
import { flatRunOf } from "../../../core/trace/agent-run.js";
import { microTime } from "../../../core/trace/place.js";
import type { SpanChange } from "../../../core/trace/span-fold.js";
import type { Fetch } from "../../../platform/egress/egress.js";
import { post, type Destination } from "./destination.js";
import type { CheckedExports } from "./options.js";

/** As LangSmith's own client does, it makes one create of a run that has ended before it is first sent. */
function bodyOf(changes: readonly SpanChange[], project: string): string {
  const body = { post: [] as object[], patch: [] as object[] };
  for (const { span, began } of changes) {
    const { inputs, serialized, end_time, ...run } = flatRunOf(span);
    const common = {
      ...run,
      // The same microseconds as in its dotted_order, which a whole millisecond at the end must not fall before.
      start_time: microTime(span.startUs),
      end_time: end_time && Math.max(end_time, Math.ceil(span.startUs / 1000)),
      session_name: project,
    };
    if (began) body.post.push({ ...common, inputs, serialized, child_runs: [] });
    else body.patch.push(common);
  }
  return stringifyJson(body);
}

export function langSmithDestination(options: NonNullable<CheckedExports["langsmith"]>, fetch: Fetch): Destination {
  const { apiKey, project, workspaceId = "", content } = options;
  const url = `${options.url.replace(/\/+$/, "")}/runs/batch`;
  const headers = {
    "content-type": "application/json",
    accept: "application/json",
    "x-api-key": apiKey,
    ...(workspaceId && { "x-tenant-id": workspaceId }),
  };
  return {
    name: "langsmith",
    // Another project has none of the creates that this one's updates belong to.
    key: `langsmith.${digestOf(url, workspaceId, project)}`,
    identity: digestOf(apiKey, String(content)),
    content,
    batchSize: 100,
    spanBytesMax: 16 * MIB,
    wants: () => true,
    send: async (changes, signal) => post(fetch, url, headers, bodyOf(changes, project), signal),
  };
}
