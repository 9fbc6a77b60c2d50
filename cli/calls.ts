import { Option } from "commander";
import { InvalidArgument } from "../core/errors.js";
import type { Client } from "../sdk/client.js";
import type * as sdk from "../sdk/types.js";
import { countFlag, labelFlag, listFlag, secondsFlag, textFlag } from "./flags.js";
import { readInput, readSpec } from "./input.js";

/** A flag is named after the SDK's option and passed on as it is. The SDK checks them all. */
export type Options = sdk.PublishOptions &
  sdk.AskOptions &
  sdk.ListOptions &
  sdk.UsageOptions &
  sdk.SendOptions & {
    tenant?: string;
    label?: Record<string, string>;
    json?: true;
    approve?: true;
    deny?: true;
    payload?: string;
  };

export interface Call {
  usage: string;
  about: string;
  flags: Option[];
  /** Set where `--tenant`, `--principal` and `--label` make up the call's Scope. */
  scope?: "optional" | "required";
  /** A string is printed as words and anything else as JSON; a stream, one item after another. */
  run(client: Client, args: [string, string], options: Options): Promise<unknown> | AsyncIterable<unknown>;
}

const TERMINAL_STATES = ["completed", "failed", "interrupted", "timed_out", "abandoned"];
const WAIT_KINDS = ["approval", "question", "event", "time", "crash", "child", "sign_in"];

const tenant = textFlag("--tenant <name>", "the tenant to act for");
const principal = textFlag("--principal <name>", "the principal to act as");
const json = new Option("--json", "read the input as JSON, not as text");
const after = countFlag("--after <seq>", "the last seq already seen");
const by = textFlag("--by <name>", "who decided, for the record");
const idempotencyKey = textFlag("--idempotency-key <key>", "makes the command safe to repeat");
const admission = [
  tenant,
  principal,
  labelFlag("a label of the Run"),
  json,
  idempotencyKey,
  secondsFlag("--deadline-seconds <n>", "from admission, less time spent in Waits"),
  textFlag("--continues <runId>", "the Run that this one follows in a Thread"),
  countFlag("--priority <n>", "from -100 to 100; higher leaves the queue first (default: 0)", -100, 100),
];
const choice = (flags: string, about: string, choices: string[]) => new Option(flags, about).choices(choices);
const filters = [
  textFlag("--tenant <name>", "only this tenant's"),
  textFlag("--principal <name>", "only this principal's"),
  labelFlag("only those with this label"),
  choice("--lifecycle <state>", "only those that are so", ["queued", "running", "waiting", "stopping", "settled"]),
  choice("--terminal-state <state>", "only those that ended so", TERMINAL_STATES),
  listFlag("--wait [kinds]", "only those with an open Wait", WAIT_KINDS),
  textFlag("--spec-name <name>", "only those of this Spec"),
  textFlag("--version-hash <hash>", "only those of this Version"),
  textFlag("--thread-id <runId>", "only those of this Thread"),
  textFlag("--parent-run-id <runId>", "only the children of this Run").conflicts("rootsOnly"),
  new Option("--roots-only", "leave children out"),
  textFlag("--since <time>", "admitted at or after this ISO 8601 time"),
  textFlag("--until <time>", "admitted before it"),
];

const filterOf = ({ tenant, label, ...filter }: Options): Options => ({
  ...filter,
  labels: label,
  scope: tenant ? { tenant } : undefined,
});

async function versionOf(client: Client, spec: string): Promise<sdk.Version> {
  return /\.(json|ya?ml)$/i.test(spec) ? client.publish(await readSpec(spec)) : { hash: spec };
}

const onRun = (usage: string, about: string, run: Call["run"], ...flags: Option[]): Call => ({
  usage,
  about,
  flags: [tenant, ...flags],
  scope: "optional",
  run,
});

const view = (
  name: "status" | "state" | "answer" | "thread" | "report" | "trace",
  about: string,
  ...flags: Option[]
): Call => onRun(`${name} <runId>`, about, (client, [runId], options) => client[name](runId, options), ...flags);

const stream = (name: "stream" | "streamText" | "watch", command: string, about: string, from: Option): Call =>
  onRun(`${command} <runId>`, about, (client, [runId], options) => client[name](runId, options), from);

