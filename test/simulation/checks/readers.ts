import type { Fact, Reader, RunHistory } from "../history.js";
import type { World } from "../world.js";
import { ensure } from "./check.js";

const isKept = ({ outcome, text, compaction }: Fact<"modelCallFinished">): boolean =>
  !compaction && (outcome === "ok" || (outcome === "cancelled" && text !== ""));

/** Of a workflow, or an agent with a schema, only the output counts as said. */
function wordsIn({ admission }: RunHistory, fact: Fact): string {
  if (fact.type === "outputProduced") return fact.output!.json || fact.output!.text;
  return fact.type === "modelCallFinished" && !admission.structured && isKept(fact) ? fact.text : "";
}

function checkLiveText({ run, events }: Reader): void {
  let [text, reasoning] = ["", ""];
  for (const { event } of events) {
    if (event?.$case === "delta") [text, reasoning] = [text + event.value.text, reasoning + event.value.reasoning];
    else if (event?.$case === "reset") text = reasoning = "";
    else if (event?.$case === "record") {
      const fact = run.facts[event.value.seq - 1];
      if (fact?.type !== "modelCallFinished") continue;
      const same = isKept(fact) ? text === fact.text && reasoning === fact.reasoning : text + reasoning === "";
      ensure(same, run, `a watcher holds other words than Record ${fact.seq}`);
      text = reasoning = "";
    }
  }
}

/** However often its stream breaks, a reader gets the whole log once, in order, and ends with the same words. */
export function readers({ history }: World): void {
  for (const reader of history.readers) {
    const { run, method, after, error } = reader;
    const { settlement, plant } = run;
    const isWhole = settlement && !plant;
    const facts = run.facts.slice(after);

    if (method === "streamText") {
      const text = facts.map((fact) => wordsIn(run, fact)).join("");
      ensure(
        isWhole ? reader.text === text : text.startsWith(reader.text),
        run,
        "streamText gave other words than the log",
      );
    } else {
      const watched = reader.events.flatMap(({ event }) => (event?.$case === "record" ? event.value : []));
      // A live Commit reaches readers without being folded, so they may see a planted Record before the refusal.
      const got = [...reader.records, ...watched].filter(({ seq }) => !plant || seq <= run.facts.length);
      const inOrder = got.every(
        ({ seq, body }, index) => seq === facts[index]?.seq && body?.$case === facts[index].type,
      );
      ensure(
        inOrder && (!isWhole || got.length === facts.length),
        run,
        `a ${method} after ${after} gave [${got.map(({ seq }) => seq)}]`,
      );
      checkLiveText(reader);
    }

    if (!isWhole) continue;
    const throws = method === "streamText" && settlement.terminalState !== "completed";
    const due = throws ? (settlement.terminalState === "failed" ? "RunFailed" : "RunAborted") : undefined;
    ensure(error?.name === due, run, `a ${method} ended with ${error ?? "no error"}`);
  }
}
