import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, ProtocolError, SdkError, SdkErrorCode, SdkHttpError } from "@modelcontextprotocol/client";
import { clip } from "../../../core/content.js";
import { LimitExceeded } from "../../../core/errors.js";
import { reasonOf } from "../../../platform/egress/egress.js";
import type { Redact } from "../../../platform/secrets/redact.js";
import { CallLost } from "../tools/tool.js";
import type { Credentials } from "./credentials.js";
import { definitionsOf, type Definition } from "./definitions.js";
import type { Pooled } from "./pool.js";
import { hasBigint, resultOf } from "./results.js";
import { causeOf, NotTaken, SessionGone, SignInNeeded, timeoutMsOf, type Target } from "./server.js";
import { Tokens } from "./tokens.js";
import {
  CALL_REPLY_BYTES_MAX,
  CUT_OFF,
  HttpTransport,
  isRefusal,
  programTransport,
  TOO_LARGE,
  tooLarge,
} from "./transports.js";

const { version } = createRequire(import.meta.url)("runnel-runtime/package.json") as { version: string };

/** How long a list of tools is used before it is asked for again, unless the server says sooner that it has changed. */
const LIST_MS = 10_000;
/** A server that reports progress for ever still ends. */
const CALL_MS_MAX = 60 * 60_000;
const QUIET_STREAM_SECONDS = 300;
const GOODBYE_MS = 1000;
const RENEWAL_MS = 5000;

/** One Scope's session with one server. Nothing that it gives out or throws holds a secret. */
export class Connection implements Pooled {
  isUsable = true;
  /** The very same list for as long as the server's does not change. */
  definitions: Definition[] = [];
  readonly #tokens: Tokens | undefined;
  readonly #timeoutMs: number;
  readonly #closing = new AbortController();
  #client: Client | undefined;
  #transport: HttpTransport | ReturnType<typeof programTransport> | undefined;
  #connecting: Promise<Client> | undefined;
  #listing: Promise<Definition[]> | undefined;
  #listedMs = -Infinity;
  #overflowed = false;

  constructor(
    private readonly target: Target,
    private readonly credentials: Credentials,
  ) {
    const { options } = target.server;
    this.#timeoutMs = timeoutMsOf(target.server);
    if ("url" in options && options.oauth)
      this.#tokens = new Tokens(target, options.url, options.oauth, credentials.keys, credentials.clientSecret);
  }

  get isFresh(): boolean {
    return this.isUsable && !this.#listing && performance.now() - this.#listedMs < LIST_MS;
  }

