import type { World } from "../world.js";
import { ensure, hasRepeats } from "./check.js";

/** Guarantee 6: a model never receives a tool call without its result, in this Run or a later one of the Thread. */
export function pairedHistory({ history }: World): void {
  for (const run of history.runs.values()) {
    for (const { request } of run.modelCalls) {
      const owed: { id: string; name: string }[] = [];
      const ids: string[] = [];
      for (const message of request.messages) {
        if (message.role === "tool") {
          const call = owed.shift();
          ensure(
            call?.id === message.toolCallId && call.name === message.name,
            run,
            "the model got a result out of place",
          );
          continue;
        }
        ensure(owed.length === 0, run, "the model got a call without its result");
        if (message.role === "assistant") owed.push(...message.toolCalls);
        ids.push(...owed.map(({ id }) => id));
      }
      ensure(owed.length === 0, run, "the model got a call without its result");
      ensure(!hasRepeats(["", ...ids]), run, "the model got a call id that is empty or repeats");
      ensure((request.messages.at(-1)?.role ?? "assistant") !== "assistant", run, "the model got nothing to answer");
    }
  }
}
