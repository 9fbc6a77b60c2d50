import { LRUCache } from "lru-cache";
import { InvalidArgument, RunWaiting, SpecValidationError, VersionNotFound } from "../core/errors.js";
import { parseJson, stringifyJson, type Json } from "../core/json.js";
import { MIB } from "../core/limits.js";
import type { AgentSpec, WorkflowSpec } from "../core/spec/schema.js";
import type { Spec } from "../core/spec/types.js";
import { plain } from "../core/views/plain.js";
import * as api from "../gen/runnel/v1/runnel.js";
import type { Tool } from "../services/executor/tools/tool.js";
import { AdminClient, present } from "./admin-client.js";
import { underActiveSpan } from "./active-trace.js";
import { SpecBuilder } from "./draft.js";
import type { WatchEvent } from "./live-text.js";
import { runRecordOf, type RunRecord } from "./records.js";
import { contentFrom, contextFrom, filterFrom, OPTIONS, subjectFrom } from "./requests.js";
import type { ServeToolsOptions, ToolServer } from "./serve-tools.js";
import { Transport, type TransportOptions } from "./transport.js";
import type * as sdk from "./types.js";

export interface ClientOptions extends TransportOptions {
  /** Resolves once a Spec can be checked against this process's own tools. */
  offered?: () => Promise<void>;
  close: () => Promise<void> | void;
}

/** A Spec as an object, as a builder, or as JSON or YAML text. */
export type SpecInput = AgentSpec | WorkflowSpec | SpecBuilder<Spec, unknown, unknown> | string;

function textOf(spec: SpecInput): string {
  if (spec instanceof SpecBuilder) return stringifyJson(spec.build());
  return typeof spec === "string" ? spec : stringifyJson(spec);
}

