import { TaskState, taskStateToJSON, type Message, type Part, type Task } from "@a2a-js/sdk";
import { stringifyJson } from "../../../core/json.js";
import { partOf } from "../../../core/media.js";
import { parts as partsOf } from "../../../core/parts.js";

const ENDS_BADLY = [TaskState.TASK_STATE_FAILED, TaskState.TASK_STATE_REJECTED, TaskState.TASK_STATE_CANCELED];

const valuesOf = (parts: readonly Part[], kind: "text" | "data" | "url"): unknown[] =>
  parts.flatMap(({ content }) => (content?.$case === kind ? [content.value as unknown] : []));

/** What the agent said. A streamed artifact is kept as its chunks, so the parts of one are joined with nothing. */
function sayingsOf(reply: Task | Message): Part[][] {
  const each = (message: Message | undefined) => message?.parts.map((part) => [part]) ?? [];
  return "messageId" in reply
    ? each(reply)
    : [...reply.artifacts.map(({ parts }) => parts), ...each(reply.status?.message)];
}

/** A task that has come to rest, or a plain reply, as a tool's result. Links are passed on and never followed. */
export function resultOf(reply: Task | Message): unknown {
  const state = "messageId" in reply ? TaskState.TASK_STATE_COMPLETED : (reply.status?.state ?? 0);
  const word = taskStateToJSON(state).replace("TASK_STATE_", "").replace("_", "-").toLowerCase();
  const sayings = sayingsOf(reply);
  const text = sayings.flatMap((parts) => valuesOf(parts, "text").join("") || []).join("\n");
  const taskId = ("messageId" in reply ? reply.taskId : reply.id) || undefined;
  if (ENDS_BADLY.includes(state)) throw new Error(`The remote task ${taskId} ended as ${word}. ${text}`.trim());

  const all = sayings.flat();
  const [data, links] = [valuesOf(all, "data"), valuesOf(all, "url")];
  const result = {
    state: word,
    taskId,
    contextId: reply.contextId || undefined,
    text,
    data: data.length > 1 ? data : data[0],
    links: links.length > 0 ? links : undefined,
  };
  const files = all.flatMap(({ content, mediaType, filename }) =>
    content?.$case === "raw" ? partOf(content.value, mediaType, filename || undefined) : [],
  );
  return files.length > 0 ? partsOf(stringifyJson(result), ...files) : result;
}