export const CALLS: Call[] = [
  {
    usage: "publish <file>",
    about: "Store a JSON or YAML Spec as a Version.",
    flags: [textFlag("--alias <name>", "a name to dispatch it by")],
    run: async (client, [file], options) => client.publish(await readSpec(file), options),
  },
  {
    usage: "dispatch <spec> [input]",
    about: "Start a Run of an alias, a hash or a Spec file.",
    flags: admission,
    scope: "required",
    async run(client, [spec, word = ""], { json, ...options }) {
      const input = await readInput(word, json);
      return client.dispatch(await versionOf(client, spec), { ...options, input });
    },
  },
  {
    usage: "ask <spec> <input>",
    about: "Start a Run, wait, and print its answer or output.",
    flags: admission,
    scope: "required",
    async run(client, [spec, word], { json, ...options }) {
      const input = await readInput(word, json);
      const { text, output } = await client.ask(await versionOf(client, spec), input, options);
      return output ?? text;
    },
  },
  stream("stream", "stream", "Follow a Run's Records until it settles.", after),
  stream("streamText", "text", "Follow the assistant's committed words.", after),
  stream("watch", "watch", "Follow Records and live tokens.", textFlag("--after <cursor>", "the last cursor or seq")),
  view("status", "Show what a Run is doing, and what it waits for."),
  view("state", "Show the fold's own state, for debugging."),
  view("answer", "Show what a Run concluded, and the work before it."),
  view("thread", "Show the messages of a Run and those it continues.", countFlag("--limit <n>", "how many Runs", 1)),
  view(
    "report",
    "Show all that a Run did and cost.",
    countFlag("--child-depth <n>", "how many levels of children's reports to include (default: 0)"),
  ),
  view("trace", "Show a Run and all below it, as a tree."),
  onRun(
    "records <runId>",
    "Show a Run's log so far.",
    async function* (client, [runId], options) {
      yield* await client.records(runId, options);
    },
    after,
    countFlag("--limit <n>", "how many Records", 1),
  ),
  {
    usage: "list",
    about: "List Runs, newest first.",
    flags: [
      ...filters,
      countFlag("--page-size <n>", "how many at most (default: 50)", 1, 1000),
      textFlag("--page-token <token>", "an earlier page's nextPageToken"),
    ],
    run: (client, _, options) => client.list(filterOf(options)),
  },
  {
    usage: "usage",
    about: "Sum the tokens and cost of Runs.",
    flags: [
      ...filters,
      choice("--group-by <field>", "also give a sum for each of its values", [
        "tenant",
        "principal",
        "specName",
        "versionHash",
        "day",
      ]),
    ],
    run: (client, _, options) => client.usage(filterOf(options)),
  },
  onRun(
    "resume <runId>",
    "Answer a Wait, or deliver an event.",
    async (client, [runId], { approve, deny, payload, json, ...options }) => {
      if (json && payload === undefined) throw new InvalidArgument("--json needs a --payload.");
      await client.resume(runId, {
        ...options,
        approved: deny ? false : approve,
        payload: payload === undefined ? undefined : await readInput(payload, json),
      });
    },
    principal,
    textFlag("--wait-id <id>", "the Wait, as `status` shows it"),
    new Option("--approve", "let the call run").conflicts("deny"),
    new Option("--deny", "refuse the call"),
    new Option("--payload <input>", "an answer, an event's content, or a denial's reason"),
    json,
    textFlag("--event <name>", "the event to deliver"),
    by,
    idempotencyKey,
  ),
  onRun(
    "send <runId> <input>",
    "Queue a message for the model.",
    async (client, [runId, word], { json, ...options }) => client.send(runId, await readInput(word, json), options),
    principal,
    choice("--queue <queue>", "when it is delivered", ["steer", "followUp", "nextRun"]).default("steer"),
    json,
    idempotencyKey,
  ),
  onRun(
    "interrupt <runId>",
    "Stop a Run.",
    (client, [runId], options) => client.interrupt(runId, options),
    principal,
    textFlag("--reason <text>", "why, for the record"),
    by,
  ),
  {
    usage: "sign-in <url>",
    about: "Complete a sign-in to an MCP server, with the URL that the browser was sent back to.",
    flags: [tenant, principal],
    scope: "required",
    run: (client, [url], options) => client.signIn(url, options),
  },
  {
    usage: "sign-out",
    about: "Forget a principal's tokens for every MCP server.",
    flags: [tenant, principal],
    scope: "required",
    run: (client, _, options) => client.signOut(options),
  },
  onRun(
    "token <runId>",
    "Make a short-lived key that reaches one Thread.",
    (client, [runId], options) => client.createToken(runId, options),
    principal,
    listFlag("--permissions <list>", "read, unless set to some of", ["read", "run", "approve"]),
    secondsFlag("--ttl-seconds <n>", "how long it lasts (default: 900)"),
  ),
];

export const ERASE_CALLS: Call[] = [
  onRun("run <runId>", "Erase a Run and all below it.", (client, [runId], options) => client.erase({ runId }, options)),
  onRun("thread <runId>", "Erase every Run of its Thread.", (client, [thread], options) =>
    client.erase({ thread }, options),
  ),
  {
    usage: "tenant <name>",
    about: "Erase a tenant's Runs, memory, Versions, aliases and MCP tokens.",
    flags: [],
    run: (client, [tenant]) => client.erase({ tenant }),
  },
];

export const KEY_CALLS: Call[] = [
  {
    usage: "create",
    about: "Make a key. Its secret is shown only here.",
    flags: [
      textFlag("--tenant <name>", "make a key of this tenant").conflicts("service"),
      new Option("--service", "make a service key, which reaches every tenant"),
      textFlag("--name <name>", "what it is for"),
      listFlag("--permissions <list>", "read and run, unless set to some of", ["read", "run", "approve", "admin"]),
    ],
    run: (client, _, options) => client.createKey(options),
  },
  { usage: "list", about: "List keys, without their secrets.", flags: [], run: (client) => client.listKeys() },
  {
    usage: "revoke <id>",
    about: "End a key and the tokens made with it.",
    flags: [],
    run: (client, [id]) => client.revokeKey(id),
  },
];
