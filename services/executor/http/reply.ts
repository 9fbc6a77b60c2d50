import { isUtf8 } from "node:buffer";
import { MIMEType } from "node:util";
import { parseJson, type Json } from "../../../core/json.js";
import { file, image, parts, type Parts } from "../../../core/parts.js";

const JSON_TYPES = /[/+]json$/;
const TEXT_TYPES = /^text\/|[/+](?:xml|yaml|javascript|graphql|x-ndjson|x-www-form-urlencoded)$/;
/** Those that providers take as images. */
const IMAGE_TYPES = /^image\/(?:png|jpeg|gif|webp)$/;
const UNKNOWN_TYPE = "application/octet-stream";

function orElse<Value>(attempt: () => Value, otherwise: Value): Value {
  try {
    return attempt();
  } catch {
    return otherwise;
  }
}

/** An image, or else a file. */
export const partOf = (bytes: Uint8Array, mediaType: string, name?: string) =>
  IMAGE_TYPES.test(mediaType)
    ? image(bytes, mediaType)
    : file(bytes, /^[\w.+-]{1,127}\/[\w.+-]{1,127}$/.test(mediaType) ? mediaType : UNKNOWN_TYPE, name?.slice(0, 256));

/** A reply's body as a result: JSON, text, or a part. */
export function resultOf(headers: Headers, bytes: Uint8Array): Json | Parts {
  const type = orElse(() => new MIMEType(headers.get("content-type") ?? ""), undefined);
  const mediaType = type?.essence ?? (isUtf8(bytes) ? "text/plain" : UNKNOWN_TYPE);
  if (!JSON_TYPES.test(mediaType) && !TEXT_TYPES.test(mediaType))
    return parts(partOf(bytes, mediaType, /filename="?([^";]+)/.exec(headers.get("content-disposition") ?? "")?.[1]));
  const text = orElse(() => new TextDecoder(type?.params.get("charset") ?? "utf-8"), new TextDecoder()).decode(bytes);
  return JSON_TYPES.test(mediaType) ? orElse(() => parseJson(text), text) : text;
}
