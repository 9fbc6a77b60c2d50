import { randomBytes, randomUUID } from "node:crypto";
import { admissionOf } from "../../core/admission.js";
import { encodeCommit } from "../../core/commit.js";
import { textContent } from "../../core/content.js";
import { Draft } from "../../core/run/draft.js";
import { parseSpec } from "../../core/spec/version.js";
import { Record } from "../../gen/runnel/v1/record.js";
import { TENANT, type Agent, type Deployment, type Run } from "../harness/index.js";

/** Admits a Run whose log already holds these Records, as one Commit so that no executor gets in between. */
export async function writeLog(runnel: Deployment, agent: Agent, bodies: object[]): Promise<Run> {
  const [runId, hash] = [randomUUID(), await agent.publish()];
  const scope = { tenant: TENANT, principal: "", labels: {} };
  const unset = { deadlineSeconds: 0, priority: 0, traceparent: "", tracestate: "", predecessor: undefined };
  const dispatch = { ...unset, scope, version: hash, input: textContent("Go.") };
  const { admission } = admissionOf(dispatch, { hash, spec: parseSpec(agent.spec) });
  const draft = Draft.admitting(runId, scope, admission, Date.now());
  for (const [[$case, value]] of bodies.map(Object.entries)) draft.add(Record.create({ body: { $case, value } }).body);
  const { data } = encodeCommit(draft.state, randomBytes(8), 0, draft.records);
  await runnel.storage.append({ tenant: TENANT, runId }, 0, data);
  return runnel.run(runId);
}

/** The Records of an Attempt up to its first reply. */
export const upToReply = (reply: object) => [
  { attemptStarted: { attempt: 1, executor: "gone" } },
  { modelCallStarted: { turn: 1, model: "any" } },
  { modelCallFinished: { turn: 1, model: "any", outcome: "ok", finishReason: "stop", ...reply } },
];
