import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { MIB } from "./limits.js";

export interface MessageType<Message> {
  encode(message: Message, writer?: BinaryWriter): BinaryWriter;
  decode(data: Uint8Array): Message;
}

let spare: BinaryWriter | undefined;

/** Reuses one writer, since growing a new one costs more than encoding a small message. */
export function encodeMessage<Message>(type: MessageType<Message>, message: Message): Uint8Array {
  const writer = spare ?? new BinaryWriter();
  // One that throws half way, or grows large, is not put back.
  spare = undefined;
  const data = type.encode(message, writer).finish();
  if (data.length < MIB) spare = writer;
  return data;
}

/** No less than the message's encoded size, and much cheaper to find. */
export function sizeBoundOf(value: unknown): number {
  const FIELD_BYTES = 12;
  if (typeof value === "string") return FIELD_BYTES + Buffer.byteLength(value);
  if (typeof value !== "object" || value === null) return FIELD_BYTES;
  let bytes = FIELD_BYTES;
  if (Array.isArray(value)) for (const item of value) bytes += sizeBoundOf(item);
  else for (const key in value) bytes += key.length + sizeBoundOf((value as Record<string, unknown>)[key]);
  return bytes;
}
