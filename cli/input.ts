import { createReadStream } from "node:fs";
import { messageOf } from "../core/check.js";
import { InvalidArgument, LimitExceeded, RunnelError } from "../core/errors.js";
import { parseJson, type Json } from "../core/json.js";
import { CONTENT_BYTES_MAX, MIB, SPEC_BYTES_MAX } from "../core/limits.js";

/** Reads a file, or standard input for "-", and stops as soon as it is too long. */
async function readText(path: string, bytesMax: number, limit: string): Promise<string> {
  const name = path === "-" ? "standard input" : path;
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of (path === "-" ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > bytesMax)
        throw new LimitExceeded(`Cannot read ${name}: it is over the limit of ${bytesMax / MIB} MiB.`, { limit });
      chunks.push(chunk);
    }
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch (error) {
    throw error instanceof RunnelError ? error : new InvalidArgument(`Cannot read ${name}: ${messageOf(error)}.`);
  }
}

export const readSpec = (path: string): Promise<string> => readText(path, SPEC_BYTES_MAX, "specBytes");

export async function readInput(word: string, json: boolean | undefined): Promise<Json> {
  const text = word === "-" ? await readText(word, CONTENT_BYTES_MAX, "contentBytes") : word;
  try {
    return json ? parseJson(text) : text;
  } catch (error) {
    throw new InvalidArgument(`--json was given, but this is not JSON: ${messageOf(error)}.`);
  }
}
