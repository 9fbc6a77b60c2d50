import { createHash } from "node:crypto";
import { parseDocument } from "../document.js";
import { InvalidArgument } from "../errors.js";
import { parseBounded } from "./bounded.js";
import { canonical } from "./canonical.js";
import { limitProblemsOf } from "./check-limits.js";
import { checkTree, type ValidationContext } from "./check-tree.js";
import { fieldsOf } from "./loose.js";
import { normalise } from "./normalise.js";
import { checkSize, plainCopyOf } from "./plain.js";
import { Problems, invalidSpec } from "./problems.js";
import { agentSchema, workflowSchema, type AgentSpec, type WorkflowSpec } from "./schema.js";
import type { Spec } from "./types.js";

/** Checks an object, or JSON or YAML text, as far as that takes no context, and gives the Spec in its one spelling. */
export const parseSpec = (input: unknown): Spec => parseSpecIn({}, input);

export function parseSpecIn(context: ValidationContext, input: unknown): Spec {
  const { document, faults } = plainCopyOf(typeof input === "string" ? documentOf(input) : input);
  const { kind, steps } = fieldsOf(document);
  const isWorkflow = kind === "workflow" || (kind !== "agent" && steps !== undefined);
  const result = parseBounded<AgentSpec | WorkflowSpec>(isWorkflow ? workflowSchema : agentSchema, document);
  const problems = new Problems();
  problems.addIssues(result.error?.issues ?? []);
  for (const { path, message } of faults) problems.addMalformed(path, message);
  checkTree(document, isWorkflow, context, problems);
  if (!result.success || problems.list.length > 0) throw invalidSpec(problems.list);
  const spec = normalise(result.data);
  const beyondLimits = limitProblemsOf(spec);
  if (beyondLimits.length > 0) throw invalidSpec(beyondLimits);
  // Escapes and aliases can make the stored form longer than what was given.
  checkSize(Buffer.byteLength(JSON.stringify(spec)));
  return spec;
}

/** The hash is the SHA-256 of the Spec's RFC 8785 form, so any language can work it out. */
export function versionOf(spec: Spec): { hash: string; canonicalJson: string } {
  const canonicalJson = canonical(normalise(spec));
  return { hash: createHash("sha256").update(canonicalJson).digest("hex"), canonicalJson };
}

function documentOf(text: string): unknown {
  checkSize(Buffer.byteLength(text));
  try {
    return parseDocument(text);
  } catch (error) {
    throw error instanceof InvalidArgument ? invalidSpec([{ path: "", message: error.message }]) : error;
  }
}
