import { setTimeout as sleep } from "node:timers/promises";
import { Unavailable } from "../../../core/errors.js";
import type { Connection, Message } from "./connection.js";

/** Long enough for a leader election, which takes up to 9 s. */
export const PATIENCE_MS = 15_000;
const BACKOFF_MS_MAX = 250;
const NO_MESSAGE_FOUND = 10037;

export interface ApiError {
  code: number;
  err_code: number;
  description: string;
}
export type Answer<Body> = { error: ApiError } | (Body & { error?: undefined });

export interface StoredMessage {
  subject: string;
  position: number;
  data: Uint8Array;
}

export function noAnswer(connection: Connection): Unavailable {
  if (connection.closed) return new Unavailable("The storage is closed.");
  const state = connection.connected ? "does not answer" : "cannot be reached";
  return new Unavailable(`JetStream at ${connection.hosts} ${state}.`);
}

export function refusal(error: ApiError): Unavailable {
  return new Unavailable(`JetStream refused a request: ${error.description} (${error.err_code}).`);
}

/** An empty reply is a status, such as "no responders" while a stream has no leader. */
export function answerOf<Body>(reply: Message | undefined): Answer<Body> | undefined {
  return reply && reply.data.length > 0 ? reply.json<Answer<Body>>() : undefined;
}

/** One try. */
export async function request<Body>(
  connection: Connection,
  subject: string,
  data: Uint8Array | string,
  headers?: string,
): Promise<Answer<Body>> {
  const reply = await new Promise<Message | undefined>((resolve) => connection.send(subject, data, headers, resolve));
  const answer = answerOf<Body>(reply);
  if (!answer) throw noAnswer(connection);
  return answer;
}

/** One try of a JetStream API call. */
export function ask<Body>(connection: Connection, call: string, body: object = {}): Promise<Answer<Body>> {
  return request<Body>(connection, `$JS.API.${call}`, JSON.stringify(body));
}

/** As `ask`, where any refusal is a failure. */
export async function demand<Body>(connection: Connection, call: string, body?: object): Promise<Body> {
  const answer = await ask<Body>(connection, call, body);
  if (answer.error) throw refusal(answer.error);
  return answer;
}

/** Repeats what fails with `Unavailable`, for as long as patience lasts. */
export async function retrying<T>(
  connection: Connection,
  attempt: () => Promise<T>,
  since = performance.now(),
): Promise<T> {
  for (let backoffMs = 5; ; backoffMs = Math.min(backoffMs * 2, BACKOFF_MS_MAX)) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Unavailable) || connection.closed || performance.now() - since > PATIENCE_MS) throw error;
    }
    await sleep(backoffMs);
  }
}

/** Answered by whoever thinks that it leads the stream. What it finds is stored; for what is current, see `lastMessage`. */
export async function leaderGet(
  connection: Connection,
  stream: string,
  query: { last_by_subj: string } | { next_by_subj: string; seq: number },
): Promise<StoredMessage | undefined> {
  type Found = { message: { subject: string; seq: number; data?: string } };
  const answer = await ask<Found>(connection, `STREAM.MSG.GET.${stream}`, query);
  if (answer.error?.err_code === NO_MESSAGE_FOUND) return undefined;
  if (answer.error) throw refusal(answer.error);
  const { subject, seq, data = "" } = answer.message;
  return { subject, position: seq, data: Buffer.from(data, "base64") };
}
