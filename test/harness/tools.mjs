// The module of code in every executor's config. Each tool, and the policy, asks the test process what to do.
import { isInteger, isSafeNumber, parse, stringify } from "lossless-json";
import { tool } from "runnel-runtime";
import { z } from "zod";

// The native parser is many times faster on the large results of some tests.
const parseJson = (text) =>
  !/[:,[]-?\d{16}/.test(text)
    ? JSON.parse(text)
    : parse(text, null, (number) => (isSafeNumber(number) || !isInteger(number) ? Number(number) : BigInt(number)));

async function ask(path, message, signal) {
  const body = stringify({ ...message, pid: process.pid });
  const response = await fetch(`${process.env.HARNESS_URL}/${path}`, { method: "POST", body, signal });
  const { value, error } = parseJson(await response.text());
  if (error !== undefined) throw new Error(error);
  return value;
}

const TOOLS = {
  read: { effect: "read" },
  other_read: { effect: "read" },
  /** Interruptible, but it ignores its signal. */
  deaf_read: { effect: "read", deaf: true },
  uninterruptible_read: { effect: "read", interruptible: false },
  write: { effect: "write" },
  interruptible_write: { effect: "write", interruptible: true },
  retry_write: { effect: "write", onCrash: "retry" },
  ask_write: { effect: "write", onCrash: "ask" },
  destructive: { effect: "destructive" },
  undeclared: {},
  bigint: { effect: "read", input: z.object({ id: z.coerce.bigint() }) },
  number: { effect: "read", input: z.object({ id: z.number() }) },
};

export const tools = Object.entries(TOOLS).map(([name, { deaf, ...options }]) =>
  tool({
    name,
    description: `The ${name} tool.${process.env.HARNESS_TOOL_NOTE ?? ""}`,
    input: z.looseObject({}),
    ...options,
    run: (input, { id, runId, scope, signal }) =>
      ask("tool", { name, input, id, runId, scope }, deaf ? undefined : signal),
  }),
);

const check =
  (method) =>
  ({ signal, ...subject }) =>
    ask("policy", { method, ...subject }, signal);

export const policy = process.env.HARNESS_POLICY && { checkRun: check("checkRun"), checkCall: check("checkCall") };
