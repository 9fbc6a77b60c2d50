import type { Content } from "../../gen/runnel/v1/record.js";
import { parseJson, type Json } from "../json.js";

type Known<T> = Exclude<T, "unspecified" | "unrecognized">;

/** The fields that can be unknown or not yet set. Every other message field of a view is always there. */
type Nullable =
  | "failure"
  | "output"
  | "child"
  | "spending"
  | "untilTime"
  | "revokeTime"
  | "closeTime"
  | "settleTime"
  | "blob"
  | "compaction"
  | "prompt";

/**
 * A message as the SDK hands it out. Content is its value, `fooJson` is `foo` parsed, and what is unset is `null`.
 */
export type Plain<T> = T extends Content
  ? Content extends T
    ? Json
    : PlainObject<T>
  : T extends readonly (infer Item)[]
    ? Plain<Item>[]
    : T extends object
      ? PlainObject<T>
      : Known<T>;

type PlainObject<T> = string extends keyof T
  ? T
  : {
      -readonly [K in keyof T as K extends `${infer Name}Json` ? Name : K]-?: K extends `${string}Json`
        ? Json
        : Plain<NonNullable<T[K]>> | (MayBeUnset<T, K> extends true ? null : never);
    };

type MayBeUnset<T, K extends keyof T> = K extends Nullable
  ? undefined extends T[K]
    ? true
    : false
  : K extends "usage"
    ? "model" extends keyof T
      ? true
      : false
    : K extends "startTime"
      ? "starts" extends keyof T
        ? true
        : false
      : NonNullable<T[K]> extends object
        ? false
        : K extends `${string}ime`
          ? false
          : undefined extends T[K]
            ? true
            : false;

/** Arguments that the model broke, and JSON that is nested too deeply to parse, stay as text. */
function parsedOrText(text: string): Json {
  try {
    return parseJson(text || "{}");
  } catch {
    return text;
  }
}

function plainValue(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value ?? null;
  if (Array.isArray(value)) return value.map(plainValue);
  if ("json" in value) return value.json ? parsedOrText(value.json as string) : (value as Content).text;
  const result: Record<string, unknown> = {};
  for (const key in value) {
    const field = (value as Record<string, unknown>)[key];
    if (key === "labels") result[key] = { ...(field as object) };
    else if (key.endsWith("Json")) result[key.slice(0, -4)] = parsedOrText(field as string);
    else result[key] = plainValue(field);
  }
  return result;
}

export const plain = <T extends object>(message: T): Plain<T> => plainValue(message) as Plain<T>;
