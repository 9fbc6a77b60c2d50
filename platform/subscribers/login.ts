import { SUBSCRIBERS_ACCOUNT, SYNCED_SUBJECT } from "../servers/nats-accounts.js";

export const inboxOf = (consumer: string): string => `_INBOX.${consumer}`;

export const syncedSubjectOf = (stream: string): string => `$JS.API.DIRECT.GET.${stream}.${SYNCED_SUBJECT}`;

/** The claims of a NATS user that can pull from one consumer, acknowledge, and nothing else. */
export function userClaims(userKey: string, name: string, consumer: string, streams: readonly string[]): object {
  const allow = streams.flatMap((stream) => [
    `$JS.API.CONSUMER.MSG.NEXT.${stream}.${consumer}`,
    `$JS.API.CONSUMER.INFO.${stream}.${consumer}`,
    `$JS.ACK.${stream}.${consumer}.>`,
    // From nats-server 2.16 on, with the domain and the account first.
    `$JS.ACK.*.*.${stream}.${consumer}.>`,
    syncedSubjectOf(stream),
  ]);
  return {
    sub: userKey,
    aud: SUBSCRIBERS_ACCOUNT,
    name,
    nats: {
      type: "user",
      version: 2,
      pub: { allow },
      sub: { allow: [`${inboxOf(consumer)}.>`] },
      subs: 256,
      payload: 4096,
      data: -1,
    },
  };
}
