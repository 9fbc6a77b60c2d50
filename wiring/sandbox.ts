import { messageOf } from "../core/check.js";
import { bubblewrap } from "../services/executor/sandbox/bubblewrap.js";
import type { Caps } from "../services/executor/sandbox/options.js";
import { runCodeTool } from "../services/executor/tools/run-code.js";
import type { Tool } from "../services/executor/tools/tool.js";

/** Tries the isolation out, which changes nothing on the machine. Gives `run_code`, or why it cannot be served. */
export function runCodeOrWhyNot(caps: Caps): Tool | string {
  try {
    return runCodeTool(bubblewrap(caps), caps);
  } catch (error) {
    return `the sandbox does not work on the executor's machine: ${messageOf(error)}`;
  }
}
