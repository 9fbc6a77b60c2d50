import { z } from "zod";
import type { Content } from "../gen/runnel/v1/record.js";
import { describeIssues } from "./check.js";
import { InvalidArgument } from "./errors.js";
import type { ContentPart } from "./model.js";

/** Parts are JSON of one shape, so they pass through logs, views, workflows and any language like other JSON. */
export interface Parts {
  $parts: ContentPart[];
}

const LOOKS_LIKE_PARTS = /^\s*\{\s*"\$parts"\s*:/;
const PARTS_MAX = 1000;

const bytes = {
  mediaType: z.string().regex(/^[\w.+-]{1,127}\/[\w.+-]{1,127}$/, "must be a media type such as image/png"),
  // zod's own pattern for base64 overflows the stack on some megabytes.
  data: z.string().refine((data) => data.length % 4 === 0 && /^[A-Za-z0-9+/]+={0,2}$/.test(data), "must be base64"),
  name: z.string().max(256).optional(),
};

const partsSchema = z.strictObject({
  $parts: z
    .array(z.unknown())
    .min(1)
    .max(PARTS_MAX, { error: `must be at most ${PARTS_MAX} parts`, abort: true })
    .pipe(
      z.array(
        z.discriminatedUnion("type", [
          z.strictObject({ type: z.literal("text"), text: z.string().transform((text) => text.toWellFormed()) }),
          z.strictObject({ type: z.enum(["image", "file"]), ...bytes }),
        ]),
      ),
    ),
});

const parsed = ({ json }: Content) =>
  LOOKS_LIKE_PARTS.test(json) ? partsSchema.safeParse(JSON.parse(json)) : undefined;

export const partsIn = (content: Content | undefined): ContentPart[] | undefined =>
  content && parsed(content)?.data?.$parts;

/** Otherwise the model would be sent an image's base64 as words. `what` reads like "The input". */
export function malformedParts(what: string, content: Content): InvalidArgument | undefined {
  const error = parsed(content)?.error;
  return error && new InvalidArgument(`${what} has malformed parts: ${describeIssues(error.issues)}.`);
}

/** For whatever takes only text. */
export const textOfParts = (parts: readonly ContentPart[]): string =>
  parts
    .map((part) =>
      part.type === "text" ? part.text : `[${part.type}${part.name ? ` ${part.name}` : ""}, ${part.mediaType}]`,
    )
    .join("\n");

const base64Of = (data: Uint8Array): string =>
  Buffer.from(data.buffer, data.byteOffset, data.length).toString("base64");

export const image = (data: Uint8Array, mediaType: string): ContentPart => ({
  type: "image",
  mediaType,
  data: base64Of(data),
});

export const file = (data: Uint8Array, mediaType: string, name?: string): ContentPart => ({
  type: "file",
  mediaType,
  data: base64Of(data),
  name,
});

/** An input, a message or a tool's result that has images or files in it. */
export const parts = (...given: (string | ContentPart)[]): Parts => ({
  $parts: given.map((part) => (typeof part === "string" ? { type: "text", text: part } : part)),
});
