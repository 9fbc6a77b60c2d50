import { isObject, tryJson } from "./loose-json.js";

// A server that is sent back a call it cannot parse refuses every later request of the Thread. The log keeps what the
// model wrote, and the call's result tells the model what was wrong with it.

export const replayedArguments = (json: string): string => (isObject(tryJson(json)) ? json : "{}");

/** The prefix keeps an invented name from turning into that of a real tool. */
export const replayedName = (name: string): string =>
  /^[A-Za-z][\w-]{0,63}$/.test(name) ? name : `invalid_${name.replace(/[^\w-]/g, "_")}`.slice(0, 64);
