import { z } from "zod";
import type { ModelClient } from "../core/model.js";
import { anthropic } from "../services/executor/models/anthropic.js";
import { variable } from "../services/executor/models/environment.js";
import { openaiCompatible } from "../services/executor/models/openai-compatible.js";
import { openai } from "../services/executor/models/openai.js";

const CLIENTS = { anthropic, openai, openaiCompatible };

export const providerType = z.enum(Object.keys(CLIENTS) as (keyof typeof CLIENTS)[]);

/** Each client checks its own options. */
export const providerOf = (type: z.output<typeof providerType>, options: object): ModelClient =>
  CLIENTS[type](options as never);

/** OpenAI is first, and so takes the names that neither prefers: servers of any model copy its protocol. */
export const providersInEnvironment = (): ModelClient[] => [
  ...(variable("OPENAI_API_KEY") ? [openai()] : []),
  ...(variable("ANTHROPIC_API_KEY") ? [anthropic()] : []),
];
