import type { RunState } from "../../../core/run/state.js";
import type { OutsideTool } from "../../../core/spec/outside-tools.js";
import { toolOfA2a } from "../a2a/a2a-tool.js";
import { toolOfHttp } from "../http/http-tool.js";
import type { Runtime } from "../runtime.js";
import type { Soon } from "../soon.js";
import type { Tool } from "./tool.js";

/** What one entry of a Spec stands for, now and for one Scope. */
export interface Offering {
  /** The very same list as long as nothing changes, which saves making the prompt again. */
  tools: readonly Tool[];
  /** Whether they are the operator's, which a tenant must be permitted. */
  operators: boolean;
  /** Which of them the entry grants; all unless set. */
  grants?: (name: string) => boolean;
}

/** Specs are cached, so a tool that one defines wholly is made once, and its schema compiled once. */
const defined = new WeakMap<OutsideTool, Offering>();

function once<Entry extends OutsideTool>(entry: Entry, toolOf: (entry: Entry) => Tool): Offering {
  const offering = defined.get(entry) ?? { tools: [toolOf(entry)], operators: false };
  defined.set(entry, offering);
  return offering;
}

/** It is asked at each Turn, and fails if the tools cannot be had. */
export function offeringOf(entry: OutsideTool, run: RunState, runtime: Runtime): Soon<Offering> {
  if (entry.kind === "mcp") return runtime.mcp.offering(entry, run);
  if (entry.kind === "http") return once(entry, toolOfHttp);
  return once(entry, toolOfA2a);
}
