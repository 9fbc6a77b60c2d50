import { z } from "zod";
import { check } from "../core/check.js";
import type { MessageType } from "../core/encode.js";
import { InvalidArgument, Unavailable } from "../core/errors.js";
import { Record, type Scope as WireScope } from "../gen/runnel/v1/record.js";
import type { FetchRequest } from "../gen/runnel/v1/runnel.js";
import { backoffMs, pause } from "../platform/retry.js";
import type { CallContext } from "../platform/rpc/service.js";
import type { GatewayService } from "../platform/rpc/services.js";
import type { CallOptions, Scope } from "./types.js";

export interface TransportOptions {
  gateway: GatewayService;
  key: string;
  /** What a call's own Scope is laid over. */
  scope: Scope | undefined;
  /** How long a gateway may be unavailable before a call gives up. */
  patienceMs: number;
}

const scopeSchema = z.strictObject({
  tenant: z.string().min(1).optional(),
  principal: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
});

/** What all of a Client's calls share: the Scope, retries, and fetching what did not fit in a reply. */
export class Transport {
  readonly gateway: GatewayService;
  readonly patienceMs: number;
  closed = false;

  constructor(private readonly options: TransportOptions) {
    this.gateway = options.gateway;
    this.patienceMs = options.patienceMs;
  }

  scopeOf({ scope }: CallOptions): WireScope | undefined {
    const base = this.options.scope;
    if (!scope && !base) return undefined;
    // Falling back here would turn a missing variable into another tenant's data.
    if (scope && "tenant" in scope && !scope.tenant) throw new InvalidArgument("scope.tenant is empty.");
    const { tenant, principal, labels } = scope ? check(scopeSchema, scope, "scope") : {};
    return {
      tenant: tenant ?? base?.tenant ?? "",
      principal: principal ?? base?.principal ?? "",
      labels: { ...base?.labels, ...labels },
    };
  }

  contextOf({ signal }: CallOptions): CallContext {
    if (this.closed) throw new Unavailable("This Client has been closed.");
    signal?.throwIfAborted();
    return { key: this.options.key, signal };
  }

  /** For a call that is safe to repeat. */
  async call<Result>(options: CallOptions, call: (context: CallContext) => Promise<Result>): Promise<Result> {
    for (let outage: Outage | undefined; ;) {
      try {
        return await call(this.contextOf(options));
      } catch (error) {
        outage = await this.endure(error, options, outage);
      }
    }
  }

  /** `open` is called again after each break, and must go on from what has been read. */
  async *stream<Message>(
    options: CallOptions,
    open: (context: CallContext) => AsyncIterable<Message>,
  ): AsyncGenerator<Message> {
    for (let outage: Outage | undefined; ;) {
      try {
        for await (const message of open(this.contextOf(options))) {
          outage = undefined;
          yield message;
        }
        return;
      } catch (error) {
        outage = await this.endure(error, options, outage);
      }
    }
  }

  /** Pauses if the call is worth another try, and otherwise throws its error. */
  async endure(
    error: unknown,
    { signal }: CallOptions,
    outage: Outage = { sinceMs: performance.now(), failures: 0 },
  ): Promise<Outage> {
    if (!(error instanceof Unavailable) || this.closed || performance.now() - outage.sinceMs >= this.options.patienceMs)
      throw error;
    await pause(backoffMs(outage.failures), signal);
    return { ...outage, failures: outage.failures + 1 };
  }

  async whole<Response extends { overflow: FetchRequest | undefined }>(
    type: MessageType<Response>,
    response: Response,
    options: CallOptions,
  ): Promise<Response> {
    return response.overflow ? type.decode(await this.#fetch(response.overflow, options)) : response;
  }

  async wholeRecord(runId: string, record: Record, options: CallOptions): Promise<Record> {
    if (!record.blob) return record;
    const value = { scope: this.scopeOf(options), runId, blob: record.blob };
    return {
      ...Record.decode(await this.#fetch({ request: { $case: "record", value } }, options)),
      scope: record.scope,
    };
  }

  #fetch(request: FetchRequest, options: CallOptions): Promise<Uint8Array> {
    return this.call(options, async (context) => {
      const chunks: Uint8Array[] = [];
      for await (const { chunk } of this.gateway.fetch(request, context)) chunks.push(chunk);
      return Buffer.concat(chunks);
    });
  }
}

interface Outage {
  sinceMs: number;
  failures: number;
}
