import { createHash } from "node:crypto";
import type { ModelMessage, ModelToolCall } from "../../../core/model.js";
import { isFields, jsonIn } from "./wire.js";

// A history may have been made by any model, so each protocol rewrites what its server would refuse.

export type AssistantMessage = Extract<ModelMessage, { role: "assistant" }>;
export type GivenMessage = Exclude<ModelMessage, AssistantMessage>;

/** For the protocols that have no flag for a failed call. */
export const ERROR_PREFIX = "Error: ";

export const digest = (id: string, length: number): string =>
  createHash("sha256").update(id).digest("base64").replace(/[+/]/g, "0").slice(0, length);

/** As Messages and Responses take it. */
export const callIdOf = (id: string): string => (/^[\w-]{1,64}$/.test(id) ? id : digest(id, 32));

// A server may refuse every later request over a name or arguments that its own model wrote.
export const nameOf = ({ name }: ModelToolCall): string => name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";
export const argumentsOf = (call: ModelToolCall): string => (isFields(jsonIn(call.arguments)) ? call.arguments : "{}");
