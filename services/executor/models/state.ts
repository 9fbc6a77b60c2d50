import { hash } from "node:crypto";
import { stringifyJson } from "../../../core/json.js";
import { jsonIn } from "./wire.js";

// A reply's `providerState` is JSON that starts with its origin. Logs keep it, so fields may be added but not changed.

/** Names one model at one server, and whatever else it binds its reasoning to. What one needs back, another refuses. */
export function originOf(url: URL, model: string, boundTo = ""): string {
  return hash("sha256", `${url.origin}${url.pathname} ${model}${boundTo}`).slice(0, 16);
}

export function writeState(origin: string, state: object): string {
  return stringifyJson({ origin, ...state });
}

/** `undefined` for a message of any other origin, whose state need not even be JSON. */
export function readState<State>(origin: string, providerState: string): State | undefined {
  return providerState.startsWith(`{"origin":"${origin}"`) ? (jsonIn(providerState) as State) : undefined;
}