/** Runnel's calls. It tries again by itself while the gateway is unavailable, and never makes a write twice. */
export class Client extends AdminClient implements AsyncDisposable {
  readonly #transport: Transport;
  readonly #options: ClientOptions;
  /** The hashes of Specs that `ask` has published. */
  readonly #published = new LRUCache<string, string>({
    maxSize: 16 * MIB,
    sizeCalculation: (_, spec) => spec.length + 256,
  });
  readonly #servers = new Set<ToolServer>();
  #closing: Promise<void> | undefined;

  constructor(options: ClientOptions) {
    const transport = new Transport(options);
    super(transport);
    this.#options = options;
    this.#transport = transport;
  }

  /** Validates a Spec and stores it as a Version. The same Spec always gives the same hash. */
  async publish(spec: SpecInput, options: sdk.PublishOptions = {}): Promise<sdk.Version> {
    const t = this.#transport;
    const { alias, context } = OPTIONS.publish(options);
    const request = { scope: t.scopeOf(options), spec: textOf(spec), alias, context: contextFrom(context) };
    try {
      return await t.call(options, async (call) => {
        await this.#options.offered?.();
        return t.gateway.publish(request, call);
      });
    } catch (error) {
      if (!(error instanceof SpecValidationError && "truncated" in error)) throw error;
      throw new SpecValidationError(error.message, await t.call(options, (call) => t.gateway.validate(request, call)));
    }
  }

  /** Admits a Run of a Version, a hash or an alias, once per tenant and idempotency key. */
  async dispatch(
    version: sdk.Version | string,
    options: sdk.DispatchOptions = {},
  ): Promise<{ runId: string; created: boolean }> {
    const t = this.#transport;
    const { input = "", ...admission } = OPTIONS.dispatch(options);
    const name = typeof version === "string" ? version : (version as Partial<sdk.Version> | undefined)?.hash;
    if (typeof name !== "string")
      throw new InvalidArgument("`dispatch` takes what `publish` gave, a hash or an alias.");
    const asked = { ...admission, scope: t.scopeOf(options), version: name, input: contentFrom("The input", input) };
    const request = await underActiveSpan(asked);
    const { runId, created } = await t.call(options, (call) => t.gateway.dispatch(request, call));
    return { runId, created: created || options.idempotencyKey === undefined };
  }

  /** Publishes, dispatches and waits for the answer. Throws `RunFailed`, `RunAborted` or `RunWaiting`. */
  async ask(spec: SpecInput | sdk.Version, input: sdk.Input, options: sdk.AskOptions = {}): Promise<sdk.RunAnswer> {
    const t = this.#transport;
    const { scope, signal } = options;
    const asked = OPTIONS.ask(options);
    const rest = { input: contentFrom("The input", input), ...asked, scope: t.scopeOf(options) };
    if (typeof spec === "object" && spec !== null && "hash" in spec)
      return this.#ask({ version: spec.hash, ...rest }, options);
    const text = textOf(spec);
    const known = this.#published.get(text);
    try {
      if (known) return await this.#ask({ version: known, ...rest }, options);
    } catch (error) {
      // The deployment's data has been replaced since.
      if (!(error instanceof VersionNotFound)) throw error;
    }
    const { hash } = await this.publish(text, { scope, signal });
    this.#published.set(text, hash);
    return this.#ask({ version: hash, ...rest }, options);
  }

  async #ask(dispatch: api.DispatchRequest, { scope, signal }: sdk.CallOptions): Promise<sdk.RunAnswer> {
    const t = this.#transport;
    const options = { scope, signal };
    dispatch = await underActiveSpan(dispatch);
    for (;;) {
      try {
        const response = await t.gateway.ask({ dispatch, spec: "" }, t.contextOf(options));
        return plain(present((await t.whole(api.AskResponse, response, options)).answer));
      } catch (error) {
        if (error instanceof RunWaiting) {
          throw new RunWaiting(error.message, {
            ...error.details,
            waits: (await this.status(error.waitingRunId, options)).waits,
          });
        }
        // A Run may outlast many outages, so patience runs out only on a call that should be quick.
        await t.endure(error, options, { sinceMs: performance.now(), failures: 2 });
        await t.call(options, (call) => t.gateway.dispatch(dispatch, call));
      }
    }
  }

  /** Every Record after `after`, then each new one. It ends at settlement. */
  async *stream(runId: string, options: sdk.CallOptions & { after?: number } = {}): AsyncGenerator<RunRecord, void> {
    const t = this.#transport;
    let { after } = OPTIONS.stream(options);
    for await (const { records } of t.stream(options, (call) =>
      t.gateway.stream({ ...this.#run(runId, options), after }, call),
    )) {
      for (const record of records) {
        yield runRecordOf(runId, await t.wholeRecord(runId, record, options));
        after = record.seq;
      }
    }
  }

  /** The assistant's committed words. `seq` is where to resume. Throws `RunFailed` or `RunAborted` unless the Run completes. */
  streamText(
    runId: string,
    options: sdk.CallOptions & { after?: number } = {},
  ): AsyncGenerator<string, void> & { seq: number } {
    const t = this.#transport;
    const run = () => this.#run(runId, options);
    async function* words(): AsyncGenerator<string, void> {
      OPTIONS.stream(options);
      let pieces = "";
      const open = (call: Parameters<typeof t.gateway.streamText>[1]) => {
        pieces = "";
        return t.gateway.streamText({ ...run(), after: iterator.seq }, call);
      };
      for await (const { text, seq, more } of t.stream(options, open)) {
        pieces += text;
        if (more || !pieces) continue;
        iterator.seq = seq;
        yield pieces;
        pieces = "";
      }
    }
    const iterator = Object.assign(words(), { seq: options.after ?? 0 });
    return iterator;
  }

  /** Records and live tokens. `after` is an event's cursor, or a seq. `LiveText` keeps the text. */
  async *watch(
    runId: string,
    options: sdk.CallOptions & { after?: string | number } = {},
  ): AsyncGenerator<WatchEvent, void> {
    const t = this.#transport;
    let after = String(OPTIONS.watch(options).after);
    for await (const { events } of t.stream(options, (call) =>
      t.gateway.watch({ ...this.#run(runId, options), after }, call),
    )) {
      for (const { cursor, event } of events) {
        if (event?.$case === "delta") yield { cursor, type: "delta", ...event.value };
        else if (event?.$case === "reset") yield { cursor, type: "reset" };
        else if (event)
          yield {
            cursor,
            type: "record",
            record: runRecordOf(runId, await t.wholeRecord(runId, event.value, options)),
          };
        after = cursor;
      }
    }
  }

  /** What the Run is doing, and what it waits for. */
  async status(runId: string, options: sdk.CallOptions = {}): Promise<sdk.RunStatus> {
    const t = this.#transport;
    OPTIONS.none(options);
    const response = await t.call(options, (call) => t.gateway.status(this.#run(runId, options), call));
    return plain(present((await t.whole(api.StatusResponse, response, options)).status));
  }

  /** The fold's own state, for debugging. Its shape is not a contract. */
  async state(runId: string, options: sdk.CallOptions = {}): Promise<Record<string, Json>> {
    const t = this.#transport;
    OPTIONS.none(options);
    const { stateJson } = await t.call(options, (call) => t.gateway.state(this.#run(runId, options), call));
    return JSON.parse(stateJson) as Record<string, Json>;
  }

  /** What the Run has concluded, and the work before it. It does not wait. */
  async answer(runId: string, options: sdk.CallOptions = {}): Promise<sdk.RunAnswer> {
    const t = this.#transport;
    OPTIONS.none(options);
    const response = await t.call(options, (call) => t.gateway.answer(this.#run(runId, options), call));
    return plain(present((await t.whole(api.AnswerResponse, response, options)).answer));
  }

  /** The messages of this Run and those it continues, oldest first. `limit` counts Runs. */
  async thread(runId: string, options: sdk.CallOptions & { limit?: number } = {}): Promise<sdk.Thread> {
    const t = this.#transport;
    const { limit } = OPTIONS.thread(options);
    const response = await t.call(options, (call) => t.gateway.thread({ ...this.#run(runId, options), limit }, call));
    const { messages, runIds } = await t.whole(api.ThreadResponse, response, options);
    return plain({ messages, runIds });
  }

  /** Everything that the Run did and cost. */
  async report(runId: string, options: sdk.CallOptions & { childDepth?: number } = {}): Promise<sdk.RunReport> {
    const t = this.#transport;
    const { childDepth } = OPTIONS.report(options);
    const response = await t.call(options, (call) =>
      t.gateway.report({ ...this.#run(runId, options), childDepth }, call),
    );
    return plain(present((await t.whole(api.ReportResponse, response, options)).report));
  }

  /** The Run and all below it so far, as a tree of LangChain's `AgentRun`. */
  async trace(runId: string, options: sdk.CallOptions = {}): Promise<sdk.AgentRun> {
    const t = this.#transport;
    OPTIONS.none(options);
    const response = await t.call(options, (call) => t.gateway.trace(this.#run(runId, options), call));
    return parseJson((await t.whole(api.TraceResponse, response, options)).traceJson) as unknown as sdk.AgentRun;
  }

  /** The raw log so far. */
  async records(
    runId: string,
    options: sdk.CallOptions & { after?: number; limit?: number } = {},
  ): Promise<RunRecord[]> {
    const t = this.#transport;
    const { after, limit } = OPTIONS.records(options);
    const all: RunRecord[] = [];
    for (let more = true; more && all.length !== limit;) {
      const request = {
        ...this.#run(runId, options),
        after: all.at(-1)?.seq ?? after,
        limit: limit && limit - all.length,
      };
      const page = await t.call(options, (call) => t.gateway.records(request, call));
      for (const record of page.records) all.push(runRecordOf(runId, await t.wholeRecord(runId, record, options)));
      ({ more } = page);
    }
    return all;
  }

  /** A page of Runs, newest first. `{ wait: "approval" }` is the inbox. */
  async list(filter: sdk.ListOptions = {}, callOptions: sdk.CallOptions = {}): Promise<sdk.RunPage> {
    const t = this.#transport;
    const options = { ...filter, ...callOptions };
    const { pageSize, pageToken, ...checked } = OPTIONS.list(options);
    const request = { scope: t.scopeOf(options), filter: filterFrom(checked), pageSize, pageToken: pageToken ?? "" };
    const { runs, nextPageToken = null } = await t.whole(
      api.ListResponse,
      await t.call(options, (call) => t.gateway.list(request, call)),
      options,
    );
    return { runs: plain(runs), nextPageToken };
  }

  /** The tokens and cost of the Runs that match. */
  async usage(
    filter: sdk.UsageOptions = {},
    callOptions: sdk.CallOptions = {},
  ): Promise<sdk.UsageTotals & { groups: sdk.UsageTotals[] }> {
    const t = this.#transport;
    const options = { ...filter, ...callOptions };
    const { groupBy, ...checked } = OPTIONS.usage(options);
    const request = { scope: t.scopeOf(options), filter: filterFrom(checked), groupBy };
    const { totals, groups } = await t.whole(
      api.UsageResponse,
      await t.call(options, (call) => t.gateway.usage(request, call)),
      options,
    );
    return { ...plain(present(totals)), groups: plain(groups) };
  }

  /** Answers a Wait, or delivers an event. */
  async resume(runId: string, decision: sdk.ResumeOptions, callOptions: sdk.CallOptions = {}): Promise<void> {
    const t = this.#transport;
    const options = { ...decision, ...callOptions };
    const { payload, ...rest } = OPTIONS.resume(options);
    const request = {
      ...rest,
      ...this.#run(runId, options),
      payload: payload === undefined ? undefined : contentFrom("The payload", payload),
    };
    await t.call(options, (call) => t.gateway.resume(request, call));
  }

  /** Queues a message for the model. The `runId` that comes back is the Run that gets it. */
  async send(
    runId: string,
    message: sdk.Input,
    options: sdk.SendOptions = {},
  ): Promise<{ entryId: string; runId: string }> {
    const t = this.#transport;
    const request = {
      ...OPTIONS.send(options),
      ...this.#run(runId, options),
      message: contentFrom("The message", message),
    };
    return t.call(options, (call) => t.gateway.send(request, call));
  }

  /** Stops a Run. It returns when the stop is stored; the Run settles once its calls have ended. */
  async interrupt(runId: string, options: sdk.CallOptions & { reason?: string; by?: string } = {}): Promise<void> {
    const t = this.#transport;
    const request = { ...OPTIONS.interrupt(options), ...this.#run(runId, options) };
    await t.call(options, (call) => t.gateway.interrupt(request, call));
  }

  /** Completes a sign-in to an MCP server. `url` is where the browser came back, and the Scope is who came back. */
  async signIn(url: string | URL, options: sdk.CallOptions = {}): Promise<{ runIds: string[] }> {
    const t = this.#transport;
    const request = { ...OPTIONS.none(options), scope: t.scopeOf(options), url: String(url) };
    return t.call(options, (call) => t.gateway.signIn(request, call));
  }

  /** Forgets the tokens that the Scope's principal has for MCP servers. */
  async signOut(options: sdk.CallOptions = {}): Promise<void> {
    const t = this.#transport;
    const request = { ...OPTIONS.none(options), scope: t.scopeOf(options) };
    await t.call(options, (call) => t.gateway.signOut(request, call));
  }

  /** Stops and removes Runs for good, and says how many. It returns when all is gone, and is safe to repeat. */
  async erase(
    subject: sdk.EraseSubject & sdk.CallOptions,
    callOptions: sdk.CallOptions = {},
  ): Promise<{ runs: number }> {
    const t = this.#transport;
    const options = { ...subject, ...callOptions };
    const request = { subject: subjectFrom(OPTIONS.erase(options)), scope: t.scopeOf(options) };
    return t.call(options, (call) => t.gateway.erase(request, call));
  }

  /** Makes a short-lived key that reaches only this Run's Thread, for a browser. */
  async createToken(
    runId: string,
    options: sdk.CallOptions & { permissions?: Exclude<sdk.Permission, "admin">[]; ttlSeconds?: number } = {},
  ): Promise<{ token: string; expireTime: string }> {
    const t = this.#transport;
    const request = { ...OPTIONS.createToken(options), ...this.#run(runId, options) };
    return plain(await t.call(options, (call) => t.gateway.createToken(request, call)));
  }

  /** Runs these tools here for the deployment's Runs. Resolves once Specs can name them. */
  async serveTools(tools: readonly Tool[], options: ServeToolsOptions = {}): Promise<ToolServer> {
    const { ToolServer } = await import("./serve-tools.js");
    return ToolServer.start(this.#transport, tools, options, this.#servers);
  }

  /** Its tool servers drain. A session hands its unfinished Runs back, for the next session on its store. */
  close(): Promise<void> {
    this.#transport.closed = true;
    const close = async () => this.#options.close();
    const drains = [...this.#servers].map((server) => server.close());
    return (this.#closing ??= drains.length > 0 ? Promise.all(drains).then(close) : close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #run(runId: string, options: sdk.CallOptions) {
    if (typeof runId !== "string") throw new InvalidArgument("A Run is named by its id, which is a string.");
    return { scope: this.#transport.scopeOf(options), runId };
  }
}
