import type { Scope } from "../gen/runnel/v1/record.js";

/** For users' code, so that nothing it does can change whom the Run's later calls are made for. */
export const copyOfScope = (scope: Scope): Scope => ({ ...scope, labels: { ...scope.labels } });
