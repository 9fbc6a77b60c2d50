import { clip } from "../../core/content.js";
import type { Json } from "../../core/json.js";
import type { Effect } from "../../core/spec/approval.js";
import type { Scope } from "../../gen/runnel/v1/record.js";
import type { Logger } from "../../platform/logger.js";

/**
 * `allow` is no objection: an approval that the tool or a selector calls for is still needed. `approve` gives that
 * approval in place of a person.
 */
export type Verdict = "allow" | "deny" | "ask" | "approve";
export type Ruling<V = Verdict> = V | { verdict: V; reason?: string };

interface Subject {
  runId: string;
  scope: Scope;
  specName: string;
  /** Aborts when the policy has taken too long. */
  readonly signal: AbortSignal;
}

export interface RunCheck extends Subject {
  versionHash: string;
  input: Json;
}

export interface CallCheck extends Subject {
  /** `arguments` is what the tool would be given, after its schema. */
  call: { id: string; name: string; arguments: unknown; argumentsJson: string };
  effect: Effect;
}

/** A check that throws, takes over ten seconds or gives anything else denies. One that is left out allows. */
export interface Policy {
  checkRun?(run: RunCheck): Ruling<"allow" | "deny"> | Promise<Ruling<"allow" | "deny">>;
  checkCall?(call: CallCheck): Ruling | Promise<Ruling>;
}

export interface Ruled {
  verdict: Verdict;
  reason: string;
}

const POLICY_MS_MAX = 10_000;
const VERDICTS: unknown[] = ["allow", "deny", "ask", "approve"];

/** Stays synchronous for a policy that is, which lets a call start in the same Commit as the reply that asked for it. */
export function consult(
  ask: (signal: AbortSignal) => Ruling | PromiseLike<Ruling>,
  logger: Logger,
): Ruled | Promise<Ruled> {
  // The error is for the operator: it could hold anything, and the model would repeat it.
  const broken = (error: unknown): Ruled => {
    logger.error({ err: error }, "the policy failed, which denies");
    return { verdict: "deny", reason: "The policy could not be checked." };
  };
  const ruled = (ruling: Ruling): Ruled => {
    const { verdict, reason = "" } = typeof ruling === "string" ? { verdict: ruling } : { ...ruling };
    return VERDICTS.includes(verdict)
      ? { verdict, reason: clip(String(reason), 2000) }
      : broken(new Error("It gave no verdict."));
  };
  const controller = new AbortController();
  try {
    const ruling = ask(controller.signal);
    if (typeof ruling !== "object" || !("then" in ruling)) return ruled(ruling);
    return new Promise<Ruling>((resolve, reject) => {
      const timer = setTimeout(() => {
        controller.abort();
        reject(new Error(`It gave no verdict within ${POLICY_MS_MAX} ms.`));
      }, POLICY_MS_MAX);
      void Promise.resolve(ruling)
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    })
      .then(ruled)
      .catch(broken);
  } catch (error) {
    return broken(error);
  }
}
