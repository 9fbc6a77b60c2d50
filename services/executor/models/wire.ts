import { parseJson } from "../../../core/json.js";

/** Providers leave fields out, set them to null and change their types, so each is read for what it is. */
export type Fields = Readonly<Record<string, unknown>>;

const NO_FIELDS: Fields = {};
const NO_ITEMS: readonly unknown[] = [];

export const isFields = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);
export const fieldsIn = (value: unknown): Fields => (isFields(value) ? value : NO_FIELDS);
export const listIn = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : NO_ITEMS);
export const textIn = (value: unknown): string => (typeof value === "string" ? value : "");
export const countIn = (value: unknown): number | undefined =>
  typeof value === "number" && Number.isSafeInteger(value) && value >= 0 ? value : undefined;

/** `undefined` if the text is not JSON. */
export function jsonIn(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}
