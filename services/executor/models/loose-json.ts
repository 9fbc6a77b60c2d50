import { parseJson, type Json } from "../../../core/json.js";

/** Providers leave fields out, or send null or "" for them. These readers make all three mean the same. */
export type Fields = Readonly<Record<string, Json | undefined>>;

const NO_FIELDS: Fields = {};
const NO_ITEMS: readonly Json[] = [];

export const isObject = (value: Json | undefined): value is Record<string, Json> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const asFields = (value: Json | undefined): Fields => (isObject(value) ? value : NO_FIELDS);

export const asList = (value: Json | undefined): readonly Json[] => (Array.isArray(value) ? value : NO_ITEMS);

export const asText = (value: Json | undefined): string => (typeof value === "string" ? value : "");

export const asCount = (value: Json | undefined): number | undefined =>
  typeof value === "number" && Number.isSafeInteger(value) && value >= 0 ? value : undefined;

export function tryJson(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}
