import { causesUnder } from "./causes.js";
import { Jail } from "./jail.js";
import { JailedProgram } from "./jailed-program.js";
import type { Caps } from "./options.js";
import { probe } from "./probe.js";
import type { Sandbox } from "./sandbox.js";
import { Slots } from "./slots.js";

/** Throws, with the reason, where programs cannot be isolated. */
export function bubblewrap(caps: Caps): Sandbox {
  if (process.platform !== "linux") throw new Error("it needs Linux");
  const jail = new Jail(caps);
  probe(jail, caps);
  const slots = new Slots(caps.concurrency);
  return {
    async run(program, signal) {
      const free = await slots.take(program.tenant, signal);
      try {
        if (signal.aborted) return { output: "", failure: causesUnder(caps).aborted };
        return await new JailedProgram(jail, caps, program, signal).ended;
      } finally {
        free?.();
      }
    },
  };
}
