const DAY_SECONDS = 24 * 60 * 60;

/** What a Spec's `limits` can change. They are written into each admission, so a new default changes no old Run. */
export const DEFAULT_LIMITS = {
  /** Ends a model that keeps calling tools before it runs up a large bill. */
  maxTurns: 50,
  /** Time under a Lease, which leaves out queueing, back-offs and Waits. */
  maxRunningSeconds: 15 * 60,
  maxQueueSeconds: 7 * DAY_SECONDS,
  maxWaitSeconds: 7 * DAY_SECONDS,
  /** Records of earlier Runs of the Thread that the model is shown, cut between Runs. */
  maxHistoryRecords: 300,
  /** A longer result reaches the model as a preview and a handle. */
  maxShownBytes: 32 * 1024,
  /** Further tries of one Turn's model call. With the default back-off they span about a minute. */
  maxModelRetries: 6,
  /** The same for tries that the provider turned away as too many, which a batch meets as a matter of course. */
  maxRateLimitRetries: 20,
  /** The first back-off. Each later one doubles. */
  retryBackoffSeconds: 1,
  /** How long a model call may show no progress. Reasoning models can be silent for minutes. */
  modelIdleSeconds: 300,
  /** Executors lost in a row with no call finishing in between. */
  maxCrashes: 5,
  /** How long a cancelled call may ignore its signal before the Run is settled without it. */
  stopGraceSeconds: 5,
  /** The same for a call that is not interruptible, which is left to finish. */
  finishGraceSeconds: 15 * 60,
  /** How often the model is asked to mend an answer that does not fit `outputSchema`. */
  maxOutputRepairs: 2,
  /** Steps that one workflow Run starts. Each item, iteration and branch counts as one too. */
  maxSteps: 100_000,
  /** Children that one Run starts in all. */
  maxChildren: 20_000,
  /** Children that one Run has going at once. Further ones wait their turn. */
  maxOpenChildren: 256,
};

export const MIB = 1024 * 1024;

/** An input, a message, a Wait's answer, a model's reply or a tool's result. */
export const CONTENT_BYTES_MAX = 32 * MIB;

/** All the content of one Run, which its executor holds and its report is made from. */
export const RUN_BYTES_MAX = 256 * MIB;
export const RUN_TOO_LARGE = `The Run holds over ${RUN_BYTES_MAX / MIB} MiB, which is the limit. Split the work over children, or keep large data elsewhere.`;

/** A Spec's text. Its canonical form must fit in one gRPC reply. */
export const SPEC_BYTES_MAX = 2 * MIB;

/** One tool server's offer: its tools, and the bytes of their descriptions and schemas. */
export const OFFER_TOOLS_MAX = 1000;
export const OFFER_BYTES_MAX = 2 * MIB;

/** Calls that a tool server takes at once, unless it says otherwise, and the most that it may say. */
export const SERVER_CAPACITY = 64;
export const SERVER_CAPACITY_MAX = 10_000;

/** Code units of a served call's arguments or result in one message. As UTF-8 they stay under gRPC's default 4 MiB. */
export const PIECE_LENGTH = MIB;

/** Keeps the protocol state, which lists a Turn's calls, small. */
export const CALLS_PER_TURN_MAX = 256;

/** Messages and events that one Run holds undelivered, and takes in all. The protocol state remembers each. */
export const PENDING_MESSAGES_MAX = 1000;
export const MESSAGES_PER_RUN_MAX = 20_000;

/** Levels of children below a root. A Spec holds its children, so this is checked when it is published. */
export const DELEGATION_DEPTH_MAX = 3;

/** Items that a `foreach` works on at once, unless it says otherwise, and the most that it may say. */
export const FOREACH_CONCURRENCY = 16;
export const FOREACH_CONCURRENCY_MAX = 256;

/** Ends a `loop` whose condition never holds, unless it sets its own `maxIterations`. */
export const LOOP_ITERATIONS = 100;

/** How long a gateway dispatches a Version from its cache, and so how long erasing a tenant waits at its end. */
export const VERSION_TRUST_MS = 1000;
