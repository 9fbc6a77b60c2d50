import { z } from "zod";
import { number } from "./fields.js";
import { remoteFields } from "./http-tool.js";

export const A2A_TIMEOUT_SECONDS = 600;

/** A remote agent as one tool. Its `url` is its card's, or the one that `.well-known/agent-card.json` lies under. */
export const a2aTool = z.strictObject({
  kind: z.literal("a2a"),
  ...remoteFields,
  url: remoteFields.url.regex(/^[^{}]*$/, "takes no {{argument}}"),
  timeoutSeconds: number(0.001, 86_400).optional(),
});

export type A2aTool = z.output<typeof a2aTool>;

export const A2A_INPUT_SCHEMA = {
  type: "object",
  properties: {
    message: { type: "string", description: "What to tell the agent. It knows nothing of this conversation." },
    data: { type: "object", description: "Structured data, if the agent asks for some." },
    taskId: {
      type: "string",
      description: "To answer a task whose state is input-required. Alone, it asks how that task stands.",
    },
    contextId: { type: "string", description: "To begin a new task that follows on from an earlier one." },
  },
  additionalProperties: false,
};
