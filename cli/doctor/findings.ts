import { messageOf } from "../../core/check.js";

export interface Finding {
  /** A problem stops something from working. A warning is a risk. */
  level: "ok" | "warning" | "problem";
  text: string;
  fix?: string;
}

export const ok = (text: string): Finding => ({ level: "ok", text });
export const warning = (text: string, fix: string): Finding => ({ level: "warning", text, fix });
export const problem = (cause: unknown, fix: string): Finding => ({ level: "problem", text: messageOf(cause), fix });

/** It may throw, which counts as a problem. */
export type Check = () => AsyncIterable<Finding> | Iterable<Finding>;

/** Each call of a check gets this long, so that a server that is silent is reported and not waited for. */
export const briefly = (): { signal: AbortSignal } => ({ signal: AbortSignal.timeout(15_000) });

/** For a link that could not be made. `settings` are those that say where it goes. */
export function unreachable(cause: unknown, settings: string): Finding {
  const text = messageOf(cause);
  if (/altnames/.test(text)) return problem(text, `Put that host in the server's certificate, or correct ${settings}.`);
  if (/has expired|not yet valid/.test(text)) return problem(text, "Renew its certificate, and check the clock here.");
  if (/certificate/i.test(text) && !/speak TLS|offer TLS/.test(text))
    return problem(text, "Set RUNNEL_TLS_CA_FILE to the authority that signed its certificate.");
  return problem(
    text,
    `Check that it is running, that it is let through, and that both ends agree on TLS and ${settings}.`,
  );
}
