import { isUtf8 } from "node:buffer";
import { MIMEType } from "node:util";
import { parseJson, type Json } from "../../../core/json.js";
import { partOf, UNKNOWN_TYPE } from "../../../core/media.js";
import { parts, type Parts } from "../../../core/parts.js";

const JSON_TYPES = /[/+]json$/;
const TEXT_TYPES = /^text\/|[/+](?:xml|yaml|javascript|graphql|x-ndjson|x-www-form-urlencoded)$/;

function orElse<Value>(attempt: () => Value, otherwise: Value): Value {
  try {
    return attempt();
  } catch {
    return otherwise;
  }
}

/** A reply's body as a result: JSON, text, or a part. */
export function resultOf(headers: Headers, bytes: Uint8Array): Json | Parts {
  const type = orElse(() => new MIMEType(headers.get("content-type") ?? ""), undefined);
  const mediaType = type?.essence ?? (isUtf8(bytes) ? "text/plain" : UNKNOWN_TYPE);
  if (!JSON_TYPES.test(mediaType) && !TEXT_TYPES.test(mediaType))
    return parts(partOf(bytes, mediaType, /filename="?([^";]+)/.exec(headers.get("content-disposition") ?? "")?.[1]));
  const text = orElse(() => new TextDecoder(type?.params.get("charset") ?? "utf-8"), new TextDecoder()).decode(bytes);
  return JSON_TYPES.test(mediaType) ? orElse(() => parseJson(text), text) : text;
}
