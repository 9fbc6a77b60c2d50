import { digest } from "./history.js";

/** How a server's requests differ from the common form. Replies need none of this: every form is read. */
export interface Dialect {
  maxTokensField: "max_tokens" | "max_completion_tokens";
  seedField: "seed" | "random_seed";
  asksForUsage: boolean;
  callId(id: string): string;
  /** Whether a user's message may come straight after a tool's result. */
  takesUserAfterTool: boolean;
  /** Whether every assistant message must have `reasoning_content`. */
  needsReasoning: boolean;
  /** Whether calls that another model made must be marked as having no signature. */
  needsSignature: boolean;
}

const generic: Dialect = {
  maxTokensField: "max_tokens",
  seedField: "seed",
  asksForUsage: true,
  // Some servers read a meaning from their own ids.
  callId: (id) => id,
  takesUserAfterTool: true,
  needsReasoning: false,
  needsSignature: false,
};

export const DIALECTS = {
  generic,
  openai: {
    ...generic,
    maxTokensField: "max_completion_tokens",
    callId: (id) => (id.length > 40 ? digest(id, 40) : id),
  },
  deepseek: { ...generic, needsReasoning: true },
  gemini: { ...generic, needsSignature: true },
  // It refuses any field that it does not know, and sends usage unasked.
  mistral: {
    ...generic,
    seedField: "random_seed",
    asksForUsage: false,
    callId: (id) => (/^[A-Za-z0-9]{9}$/.test(id) ? id : digest(id, 9)),
    takesUserAfterTool: false,
  },
} satisfies Record<string, Dialect>;

export type DialectName = keyof typeof DIALECTS;

const DOMAINS: Record<string, DialectName> = {
  "openai.com": "openai",
  "openai.azure.com": "openai",
  "cognitiveservices.azure.com": "openai",
  "deepseek.com": "deepseek",
  "generativelanguage.googleapis.com": "gemini",
  "mistral.ai": "mistral",
};

export function dialectAt(hostname: string): DialectName {
  return Object.entries(DOMAINS).find(([domain]) => `.${hostname}`.endsWith(`.${domain}`))?.[1] ?? "generic";
}
