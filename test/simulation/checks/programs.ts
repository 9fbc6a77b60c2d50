import { RUN_CODE } from "../../../core/program.js";
import { toldAfter } from "../scenario/programs.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";

/** However often a program is run, it is told each stored result once and in order. Nothing starts after its end. */
export function programs({ history }: World): void {
  for (const run of history.runs.values()) {
    for (const end of run.all("toolCallFinished").filter(({ name }) => name === RUN_CODE)) {
      const own = run.all("callRequested").flatMap(({ parent, call }) => (parent === end.call ? call!.call : []));
      const results = run.all("toolCallFinished").filter(({ call }) => own.includes(call));
      const starts = [...run.all("toolCallStarted"), ...run.all("waitOpened")].filter(({ call }) => own.includes(call));
      const late = starts.find(({ seq }) => seq > end.seq);
      ensure(!late, run, `call ${late?.call} began after its program had ended`);

      const { text, json } = end.result!;
      if (end.outcome === "ok") {
        const told = results.reduce(
          (before, { call, outcome, result }) =>
            toldAfter(before, own.indexOf(call), outcome, result!.json || result!.text),
          "",
        );
        ensure(JSON.parse(json).result === told, run, `program ${end.call} was not told what the log holds`);
      } else if (end.outcome === "error") {
        ensure(
          /^It (threw|passed a cap)\./.test(text),
          run,
          `program ${end.call} failed for no fault of its own: ${text}`,
        );
        for (const { call } of run.toolCalls.filter(({ call, tool }) => own.includes(call) && tool.effect !== "read")) {
          const line = text.split("\n").find((listed) => listed.startsWith(`${own.indexOf(call) + 1}. `));
          ensure(line && !line.endsWith("not run"), run, `the model was not told that call ${call} ran`);
        }
      }
    }
  }
}
