import type { Part } from "@a2a-js/sdk";
import { ContentTypeNotSupportedError, RequestMalformedError } from "@a2a-js/sdk/errors";
import { contentOf, textContent } from "../../../core/content.js";
import { parseJson, stringifyJson } from "../../../core/json.js";
import { partOf } from "../../../core/media.js";
import type { ContentPart } from "../../../core/model.js";
import { partsIn } from "../../../core/parts.js";
import type { Content } from "../../../gen/runnel/v1/record.js";

const part = (content: Part["content"], mediaType = "", filename = ""): Part => ({
  content,
  mediaType,
  filename,
  metadata: undefined,
});

export const textPart = (value: string): Part => part({ $case: "text", value });
export const dataPart = (value: unknown): Part => part({ $case: "data", value }, "application/json");

export function partsOf(content: Content): Part[] {
  const parts = partsIn(content)?.map((given) =>
    given.type === "text"
      ? textPart(given.text)
      : part({ $case: "raw", value: Buffer.from(given.data, "base64") }, given.mediaType, given.name),
  );
  // A part whose data is null reads as one with no content.
  if (parts || content.json === "null") return parts ?? [textPart("null")];
  return [content.json ? dataPart(parseJson(content.json)) : textPart(content.text)];
}

function contentPartOf({ content, mediaType, filename }: Part): ContentPart {
  if (!content) throw new RequestMalformedError("A part has no content.");
  if (content.$case === "url") throw new ContentTypeNotSupportedError("Send a file's bytes as `raw`, not its URL.");
  if (content.$case === "raw") return partOf(content.value, mediaType, filename || undefined);
  return { type: "text", text: content.$case === "text" ? content.value : stringifyJson(content.value) };
}

/** One data part is JSON, words alone are text, and anything with a file in it is parts. */
export function contentOfParts(given: readonly Part[]): Content {
  const [first] = given;
  if (!first) throw new RequestMalformedError("A message needs at least one part.");
  if (given.length === 1 && first.content?.$case === "data") return contentOf(first.content.value);
  const parts = given.map(contentPartOf);
  const texts = parts.flatMap((it) => (it.type === "text" ? it.text : []));
  return texts.length === parts.length ? textContent(texts.join("\n")) : contentOf({ $parts: parts });
}
