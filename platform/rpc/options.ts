import type { ChannelOptions } from "@grpc/grpc-js";
import { encodeMessage, type MessageType } from "../../core/encode.js";
import { CONTENT_BYTES_MAX, MIB } from "../../core/limits.js";

/** An append can hold a full-sized reply, the output made from it, and a prompt. */
export const MESSAGE_BYTES_MAX = 2 * CONTENT_BYTES_MAX + 16 * MIB;

export const CHANNEL_OPTIONS: ChannelOptions = {
  "grpc.max_receive_message_length": MESSAGE_BYTES_MAX,
  "grpc-node.flow_control_window": 4 * MIB,
  // Without pings, a call to a peer that has frozen or been cut off would wait for ever.
  "grpc.keepalive_time_ms": 15_000,
  "grpc.keepalive_timeout_ms": 15_000,
  "grpc.enable_channelz": 0,
};

export const STATUS_DETAILS = "grpc-status-details-bin";

export function serializerOf<Message>(type: MessageType<Message>): (message: Message) => Buffer {
  return (message) => {
    const data = encodeMessage(type, message);
    return Buffer.from(data.buffer, data.byteOffset, data.length);
  };
}
