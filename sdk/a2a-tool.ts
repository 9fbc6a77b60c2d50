import type { A2aTool } from "../core/spec/a2a-tool.js";

export type A2aToolOptions = Omit<A2aTool, "kind">;

/** The Spec's entry for a remote agent, for a builder's `tools`. It is checked when the Spec is built. */
export const a2aTool = (options: A2aToolOptions): A2aTool => ({ kind: "a2a", ...options });