  /** Fails with `NotTaken` or `SignInNeeded`. */
  list(anew: boolean): Promise<Definition[]> {
    if (this.isFresh && !anew) return Promise.resolve(this.definitions);
    return (this.#listing ??= this.#list().finally(() => (this.#listing = undefined)));
  }

  /** Fails with `NotTaken` or `SignInNeeded` if it had no effect, and with `CallLost` if that is not known. */
  async call({ listed, effect }: Definition, input: Record<string, unknown>, signal: AbortSignal): Promise<unknown> {
    if (hasBigint(input))
      throw new NotTaken("MCP's client cannot send an integer past 2^53 unchanged. Pass it as a string.", false);
    if (!this.#client?.transport) throw new SessionGone("The connection has closed.", true);
    const options = {
      signal,
      toolDefinition: listed,
      timeout: this.#timeoutMs,
      maxTotalTimeout: Math.max(CALL_MS_MAX, this.#timeoutMs),
      resetTimeoutOnProgress: true,
      onprogress: () => undefined,
    };
    const result = await this.#client.callTool({ name: listed.name, arguments: input }, options).catch((error) => {
      throw signal.aborted ? new Error("The call was cancelled.") : this.#callFailure(error, effect === "read");
    });
    return resultOf(result, this.#redact);
  }

  async close(): Promise<void> {
    this.isUsable = false;
    const transport = this.#transport;
    if (transport instanceof HttpTransport && transport.sessionId) {
      const goodbye = transport.terminateSession().catch(() => undefined);
      await Promise.race([goodbye, sleep(GOODBYE_MS, undefined, { ref: false })]);
    }
    await this.#tokens?.close(RENEWAL_MS);
    this.#closing.abort();
    await transport?.close().catch(() => undefined);
  }

  readonly #redact: Redact = (text) => this.credentials.keys.redact(this.#tokens?.redact(text) ?? text);

  async #list(): Promise<Definition[]> {
    try {
      const client = await (this.#connecting ??= this.#connect());
      // From before the request, so that a change which is announced meanwhile is not forgotten.
      this.#listedMs = performance.now();
      const signal = AbortSignal.timeout(this.#timeoutMs * 2);
      const { tools } = client.getServerCapabilities()?.tools
        ? await client.listTools(undefined, { timeout: this.#timeoutMs, signal, cacheMode: "bypass" })
        : { tools: [] };
      const found = definitionsOf(this.target.server.name, tools, this.#redact);
      const digests = (all: Definition[]) => all.map(({ digest }) => digest).join();
      return digests(found) === digests(this.definitions) ? this.definitions : (this.definitions = found);
    } catch (error) {
      this.isUsable = false;
      const { code } = Object(error) as { code?: unknown };
      const lasting = error instanceof LimitExceeded || code === TOO_LARGE || code === "ENOENT";
      throw this.#refusalIn(error) ?? new NotTaken(this.#reasonOf(error), !lasting);
    }
  }

  /** Asking a program for the protocol's version costs a second process, so it is tried the older way first. */
  async #connect(): Promise<Client> {
    const { options } = this.target.server;
    if ("url" in options) return this.credentials.keys.expectFrom(new URL(options.url)).then(() => this.#open("auto"));
    try {
      return await this.#open("legacy");
    } catch (error) {
      if (!(error instanceof ProtocolError) || this.#closing.signal.aborted) throw error;
      return this.#open("auto");
    }
  }

  async #open(mode: "auto" | "legacy"): Promise<Client> {
    const { server, ports } = this.target;
    const { options, source, name } = server;
    const { values } = this.credentials;
    // The connection must outlast the time-out, and is all that ends a request which the server ignores after that.
    const idleSeconds = Math.max(this.#timeoutMs / 1000 + 5, QUIET_STREAM_SECONDS);
    const transport = (this.#transport =
      "url" in options
        ? new HttpTransport({
            url: options.url,
            fetch: (url, init) => ports.http.fetch(source)(url, { ...init, idleSeconds }),
            headers: values,
            tokens: this.#tokens,
            redact: this.#redact,
          })
        : programTransport(options, values));
    const onChanged = () => void (this.#listedMs = -Infinity);
    const client = new Client(
      { name: "runnel", version },
      {
        versionNegotiation: { mode },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged } },
        logger: {},
      },
    );
    client.onerror = ({ message }) => void (this.#overflowed ||= message.startsWith("ReadBuffer exceeded"));
    client.onclose = () => {
      if (this.isUsable && "stderrTail" in transport)
        ports.logger.warn({ server: name, stderr: this.#redact(transport.stderrTail) }, "an MCP server has ended");
      if (this.#client === client) this.isUsable = false;
    };
    await client.connect(transport, { timeout: this.#timeoutMs, signal: this.#closing.signal });
    return (this.#client = client);
  }

  #refusalIn(error: unknown): Error | undefined {
    const refusal = causeOf(error, SignInNeeded) ?? causeOf(error, NotTaken);
    if (refusal || !(error instanceof SdkHttpError && isRefusal(error))) return refusal;
    const message = `The server answered HTTP ${error.status}. ${this.#reasonOf(error)}`;
    // Servers that are built after the SDK's own example say 400 where the protocol has 404.
    const hasSession = this.#transport instanceof HttpTransport && this.#transport.sessionId;
    return error.status === 400 && hasSession
      ? new SessionGone(message, true)
      : new NotTaken(message, error.status === 429);
  }

  #callFailure(error: unknown, reads: boolean): Error {
    const refusal = this.#refusalIn(error);
    if (refusal instanceof SessionGone || refusal instanceof SignInNeeded) this.isUsable = false;
    if (refusal) return refusal;
    const code = error instanceof ProtocolError || error instanceof SdkError ? error.code : undefined;
    const large = this.#overflowed || code === TOO_LARGE;
    const reason = this.#overflowed ? tooLarge(CALL_REPLY_BYTES_MAX) : this.#reasonOf(error);
    // The server's own word that the call failed. Reading too much again would only fail again.
    if (large ? reads : error instanceof ProtocolError && code !== CUT_OFF) return new Error(reason);
    if (code === SdkErrorCode.RequestTimeout) this.#listedMs = -Infinity;
    else this.isUsable = false;
    return new CallLost(`The MCP server ${this.target.server.name} gave no result: ${reason}`);
  }

  #reasonOf(error: unknown): string {
    if (error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout)
      return `It did not answer within ${this.#timeoutMs / 1000} s (timeoutSeconds).`;
    // Its message quotes a few characters of the reply, which may cut a secret in two.
    if (error instanceof SyntaxError) return "Its reply is not JSON.";
    return clip(this.#redact(reasonOf(error)), 400);
  }
}
