import { tool } from "runnel-runtime";
import { z } from "zod";

/** The same tool runs in the executor under one name, and is served under another. */
export const fillerTool = (name) =>
  tool({
    name,
    description: "Give a text of some length.",
    effect: "write",
    input: z.object({ bytes: z.int() }),
    run: ({ bytes }) => "x".repeat(bytes),
  });
