/** The names that every provider accepts. */
export const TOOL_NAME = /^[A-Za-z][A-Za-z0-9_-]{0,63}$/;

/** Tools that the runtime itself serves to a Spec that lists them. */
export const BUILTIN_TOOL_NAMES = ["ask_question", "wait_for_event", "sleep"] as const;
