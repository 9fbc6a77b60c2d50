import type { Connection, OnReply } from "./connection.js";

const AGAIN_MS_FIRST = 25;
const TRIES_MAX = 7;

/**
 * NATS gives a direct get to any one replica, and for minutes that includes one which is frozen or cut off. So while
 * one is out of touch, a get that nobody has begun to answer is sent again. `onReply` hears only the first to answer.
 */
export function directGet(connection: Connection, stream: string, query: object, onReply: OnReply): void {
  const body = JSON.stringify(query);
  let timer: NodeJS.Timeout | undefined;
  let first: number | undefined;
  const send = (number: number): void => {
    connection.send(`$JS.API.DIRECT.GET.${stream}`, body, undefined, (reply) => {
      clearTimeout(timer);
      return (first ??= number) === number ? onReply(reply) : undefined;
    });
    if (number + 1 < TRIES_MAX && !connection.leaders.isUndisputed(stream))
      timer = setTimeout(send, AGAIN_MS_FIRST * 2 ** number, number + 1);
  };
  send(0);
}
