import type { ContentPart } from "./model.js";
import { file, image } from "./parts.js";

export type Media = Exclude<ContentPart, { type: "text" }>;

/** Those that providers take as images. */
export const IMAGE_TYPES = /^image\/(?:png|jpeg|gif|webp)$/;
const TEXT_TYPES = /^text\/|^application\/(?:x-)?(?:json|ndjson|xml|yaml|toml|javascript|sql)$|\+(?:json|xml|yaml)$/;
export const UNKNOWN_TYPE = "application/octet-stream";

/** Bytes from outside as a well-formed part, whatever their sender called them: an image, or else a file. */
export function partOf(bytes: Uint8Array, given: string, name?: string): ContentPart {
  const mediaType = /^\s*([\w.+-]{1,127}\/[\w.+-]{1,127})\s*(?:;|$)/.exec(given)?.[1]?.toLowerCase() ?? UNKNOWN_TYPE;
  if (bytes.length === 0) return { type: "text", text: `[An empty file, ${mediaType}]` };
  return IMAGE_TYPES.test(mediaType) ? image(bytes, mediaType) : file(bytes, mediaType, name?.slice(0, 256));
}

export const labelOf = ({ type, name, mediaType }: Media): string =>
  `${type}${name ? ` ${JSON.stringify(name)}` : ""} (${mediaType})`;

export const plainTypeOf = ({ mediaType }: Media): string =>
  mediaType.replace(/;.*/s, "").trim().toLowerCase().replace("image/jpg", "image/jpeg");

/** A text file as its text, which is how a model gets it. Any other part stays as it is. */
export function spelledOut(part: ContentPart): ContentPart {
  if (part.type === "text" || !TEXT_TYPES.test(plainTypeOf(part))) return part;
  return { type: "text", text: `[The ${labelOf(part)}:]\n${Buffer.from(part.data, "base64").toString()}` };
}
