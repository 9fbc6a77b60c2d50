import { Unavailable } from "../../../core/errors.js";
import { RunnelServiceDefinition } from "../../../gen/runnel/v1/runnel.js";
import { retrying } from "../../../platform/retry.js";
import { ROOT_KEY, type Cluster } from "../cluster.js";
import type { Reader, RunHistory, UserCall } from "../history.js";
import type { World } from "../world.js";

type Method = keyof typeof RunnelServiceDefinition.methods;

const requestOf = (method: Method, fields: object): any =>
  (RunnelServiceDefinition.methods[method].requestType as any).create(fields);

/** The callers of the gateway. Like the SDK, they retry what is safe to retry and resume broken streams. */
export class Users {
  /** The hashes of the Versions that they can dispatch. */
  readonly versions: string[] = [];

  constructor(
    readonly world: World,
    private readonly cluster: Cluster,
  ) {}

  call(method: Method, fields: object, retries = true): Promise<any> {
    const request = requestOf(method, fields);
    const once = () =>
      this.cluster.gateway.call((gateway: any) => gateway[method](request, { key: ROOT_KEY }), retries);
    return retrying(once, () => retries);
  }

  /** A call that the checks will hold the logs against. */
  command(method: UserCall["method"], request: any, malformed = false): void {
    const { world } = this;
    const call: UserCall = { method, request, malformed };
    world.history.userCalls.push(call);
    const retries = method === "interrupt" || Boolean(request.idempotencyKey || request.waitId);
    const number = world.history.userCalls.length;
    world.trace(() => `[${number}] ${method} ${JSON.stringify({ ...request, scope: undefined }).slice(0, 240)}`);
    void this.call(method, request, retries)
      .then(
        (response) => (call.response = response),
        (error) => (call.error = error),
      )
      .then(() => {
        call.endMs = world.loop.nowMs;
        world.trace(() => `[${number}] ${call.error?.name ?? JSON.stringify(call.response)}`);
      });
  }

  read(method: Reader["method"], run: RunHistory, after: number): void {
    const reader: Reader = { method, run, after, records: [], events: [], text: "", ended: false };
    this.world.history.readers.push(reader);
    this.world.trace(() => `${method} ${run.label} after ${after}`);
    let cursor = method === "watch" ? String(after) : after;
    let unfinished = "";
    const take = (message: any): void => {
      if (method === "stream") {
        reader.records.push(...message.records);
        cursor = reader.records.at(-1)?.seq ?? cursor;
      } else if (method === "watch") {
        reader.events.push(...message.events);
        cursor = reader.events.at(-1)?.cursor ?? cursor;
      } else if (message.more) unfinished += message.text;
      else [reader.text, unfinished, cursor] = [reader.text + unfinished + message.text, "", message.seq];
    };
    const open = (): Promise<void> => {
      unfinished = "";
      return this.#stream(method, requestOf(method, { scope: run.scope, runId: run.runId, after: cursor }), take);
    };
    void retrying(open, () => true)
      .catch((error) => (reader.error = error))
      .then(() => (reader.ended = true));
  }

  #stream(method: Reader["method"], request: any, take: (message: unknown) => void): Promise<void> {
    const to = this.cluster.gateway.serving;
    return new Promise((resolve, reject) => {
      const caller = { send: take, close: (error?: Error) => (error ? reject(error) : resolve()) };
      this.world.network.connect(to?.process, caller, (peer) => {
        const gone = new AbortController();
        let ended = false;
        void (async () => {
          for await (const message of to!.service[method](request, { key: ROOT_KEY, signal: gone.signal }))
            peer.send(message);
        })()
          .finally(() => (ended = true))
          .then(() => peer.close(), peer.close);
        return { send() {}, close: () => void (ended || gone.abort(new Unavailable("The reader has gone."))) };
      });
    });
  }
}
