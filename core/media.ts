import type { ContentPart } from "./model.js";
import { file, image } from "./parts.js";

/** Those that providers take as images. */
const IMAGE_TYPES = /^image\/(?:png|jpeg|gif|webp)$/;
export const UNKNOWN_TYPE = "application/octet-stream";

/** Bytes from outside as a well-formed part, whatever their sender called them: an image, or else a file. */
export function partOf(bytes: Uint8Array, given: string, name?: string): ContentPart {
  const mediaType = /^\s*([\w.+-]{1,127}\/[\w.+-]{1,127})\s*(?:;|$)/.exec(given)?.[1]?.toLowerCase() ?? UNKNOWN_TYPE;
  if (bytes.length === 0) return { type: "text", text: `[An empty file, ${mediaType}]` };
  return IMAGE_TYPES.test(mediaType) ? image(bytes, mediaType) : file(bytes, mediaType, name?.slice(0, 256));
}
