import { createParser } from "eventsource-parser";
import { CONTENT_BYTES_MAX } from "../../../core/limits.js";
import { ModelError, type ModelReply, type TokenUsage } from "../../../core/model.js";
import { providerError, replyTooLarge, type ResponseHeaders } from "./provider-error.js";

/** One API's way of turning a response into a reply. Its methods throw a `ModelError` to end the call. */
export interface ReplyDecoder {
  /** One server-sent event, never empty. */
  event(data: string, type: string | undefined): void;
  /** A 200 that is one JSON document. */
  whole(json: string): void;
  /** Whether the API's last event has come. */
  readonly done: boolean;
  /** What the call has used so far, which a failure keeps. */
  readonly usage: TokenUsage | undefined;
  finish(): ModelReply;
}

export interface BodyReader {
  write(bytes: Buffer): void;
  end(): void;
}

/** Far more than any message needs; the rest of an error page is not read. */
const ERROR_BYTES_MAX = 64 * 1024;

export function bodyReader(status: number, headers: ResponseHeaders, decoder: ReplyDecoder): BodyReader {
  if (status >= 400) {
    return wholeReader(ERROR_BYTES_MAX, (text) => {
      throw providerError(text, status, headers);
    });
  }
  if (status >= 300) {
    const message = `The model server answered ${status}. Redirects are not followed: set baseUrl to the final address.`;
    throw new ModelError("bad_request", message);
  }
  const type = String(headers["content-type"] ?? "none");
  if (!/^application\/(?:[\w.-]+\+)?json\b/i.test(type)) return eventReader(type, decoder);
  return wholeReader(CONTENT_BYTES_MAX, (text, cut) => {
    if (cut) throw replyTooLarge();
    decoder.whole(text);
  });
}

function wholeReader(bytesMax: number, take: (text: string, cut: boolean) => void): BodyReader {
  const pieces: Buffer[] = [];
  let size = 0;
  const end = () => take(new TextDecoder().decode(Buffer.concat(pieces, Math.min(size, bytesMax))), size > bytesMax);
  return {
    write(bytes) {
      pieces.push(bytes);
      size += bytes.length;
      if (size > bytesMax) end();
    },
    end,
  };
}

function eventReader(contentType: string, decoder: ReplyDecoder): BodyReader {
  const text = new TextDecoder();
  let empty = true;
  const parser = createParser({
    maxBufferSize: CONTENT_BYTES_MAX,
    onEvent({ data, event }) {
      if (decoder.done || data.trim() === "") return;
      empty = false;
      decoder.event(data, event);
    },
    onError({ type, field, value }) {
      if (decoder.done) return;
      if (type === "max-buffer-size-exceeded") throw replyTooLarge();
      // Some builds of llama.cpp report a failure in a field of their own.
      if (field === "error") throw providerError(value ?? "");
    },
  });
  return {
    write: (bytes) => parser.feed(text.decode(bytes, { stream: true })),
    end() {
      // Some servers leave out the blank line after their last event.
      parser.feed(`${text.decode()}\n\n`);
      if (empty) throw new ModelError("bad_stream", `The model server sent no events (content type: ${contentType}).`);
    },
  };
}
