import type { Fact, RunHistory } from "../history.js";
import { EVENTS } from "./model.js";
import type { Users } from "./users.js";

type Action = (users: Users, run: RunHistory) => void;

const on = ({ scope, runId }: RunHistory) => ({ scope, runId });
const waitIdOf = (run: RunHistory, seq: number): string => `${run.runId}:w${seq}`;

export function dispatch(users: Users, predecessor?: RunHistory): void {
  const { world } = users;
  const { random } = world;
  users.command("dispatch", {
    scope: predecessor?.scope ?? { tenant: random.pick(["acme", "acme", "zeta"]), principal: "ann" },
    version: random.pick(users.versions),
    input: { text: world.content("input") },
    // Few enough that they collide, within a tenant and across tenants.
    idempotencyKey: random.chance(0.8) ? `key${random.int(1, 12)}` : "",
    deadlineSeconds: random.chance(0.15) ? random.spread(0.005, 8) : undefined,
    priority: random.pick([0, 0, 0, -1, 5]),
    continues: predecessor?.runId,
  });
}

/** Its root, itself or any Run between. */
const selfOrAbove = ({ world }: Users, run: RunHistory): RunHistory => world.random.pick(world.history.lineOf(run));

export const needsPerson = ({ kind }: Fact<"waitOpened">): boolean => kind !== "time" && kind !== "child";

/** A decision that fits the Wait, open or not. Its `by` marks the Record that it causes. */
export function decide(users: Users, run: RunHistory, wait: Fact<"waitOpened">): void {
  const { seq, kind } = wait;
  const { world } = users;
  const { random } = world;
  const payload = { text: world.content("answer") };
  const fitting = {
    approval: [
      { approved: true },
      { approved: true },
      { approved: true },
      { approved: false },
      { approved: false, payload },
    ],
    crash: [{ approved: true }, { approved: false }, { payload }],
  }[kind as string] ?? [{ payload }];
  const request = {
    ...on(selfOrAbove(users, run)),
    waitId: waitIdOf(run, seq),
    by: world.tag("person"),
    ...random.pick<object>(fitting),
  };
  users.command("resume", request, !needsPerson(wait));
}

export function interrupt(users: Users, run: RunHistory): void {
  users.command("interrupt", { ...on(run), reason: "Enough.", by: users.world.tag("person") });
}

const send: Action = (users, run) => {
  const { world } = users;
  users.command("send", {
    ...on(run),
    queue: world.random.pick(["steer", "steer", "followUp", "followUp", "nextRun"]),
    message: { text: world.content("message") },
    idempotencyKey: world.random.chance(0.8) ? world.tag("key") : "",
  });
};

export function sendEvent(users: Users, run: RunHistory, event = users.world.random.pick(EVENTS)): void {
  const { world } = users;
  users.command("resume", {
    ...on(selfOrAbove(users, run)),
    event,
    payload: { text: world.content("event") },
    by: world.tag("person"),
    idempotencyKey: world.random.chance(0.8) ? world.tag("key") : "",
  });
}

/** On any Wait at all, so often late or against an earlier decision. */
const decideAny: Action = (users, run) => {
  const waits = run.all("waitOpened");
  if (waits.length > 0) decide(users, run, users.world.random.pick(waits));
};

const decideMalformed: Action = (users, run) => {
  const { world } = users;
  const waitId = waitIdOf(run, run.all("waitOpened").at(-1)?.seq ?? 1);
  const flaw = world.random.pick<object>([
    { approved: true },
    { approved: true, waitId: waitIdOf(run, 9999) },
    { approved: true, waitId: waitId.replace(/^.{8}/, "00000000") },
    { approved: true, waitId, payload: { text: "But only half." } },
    { approved: true, waitId, scope: { tenant: "stranger" } },
    { approved: true, event: EVENTS[0] },
    { waitId, payload: { json: "{" } },
  ]);
  users.command("resume", { ...on(run), by: world.tag("person"), ...flaw }, true);
};

/** A second click, perhaps while the first is still on its way. */
const repeat: Action = (users) => {
  const { history, random } = users.world;
  const safe = history.userCalls.filter(({ request }) => request.idempotencyKey || request.waitId).slice(-3);
  if (safe.length === 0) return;
  const { method, request, malformed } = random.pick(safe);
  users.command(method, request, malformed);
};

const read: Action = (users, run) => {
  const { random } = users.world;
  const after = random.chance(0.6) ? 0 : random.int(0, run.facts.length);
  users.read(random.pick(["stream", "streamText", "watch", "watch"] as const), run, after);
};

/** What users do to a Run, by weight. */
export const ACTIONS: [number, Action][] = [
  [6, send],
  [2, interrupt],
  [1, (users, run) => interrupt(users, selfOrAbove(users, run))],
  [2, dispatch],
  [2, sendEvent],
  [3, decideAny],
  [1.5, decideMalformed],
  [3, repeat],
  [4, read],
];
