import type { Admit } from "../gen/runnel/internal/v1/log.js";
import type { Content, Scope } from "../gen/runnel/v1/record.js";
import { AccessDenied } from "./errors.js";
import { digestOf } from "./ids.js";
import { DEFAULT_LIMITS } from "./limits.js";
import type { RunState } from "./run/state.js";
import { BUILTIN_TOOL_NAMES, type Spec } from "./spec/schema.js";

/** A long Thread is read this many logs at a time, for 38 bytes each in every admission. */
const ANCESTORS_NAMED = 16;

export interface Dispatch {
  scope: Scope;
  /** As the caller named it: a hash or an alias. */
  version: string;
  input: Content;
  deadlineSeconds: number;
  predecessor: RunState | undefined;
}

function threadAfter(predecessor: RunState | undefined): { threadId: string; ancestors: string[] } {
  if (!predecessor) return { threadId: "", ancestors: [] };
  const { threadId, ancestors } = predecessor.admission;
  return { threadId, ancestors: [predecessor.runId, ...ancestors].slice(0, ANCESTORS_NAMED) };
}

export function admissionOf(dispatch: Dispatch, versionHash: string, spec: Spec): Admit {
  const { scope, version, input, deadlineSeconds, predecessor } = dispatch;
  if (predecessor && (predecessor.scope.tenant !== scope.tenant || predecessor.scope.principal !== scope.principal)) {
    throw new AccessDenied(
      `Run ${predecessor.runId} belongs to another tenant or principal, so it cannot be continued.`,
    );
  }
  const builtin: readonly string[] = BUILTIN_TOOL_NAMES;
  return {
    scope,
    admission: {
      versionHash,
      specName: spec.name,
      input,
      digest: digestOf(version, predecessor?.runId ?? "", input.text, input.json),
      limits: { ...DEFAULT_LIMITS, ...spec.limits },
      deadlineSeconds,
      ...threadAfter(predecessor),
      needs: { models: [spec.model.name], tools: spec.tools?.filter((name) => !builtin.includes(name)) ?? [] },
    },
  };
}

/** The Run that a message starts when its own cannot take it: the same agent, for the same Scope. */
export function successorAdmissionOf(predecessor: RunState): Admit {
  const { versionHash, specName, limits, needs, deadlineSeconds } = predecessor.admission;
  return {
    scope: predecessor.scope,
    admission: {
      versionHash,
      specName,
      input: undefined,
      digest: "",
      limits,
      needs,
      deadlineSeconds,
      ...threadAfter(predecessor),
    },
  };
}
