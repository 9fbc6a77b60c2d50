import { z } from "zod";
import { check } from "../core/check.js";
import { Unavailable } from "../core/errors.js";
import { SERVER_CAPACITY, SERVER_CAPACITY_MAX } from "../core/limits.js";
import type { ServeToolsRequest, ServeToolsResponse, ToolOffer } from "../gen/runnel/v1/runnel.js";
import { Egress } from "../platform/egress/egress.js";
import { httpSchema, type HttpOptions } from "../platform/egress/options.js";
import { createLogger } from "../platform/logger.js";
import { backoffMs, pause } from "../platform/retry.js";
import type { Peer } from "../platform/rpc/service.js";
import { secretsSchema, type SecretsOption } from "../platform/secrets/sources.js";
import { ToolRegistry } from "../services/executor/tools/registry.js";
import type { Tool } from "../services/executor/tools/tool.js";
import { ServedCalls } from "./served-calls.js";
import type { Transport } from "./transport.js";

export interface ServeToolsOptions {
  /** How many calls run at once: 64 unless set. */
  capacity?: number;
  /** How long `close` lets interruptible calls go on: 5 unless set. The others are left to finish. */
  drainSeconds?: number;
  /** What the tools' `call.fetch` may reach. */
  http?: HttpOptions;
  /** Where their `call.secret` looks. A deployment's own secrets never leave it. */
  secrets?: SecretsOption;
  /** Gives up the first connection, or closes the server after it. */
  signal?: AbortSignal;
}

const argumentsSchema = z.object({
  tools: z.array(z.custom<Tool>()),
  options: z.strictObject({
    capacity: z.int().min(1).max(SERVER_CAPACITY_MAX).default(SERVER_CAPACITY),
    drainSeconds: z.number().min(0).max(3600).default(5),
    http: httpSchema,
    secrets: secretsSchema,
    signal: z.instanceof(AbortSignal).optional(),
  }),
});

/** Tools that this process serves. It reconnects by itself until it is closed or refused. */
export class ToolServer implements AsyncDisposable {
  /** Resolves once it has been closed, and rejects if it has to stop, as when its key is revoked. */
  readonly closed: Promise<void>;
  readonly #transport: Transport;
  readonly #key: string | undefined;
  readonly #offer: ToolOffer;
  readonly #calls: ServedCalls;
  readonly #drainMs: number;
  /** With each one's end. There are two while a gateway that is shutting down finishes its calls. */
  readonly #streams = new Map<Peer<ServeToolsRequest>, Promise<unknown>>();
  readonly #stop = new AbortController();
  #onReady: (() => void) | undefined;

  /** It is in `open` until it has closed. */
  static async start(
    transport: Transport,
    tools: readonly Tool[],
    options: ServeToolsOptions,
    open: Set<ToolServer>,
  ): Promise<ToolServer> {
    const checked = check(argumentsSchema, { tools, options });
    const { key, signal } = transport.contextOf(options);
    const server = new ToolServer(transport, key, new ToolRegistry().register(...checked.tools), checked.options);
    open.add(server);
    void server.closed.catch(() => undefined).then(() => open.delete(server));
    signal?.addEventListener("abort", () => void server.close(), { signal: server.#stop.signal });
    await Promise.race([new Promise<void>((resolve) => (server.#onReady = resolve)), server.closed]);
    // The Client may have been closed, or the signal aborted, before it was ready.
    transport.contextOf(options);
    server.closed.catch((error: unknown) =>
      createLogger(process.env.RUNNEL_LOG_LEVEL || "error").error({ err: error }, "tools are no longer served"),
    );
    return server;
  }

  private constructor(
    transport: Transport,
    key: string | undefined,
    registry: ToolRegistry,
    { capacity, drainSeconds, http, secrets }: z.output<typeof argumentsSchema>["options"],
  ) {
    this.#transport = transport;
    this.#key = key;
    this.#drainMs = drainSeconds * 1000;
    this.#calls = new ServedCalls(registry, capacity, { http: new Egress(http), secrets });
    const tools = registry.tools.map(({ definition, declaredEffect: effect, onCrash, interruptible }) => ({
      ...definition,
      effect,
      onCrash,
      interruptible,
    }));
    this.#offer = { tools, capacity };
    this.closed = this.#serve().finally(() => this.#drain());
  }

  /** Takes no more calls, and resolves once those in flight have been answered. */
  close(): Promise<void> {
    this.#stop.abort();
    return this.closed.catch(() => undefined);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #serve(): Promise<void> {
    const { signal } = this.#stop;
    const startMs = performance.now();
    let served = false;
    for (let failures = 0; !signal.aborted; failures++) {
      const error = await this.#connect(
        () => {
          [served, failures] = [true, 0];
          this.#onReady?.();
        },
        served ? Infinity : startMs + this.#transport.patienceMs,
      );
      if (signal.aborted) return;
      if (error && !(error instanceof Unavailable)) throw error;
      if (error && !served && performance.now() - startMs >= this.#transport.patienceMs) throw error;
      if (error) await pause(backoffMs(failures), signal);
    }
  }

  /** Resolves when the stream will bring no more calls, with the error if it has ended. */
  #connect(onReady: () => void, readyByMs: number): Promise<Error | undefined> {
    const { signal } = this.#stop;
    let leave: (error?: Error) => void = () => undefined;
    let ended = (): void => undefined;
    const left = new Promise<Error | undefined>((resolve) => (leave = resolve));
    const onStop = (): void => leave();
    const line = this.#calls.line((message) => peer.send({ message: { $case: "result", value: message } }));
    const close = (error: Error = new Unavailable("The gateway closed the stream.")): void => {
      if (!this.#streams.delete(peer)) return;
      clearTimeout(timer);
      peer.close();
      line.close();
      leave(error);
      ended();
    };
    const send = ({ message }: ServeToolsResponse): void => {
      if (message?.$case === "call") line.take(message.value);
      else if (message?.$case === "cancel") line.cancel(message.value.ticket);
      else if (message?.$case === "drain") leave();
      else if (message?.$case === "ready") {
        clearTimeout(timer);
        onReady();
      }
    };
    const tooLate = (): void => close(new Unavailable("The gateway cannot reach the scheduler."));
    const timer = readyByMs < Infinity ? setTimeout(tooLate, Math.max(readyByMs - performance.now(), 5000)) : undefined;
    const peer: Peer<ServeToolsRequest> = this.#transport.gateway.serveTools({ send, close }, { key: this.#key });
    this.#streams.set(peer, new Promise<void>((resolve) => (ended = resolve)));
    peer.send({ message: { $case: "offer", value: this.#offer } });
    signal.addEventListener("abort", onStop);
    return left.finally(() => signal.removeEventListener("abort", onStop));
  }

  async #drain(): Promise<void> {
    this.#stop.abort();
    const ends = [...this.#streams.values()];
    for (const peer of this.#streams.keys()) peer.send({ message: { $case: "drain", value: {} } });
    const timer = setTimeout(() => this.#calls.abandonInterruptible(), this.#drainMs);
    await Promise.all(ends);
    await this.#calls.ended();
    clearTimeout(timer);
  }
}
