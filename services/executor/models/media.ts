import { MIB } from "../../../core/limits.js";
import { IMAGE_TYPES, labelOf, plainTypeOf, spelledOut, type Media } from "../../../core/media.js";
import type { ContentPart } from "../../../core/model.js";
import type { GivenMessage } from "./history.js";

/** Sizes are of the base64. Anthropic takes 32 MB in a whole request. */
const PDF_BYTES_MAX = 28 * MIB;
const IMAGE_BYTES_MAX = 20 * MIB;

export const dataUrlOf = ({ mediaType, data }: Media): string => `data:${mediaType};base64,${data}`;

/** OpenAI demands a name, and reads the type from its end. */
export const fileNameOf = ({ name = "file" }: Media): string => (name.endsWith(".pdf") ? name : `${name}.pdf`);

const leftOut = (media: Media, why: string): ContentPart => ({
  type: "text",
  text: `[The ${labelOf(media)} is not shown to you: ${why}.]`,
});

/** A message's parts as every protocol can carry them: `image` is a common bitmap, `file` a PDF, and all else is text. */
export function partsOf({ parts = [], content }: GivenMessage, imageBytesMax = IMAGE_BYTES_MAX): ContentPart[] {
  if (parts.length === 0) return [{ type: "text", text: content }];
  return parts.map(spelledOut).map((part) => (part.type === "text" ? part : carried(part, imageBytesMax)));
}

function carried(media: Media, imageBytesMax: number): ContentPart {
  const mediaType = plainTypeOf(media);
  const isImage = IMAGE_TYPES.test(mediaType);
  if (!isImage && mediaType !== "application/pdf") return leftOut(media, "this model cannot take that type");
  if (media.data === "") return leftOut(media, "it is empty");
  if (media.data.length > (isImage ? imageBytesMax : PDF_BYTES_MAX)) return leftOut(media, "it is too large");
  return { type: isImage ? "image" : "file", mediaType, data: media.data, name: media.name };
}

/** The parts as one text, if they hold nothing else. */
export function onlyTextOf(parts: readonly ContentPart[]): string | undefined {
  return parts.every((part) => part.type === "text") ? parts.map(({ text }) => text).join("\n") : undefined;
}

export function withoutMedia(message: GivenMessage): GivenMessage {
  if (!message.parts) return message;
  const parts = partsOf(message).map((part) =>
    part.type === "text" ? part : leftOut(part, "the provider refused it"),
  );
  return { ...message, parts };
}
