import type { CallToolResult } from "@modelcontextprotocol/client";
import type { Json } from "../../../core/json.js";
import { partOf } from "../../../core/media.js";
import type { ContentPart } from "../../../core/model.js";
import type { Redact } from "../../../platform/secrets/redact.js";
import { redactJson, redactPart } from "../../../platform/secrets/redact-content.js";

type Block = CallToolResult["content"][number];

const holds = (value: unknown, test: (leaf: unknown) => boolean): boolean =>
  typeof value === "object" ? Object.values(value ?? {}).some((item) => holds(item, test)) : test(value);

/** The client reads and writes JSON with JavaScript's own numbers. In arguments, what they would round is a `bigint`. */
export const hasBigint = (value: unknown): boolean => holds(value, (leaf) => typeof leaf === "bigint");

/** In a result it has been rounded already, and looks like any large number. */
const hasLongInteger = (value: unknown): boolean =>
  holds(value, (leaf) => typeof leaf === "number" && Math.abs(leaf) > Number.MAX_SAFE_INTEGER);

function partFrom(block: Block): ContentPart {
  const text = (words: string): ContentPart => ({ type: "text", text: words });
  const bytes = (base64: string, mimeType = "", name?: string): ContentPart =>
    partOf(Buffer.from(base64, "base64"), mimeType, name);
  switch (block.type) {
    case "text":
      return text(block.text);
    case "image":
    case "audio":
      return bytes(block.data, block.mimeType);
    case "resource_link":
      return text(`[${block.name}](${block.uri})${block.description ? `: ${block.description}` : ""}`);
    case "resource": {
      const { resource } = block;
      return "text" in resource
        ? text(`[${resource.uri}]\n${resource.text}`)
        : bytes(resource.blob, resource.mimeType, resource.uri);
    }
  }
}

/** What a call returns: JSON if the server gave some, parts if there are images or files, and else text. */
export function resultOf({ content, structuredContent, isError }: CallToolResult, redact: Redact): unknown {
  const parts = content.map((block) => redactPart(partFrom(block), redact));
  const words = parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  const exact = structuredContent !== undefined && !hasLongInteger(structuredContent);
  const json = exact ? redactJson(structuredContent as Json, redact) : undefined;
  if (isError) throw new Error(words || JSON.stringify(json) || "The server gave no reason.");
  if (structuredContent !== undefined && !exact && !words)
    throw new Error("It ran, but its result holds an integer past 2^53, which MCP's client would round.");

  if (content.every(({ type }) => type === "text")) return exact ? json : words;
  if (parts.every(({ type }) => type === "text") && !exact) return words;
  const alone = exact && !content.some(({ type }) => type === "text");
  return { $parts: alone ? [{ type: "text", text: JSON.stringify(json) }, ...parts] : parts };
}
