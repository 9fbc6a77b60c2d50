import type { Admit } from "../gen/runnel/internal/v1/log.js";
import type { Content, RunAdmitted, Scope } from "../gen/runnel/v1/record.js";
import { AccessDenied, InvalidArgument } from "./errors.js";
import { digestOf } from "./ids.js";
import { misfitOf } from "./json-schema.js";
import { DEFAULT_LIMITS } from "./limits.js";
import type { RunState } from "./run/state.js";
import { modelsOf, neededServersOf, servedToolsOf } from "./spec/tree.js";
import type { Spec } from "./spec/types.js";

/** A long Thread is read this many logs at a time, for 38 bytes each in every admission. */
const ANCESTORS_NAMED = 16;

export interface Version {
  hash: string;
  spec: Spec;
}

export type Dispatch = Pick<RunAdmitted, "deadlineSeconds" | "priority" | "traceparent" | "tracestate"> & {
  scope: Scope;
  /** As the caller named it: a hash or an alias. */
  version: string;
  input: Content;
  predecessor: RunState | undefined;
};

export interface Child {
  version: Version;
  input: Content;
  /** Those of the parent's Spec and of all above it. */
  approvalSelectors: string[];
}

function fromVersion({ hash, spec }: Version) {
  const workflow = spec.kind === "workflow";
  return {
    versionHash: hash,
    specName: spec.name,
    limits: { ...DEFAULT_LIMITS, ...spec.limits },
    needs: {
      models: workflow ? [] : modelsOf(spec).map(({ name }) => name),
      tools: servedToolsOf(spec),
      mcpServers: neededServersOf(spec),
    },
    workflow,
    structured: !workflow && spec.outputSchema !== undefined,
    budgeted: spec.limits?.maxCost !== undefined,
  };
}

function threadAfter(predecessor: RunState | undefined): { threadId: string; ancestors: string[] } {
  if (!predecessor) return { threadId: "", ancestors: [] };
  const { threadId, ancestors, lineage } = predecessor.admission;
  // It would go on without the limits and approvals that it has from above.
  if (lineage.length > 0)
    throw new InvalidArgument(
      `Run ${predecessor.runId} is a child, which no Run can follow. Use its root, ${lineage[0]}.`,
    );
  return { threadId, ancestors: [predecessor.runId, ...ancestors].slice(0, ANCESTORS_NAMED) };
}

/** Why the input will not do for this Spec, if it will not. */
export function inputMisfitOf(spec: Spec, { text, json }: Content): string | undefined {
  return spec.kind === "workflow" && spec.inputSchema
    ? misfitOf(spec.inputSchema, json || JSON.stringify(text))
    : undefined;
}

export function admissionOf({ scope, version: named, input, predecessor, ...rest }: Dispatch, version: Version): Admit {
  if (predecessor && (predecessor.scope.tenant !== scope.tenant || predecessor.scope.principal !== scope.principal)) {
    throw new AccessDenied(
      `Run ${predecessor.runId} belongs to another tenant or principal, so it cannot be continued.`,
    );
  }
  const misfit = inputMisfitOf(version.spec, input);
  if (misfit) throw new InvalidArgument(`The input does not fit the inputSchema of ${version.spec.name}: ${misfit}.`);
  const digest = digestOf(named, predecessor?.runId ?? "", input.text, input.json);
  return {
    scope,
    admission: {
      input,
      digest,
      lineage: [],
      approvalSelectors: [],
      ...fromVersion(version),
      ...threadAfter(predecessor),
      ...rest,
    },
  };
}

/** The Run that a message starts when its own cannot take it: the same agent, for the same Scope. */
export function successorAdmissionOf(predecessor: RunState): Admit {
  const { timeMs: _, ...same } = predecessor.admission;
  const admission = {
    ...same,
    ...threadAfter(predecessor),
    input: undefined,
    digest: "",
    traceparent: "",
    tracestate: "",
  };
  return { scope: predecessor.scope, admission };
}

export function childAdmissionOf(parent: RunState, { version, input, approvalSelectors }: Child): RunAdmitted {
  const { timeMs, deadlineSeconds, threadId, priority, lineage, budgeted, traceparent, tracestate } = parent.admission;
  const own = fromVersion(version);
  const leftSeconds = deadlineSeconds - (parent.timeMs - timeMs - parent.waitedMs) / 1000;
  return {
    input,
    ...own,
    digest: "",
    deadlineSeconds: deadlineSeconds > 0 ? Math.max(leftSeconds, 0.001) : 0,
    threadId,
    ancestors: [],
    priority,
    lineage: [...lineage, parent.runId],
    approvalSelectors,
    budgeted: budgeted || own.budgeted,
    traceparent,
    tracestate,
  };
}
