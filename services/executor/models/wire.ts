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
export function jsonIn(text: string, parse: (text: string) => unknown = parseJson): unknown {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** Only a call's arguments can hold a number that must not be rounded, and nearly always they come as a string. */
const ARGUMENTS_AS_OBJECT = /(?:arguments|input)"\s*:\s*\{/;

export const eventIn = (data: string): unknown => jsonIn(data, ARGUMENTS_AS_OBJECT.test(data) ? parseJson : JSON.parse);
