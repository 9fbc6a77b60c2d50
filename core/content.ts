import type { Content } from "../gen/runnel/v1/record.js";
import { LimitExceeded } from "./errors.js";
import { parseJson, stringifyJson, type Json } from "./json.js";
import { CONTENT_BYTES_MAX, MIB } from "./limits.js";

/** Half a surrogate pair has no UTF-8 form. Replacing it here keeps what is in memory equal to what is stored. */
export const textContent = (text: string): Content => ({ text: text.toWellFormed(), json: "" });

export function contentOf(value: unknown): Content {
  return typeof value === "string" ? textContent(value) : { text: "", json: stringifyJson(value) };
}

export const valueOf = (content: Content): Json => (content.json ? parseJson(content.json) : content.text);

/** As a model is shown it. */
export const textOf = (content: Content | undefined): string => (content ? content.json || content.text : "");

/** `what` reads like "The input". */
export function oversize(what: string, ...texts: string[]): LimitExceeded | undefined {
  const bytes = texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
  if (bytes <= CONTENT_BYTES_MAX) return undefined;
  const message = `${what} is ${bytes} bytes, over the limit of ${CONTENT_BYTES_MAX / MIB} MiB.`;
  return new LimitExceeded(message, { limit: "contentBytes" });
}

/** For words from outside that the protocol state or an error carries. */
export const clip = (text: string, length: number): string =>
  (text.length > length ? `${text.slice(0, length - 1)}…` : text).toWellFormed();

/** Cuts a text into pieces of at most `length` code units, never inside a surrogate pair. */
export function* piecesOf(text: string, length: number): Generator<string> {
  for (let start = 0; start < text.length;) {
    const end = start + length - ((text.codePointAt(start + length - 1) ?? 0) > 0xffff ? 1 : 0);
    yield text.slice(start, end);
    start = end;
  }
}
