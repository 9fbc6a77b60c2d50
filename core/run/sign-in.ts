import { WaitClosed, WaitOpened } from "../../gen/runnel/v1/record.js";
import type { Draft } from "./draft.js";
import { waitExpiryOf } from "./owed.js";
import type { RunState } from "./state.js";

/** An MCP server that cannot be used until a person has followed a link. */
export interface SignIn {
  server: string;
  url: string;
}

/** A sign-in ends with an event, as an event is kept if it comes before its Wait has opened. */
export const signInEventOf = (server: string): string => `sign-in:${server}`;

export const hasDeclined = ({ closedWaits }: RunState, server: string): boolean =>
  closedWaits.some(({ declined }) => declined === signInEventOf(server));

/** The Wait belongs to no call: the server's tools cannot even be listed yet. */
export function awaitSignIn(draft: Draft, { server, url }: SignIn): void {
  const event = signInEventOf(server);
  const { waits, events } = draft.state;
  if (waits.some((wait) => wait.kind === "sign_in" && wait.event === event)) return;
  const untilTimeMs = waitExpiryOf(draft.state, draft.nowMs);
  const wait = draft.add({
    $case: "waitOpened",
    value: WaitOpened.create({ kind: "sign_in", event, url, untilTimeMs }),
  });
  const early = events.find((kept) => kept.event === event);
  if (early)
    draft.add({ $case: "waitClosed", value: WaitClosed.create({ wait, outcome: "answered", eventSeq: early.seq }) });
}
