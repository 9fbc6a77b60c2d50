import { createParser } from "eventsource-parser";
import { CONTENT_BYTES_MAX, MIB } from "../../../core/limits.js";
import { ModelError, type ModelCall, type ModelReply, type TokenUsage } from "../../../core/model.js";
import type { Endpoint } from "./endpoint.js";
import { failureOf, tooLarge } from "./failure.js";
import { post, type BodyReader, type ResponseHeaders } from "./http.js";
import { eventIn, jsonIn } from "./wire.js";

/** What a protocol supplies to turn one response's JSON into a reply. */
export interface ReplyDecoder {
  /** One event of a stream. Returns true if no other can follow. */
  event(data: unknown): boolean;
  /** The whole body, from a server that did not stream. */
  whole(body: unknown): void;
  /** The stream's `[DONE]`. */
  done(): void;
  /** Throws if what came is not a complete reply. */
  reply(): ModelReply;
  readonly usage: TokenUsage | undefined;
  readonly cost?: string | undefined;
}

const ERROR_BYTES_MAX = 64 * 1024;
/** One event or one unstreamed body: a reply of the largest size, and the JSON around it. */
const JSON_BYTES_MAX = CONTENT_BYTES_MAX + MIB;

/** Sends a request and decodes its response. A failure keeps the usage that had been reported by then. */
export async function requestReply(
  endpoint: Endpoint,
  body: string,
  call: ModelCall,
  decoder: ReplyDecoder,
): Promise<ModelReply> {
  try {
    await post(endpoint, body, call, (status, headers) => readerFor(endpoint, status, headers, decoder));
    return decoder.reply();
  } catch (error) {
    if (!(error instanceof ModelError) || !decoder.usage) throw error;
    const { kind, message, retryable, retryAfterMs } = error;
    throw new ModelError(kind, message, { retryable, retryAfterMs, usage: decoder.usage, cost: decoder.cost });
  }
}

function readerFor(endpoint: Endpoint, status: number, headers: ResponseHeaders, decoder: ReplyDecoder): BodyReader {
  const type = String(headers["content-type"]).toLowerCase();
  if (status >= 300 || type.includes("html")) {
    return wholeBody(ERROR_BYTES_MAX, (text) => {
      throw failureOf(endpoint, jsonIn(text) ?? text, { status, headers });
    });
  }
  if (!type.includes("json")) return eventStream(endpoint, decoder);
  return wholeBody(JSON_BYTES_MAX, (text, complete) => {
    if (!complete) throw tooLarge();
    decoder.whole(jsonIn(text) ?? unreadable(endpoint));
  });
}

function wholeBody(bytesMax: number, onText: (text: string, complete: boolean) => void): BodyReader {
  const chunks: Buffer[] = [];
  let bytes = 0;
  const end = () => onText(new TextDecoder().decode(Buffer.concat(chunks)), bytes <= bytesMax);
  return {
    read(chunk) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > bytesMax) end();
      return false;
    },
    end,
  };
}

function eventStream(endpoint: Endpoint, decoder: ReplyDecoder): BodyReader {
  const text = new TextDecoder();
  let over = false;
  let flushing = false;
  const parser = createParser({
    maxBufferSize: JSON_BYTES_MAX,
    onEvent({ event, data }) {
      if (over) return;
      const json = data.startsWith("[DONE]") ? undefined : eventIn(data);
      if (json !== undefined) over = decoder.event(json);
      if (event === "error") throw failureOf(endpoint, json ?? data);
      if (json !== undefined) return;
      if (data.trim() === "[DONE]") {
        over = true;
        decoder.done();
      } else if (data.trim() !== "" && !flushing) {
        // Skipping it could drop a piece from the middle of a call's arguments.
        unreadable(endpoint);
      }
    },
    onError({ type, field, value = "" }) {
      if (over) return;
      if (type === "max-buffer-size-exceeded") throw tooLarge();
      // Some builds of llama.cpp put an error in a field of this name.
      if (field === "error") throw failureOf(endpoint, jsonIn(value) ?? value);
    },
  });
  return {
    read(chunk) {
      parser.feed(text.decode(chunk, { stream: true }));
      return over;
    },
    end() {
      // The last event may lack its blank line. If it is cut instead, the decoder finds the reply incomplete.
      flushing = true;
      if (!over) parser.feed(`${text.decode()}\n\n`);
    },
  };
}

function unreadable({ url }: Endpoint): never {
  throw new ModelError("bad_stream", `${url.host} sent data that is not JSON.`);
}
