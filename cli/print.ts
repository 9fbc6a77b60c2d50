import { inspect } from "node:util";
import { stringify } from "lossless-json";
import { RunnelError, SpecValidationError } from "../core/errors.js";

/** What can move a cursor or give a terminal orders: any control character but a tab or a line's end. */
const CONTROL = /(?![\t\n]|\r\n)\p{Cc}/gu;

/** The controls that JSON leaves raw, and the marks that reorder what a person is asked to approve. */
const RAW_IN_JSON = /[\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Words may come from a model or a tool. A pipe or a file gets them exactly. */
export function printWords(words: string, stream: NodeJS.WriteStream = process.stdout): void {
  stream.write(`${stream.isTTY ? words.replace(CONTROL, escaped) : words}\n`);
}

/** On one line unless `indent` is given. A long integer keeps every digit. */
export function printJson(value: unknown, indent?: number): void {
  process.stdout.write(`${stringify(value, null, indent)?.replace(RAW_IN_JSON, escaped)}\n`);
}

export function printError(error: unknown): void {
  printWords(describe(error), process.stderr);
}

function describe(error: unknown): string {
  if (!(error instanceof RunnelError)) return inspect(error);
  // Its message holds only the first problems.
  if (error instanceof SpecValidationError && error.problems.length > 1) {
    const lines = error.problems.map(({ path, message }) => `  ${path && `${path}: `}${message}`);
    return [`${error.name}: The Spec is not valid:`, ...lines].join("\n");
  }
  return `${error.name}: ${error.message}`;
}
