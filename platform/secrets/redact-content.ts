import { contentOf, textContent } from "../../core/content.js";
import { parseJson, type Json } from "../../core/json.js";
import type { ContentPart } from "../../core/model.js";
import { partsIn } from "../../core/parts.js";
import type { Content } from "../../gen/runnel/v1/record.js";
import type { Redact } from "./redact.js";

/** Value by value, since a replacement in JSON's text could break it. */
export function redactJson(value: Json, redact: Redact): Json {
  if (typeof value === "string") return redact(value);
  if (Array.isArray(value)) return value.map((item) => redactJson(item, redact));
  if (value === null || typeof value === "boolean") return value;
  if (typeof value !== "object") return redact(String(value)) === String(value) ? value : redact(String(value));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [redact(key), redactJson(item, redact)]));
}

export function redactPart(part: ContentPart, redact: Redact): ContentPart {
  if (part.type === "text") return { type: "text", text: redact(part.text) };
  const words = `${part.mediaType}\n${Buffer.from(part.data, "base64").toString()}`;
  if (redact(words) !== words) return { type: "text", text: "[A file is left out here, as it holds a secret.]" };
  return { ...part, name: part.name && redact(part.name).slice(0, 256) };
}

export function redactContent(content: Content, redact: Redact): Content {
  if (!content.json) return textContent(redact(content.text));
  const parts = partsIn(content);
  return contentOf(
    parts ? { $parts: parts.map((part) => redactPart(part, redact)) } : redactJson(parseJson(content.json), redact),
  );
}
