import { createHash } from "node:crypto";

export const DIALECT_NAMES = ["generic", "openai", "deepseek", "gemini", "mistral"] as const;
export type DialectName = (typeof DIALECT_NAMES)[number];

/** Where servers want conflicting requests. Replies need no such table: one decoder reads them all. */
export interface Dialect {
  maxTokensField: string;
  seedField: string;
  /** Whether usage has to be asked for. */
  streamOptions: boolean;
  callId(id: string): string;
  /** Refuses a user message straight after a tool's result. */
  needsReplyAfterTool?: boolean;
  /** Refuses an assistant message without `reasoning_content`. */
  needsReasoning?: boolean;
  /** Refuses tool calls without a thought signature. */
  needsSignature?: boolean;
}

/** Keeps an id that fits, and gives any other the same letters and digits each time. */
const fitted = (shape: RegExp, length: number) => (id: string) =>
  shape.test(id) ? id : createHash("sha512").update(id).digest("base64").replace(/\W/g, "").slice(0, length);

// Ids go back untouched where they can: some models read them, and some proxies keep signatures in them.
const generic: Dialect = { maxTokensField: "max_tokens", seedField: "seed", streamOptions: true, callId: (id) => id };

export const DIALECTS: Record<DialectName, Dialect> = {
  generic,
  openai: { ...generic, maxTokensField: "max_completion_tokens", callId: fitted(/^.{1,40}$/, 40) },
  deepseek: { ...generic, needsReasoning: true },
  gemini: { ...generic, needsSignature: true },
  mistral: {
    ...generic,
    seedField: "random_seed",
    streamOptions: false,
    callId: fitted(/^[A-Za-z0-9]{9}$/, 9),
    needsReplyAfterTool: true,
  },
};

const DOMAINS: [string, DialectName][] = [
  ["api.openai.com", "openai"],
  ["openai.azure.com", "openai"],
  ["api.deepseek.com", "deepseek"],
  ["generativelanguage.googleapis.com", "gemini"],
  ["mistral.ai", "mistral"],
];

export const dialectOfHost = (hostname: string): DialectName =>
  DOMAINS.find(([domain]) => `.${hostname}`.endsWith(`.${domain}`))?.[1] ?? "generic";
