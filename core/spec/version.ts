import { createHash } from "node:crypto";
import { parseDocument } from "../document.js";
import { InvalidArgument, LimitExceeded, type Problem } from "../errors.js";
import { SPEC_BYTES_MAX } from "../limits.js";
import { describeIssue, invalidSpec, problemsOf } from "./problems.js";
import { specSchema, type AgentSpec, type Spec } from "./schema.js";

/** Checks the structure of an object, or of JSON or YAML text, and gives the Spec in its one spelling. */
export function parseSpec(input: unknown): Spec {
  return parseSpecWith(input, () => []);
}

/** `check` sees the document whether or not it is well formed, so that one error can list every problem. */
export function parseSpecWith(input: unknown, check: (document: unknown) => Problem[]): Spec {
  const document = documentOf(input);
  const result = specSchema.safeParse(document, { error: describeIssue });
  const problems = [...problemsOf(result.error?.issues ?? []), ...check(document)];
  if (!result.success || problems.length > 0) throw invalidSpec(problems);
  const spec = normalise(result.data);
  // Escapes and aliases can make the stored form longer than what was given.
  checkSize(Buffer.byteLength(JSON.stringify(spec)));
  return spec;
}

/** The hash is the SHA-256 of the Spec's RFC 8785 form, so any language can work it out. */
export function versionOf(spec: Spec): { hash: string; canonicalJson: string } {
  const canonicalJson = canonical(normalise(spec));
  return { hash: createHash("sha256").update(canonicalJson).digest("hex"), canonicalJson };
}

function documentOf(input: unknown): unknown {
  if (typeof input !== "string") {
    checkObjectSize(input);
    return input;
  }
  checkSize(Buffer.byteLength(input));
  try {
    return parseDocument(input);
  } catch (error) {
    throw error instanceof InvalidArgument ? invalidSpec([{ path: "", message: error.message }]) : error;
  }
}

function checkSize(bytes: number): void {
  if (bytes <= SPEC_BYTES_MAX) return;
  throw new LimitExceeded(`A Spec may be at most ${SPEC_BYTES_MAX} bytes (SPEC_BYTES_MAX).`, {
    limit: "SPEC_BYTES_MAX",
  });
}

/** Counts low and stops early, so that a huge object is refused before the schema has read all of it. */
function checkObjectSize(input: unknown): void {
  let bytes = 0;
  const pending = new Set([input]);
  for (const value of pending) {
    if (typeof value !== "object" || value === null) continue;
    if (ArrayBuffer.isView(value)) throw invalidSpec([{ path: "", message: "bytes must be decoded to text first" }]);
    const items: unknown[] = Array.isArray(value) ? value : Object.entries(value).flat();
    checkSize((bytes += items.length));
    for (const item of items) {
      if (typeof item === "string") checkSize((bytes += item.length));
      else pending.add(item);
    }
  }
}

function normalise(spec: AgentSpec): Spec {
  const model = typeof spec.model === "string" ? { name: spec.model } : spec.model;
  return withoutEmpty({
    name: spec.name,
    description: spec.description,
    instructions: spec.instructions,
    model: withoutEmpty({ name: model.name, settings: withoutEmpty({ ...model.settings }) }),
    // Their order is kept, because the model sees it.
    tools: spec.tools,
    approvalSelectors: [...new Set(spec.approvalSelectors)].sort(),
    limits: withoutEmpty({ ...spec.limits }),
  });
}

function withoutEmpty<Fields extends object>(fields: Fields): Fields {
  const isEmpty = (value: unknown) =>
    value === undefined || value === "" || (typeof value === "object" && Object.keys(value ?? {}).length === 0);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => !isEmpty(value))) as Fields;
}

/** RFC 8785 writes strings and numbers as `JSON.stringify` does, and sorts keys as `<` does. */
function canonical(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${entries.map(([key, item]) => `${JSON.stringify(key)}:${canonical(item)}`).join(",")}}`;
}
