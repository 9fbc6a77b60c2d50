import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { messageOf } from "../../../core/check.js";
import { digestOf, sha256 } from "../../../core/ids.js";
import { signInEventOf } from "../../../core/run/sign-in.js";
import type { RunState } from "../../../core/run/state.js";
import { canonical } from "../../../core/spec/canonical.js";
import { mcpToolName, type McpTools } from "../../../core/spec/mcp-tools.js";
import type { Scope } from "../../../gen/runnel/v1/record.js";
import type { Soon } from "../soon.js";
import { jsonTool } from "../tools/json-tool.js";
import type { Offering } from "../tools/sources.js";
import type { Tool, ToolContext } from "../tools/tool.js";
import type { Connection } from "./connection.js";
import { credentialsOf } from "./credentials.js";
import type { Definition } from "./definitions.js";
import type { McpServerOptions } from "./options.js";
import { Pool } from "./pool.js";
import { NotTaken, SessionGone, SignInNeeded, timeoutMsOf, type Ports, type Server } from "./server.js";

const CONNECTIONS_MAX = 1024;
const TENANT_CONNECTIONS_MAX = 256;
const PROGRAMS_MAX = 64;
/** Long enough for a server to restart. A try that hangs uses up the rest. */
const BACKOFFS_MS = [250, 500, 1000, 2000, 4000];
const RETRY_MS = 10_000;
/** How long a Turn waits for an optional server, once. */
const OPTIONAL_MS = 15_000;
/** How often an optional server that is down is tried again, which no Turn waits for. */
const RECHECK_MS = 2000;

type Known = { connection: Connection } | { down: Error; sinceMs: number };

/** An executor's MCP servers: the operator's, and those that Specs point to. */
export class McpServers {
  readonly #pool = new Pool<Connection>();
  readonly #closing = new AbortController();
  readonly #entries = new WeakMap<McpTools, { server: Server; grants: Offering["grants"] }>();
  readonly #tools = new WeakMap<Definition[], Tool[]>();
  /** By Scope and server. It lets most Turns do without a promise, which would cost them a Commit. */
  readonly #known = new LRUCache<string, Known>({ max: CONNECTIONS_MAX, ttl: 5 * 60_000 });

  constructor(
    private readonly operators: ReadonlyMap<string, McpServerOptions>,
    private readonly ports: Ports,
  ) {}

  get names(): string[] {
    return [...this.operators.keys()];
  }

  /** Fails with `SignInNeeded` only once the Run is sure to be woken. */
  offering(entry: McpTools, run: RunState): Soon<Offering> {
    const { server, grants } = this.#entryOf(entry);
    const offer = ({ definitions }: Connection): Offering => ({
      tools: this.#toolsOf(server, definitions),
      operators: server.source === "operator",
      grants,
    });
    const key = JSON.stringify([server.identity, run.scope]);
    const known = this.#known.get(key);
    // An approval is held against what the server says now.
    const anew = run.calls.some(({ approved }) => approved !== "");
    if (known && "connection" in known && known.connection.isFresh && !anew) return offer(known.connection);
    if (known && "down" in known && entry.optional && !anew) {
      if (performance.now() - known.sinceMs > RECHECK_MS) {
        known.sinceMs = Infinity;
        this.#list(key, server, run.scope, false).catch(() => undefined);
      }
      throw known.down;
    }
    const list = () => this.#list(key, server, run.scope, anew);
    const listed = this.#listFor(run, server, entry.optional ? [] : BACKOFFS_MS, list);
    return (entry.optional ? this.#unlessSlow(key, listed) : listed).then(offer);
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#pool.close();
  }

  #entryOf(entry: McpTools): { server: Server; grants: Offering["grants"] } {
    const known = this.#entries.get(entry);
    if (known) return known;
    const { name, url, headers, oauth, timeoutSeconds } = entry;
    const options = url ? { url, headers, oauth, timeoutSeconds } : this.operators.get(name);
    if (!options) throw new Error("This executor has no such server.");
    const source = url ? "tenant" : "operator";
    const identity = digestOf(source, name, canonical(options));
    const granted = entry.tools && new Set(entry.tools.map((tool) => mcpToolName(name, tool)));
    const made = { server: { name, source, options, identity } as const, grants: granted?.has.bind(granted) };
    this.#entries.set(entry, made);
    return made;
  }

  async #listFor(run: RunState, { name }: Server, backoffsMs: number[], list: () => Promise<Connection>) {
    const giveUpMs = performance.now() + RETRY_MS;
    for (let failures = 0; ;) {
      try {
        return await list();
      } catch (error) {
        if (error instanceof SignInNeeded) {
          if (await error.join(run.runId, signInEventOf(name))) throw error;
          continue;
        }
        const backoffMs = backoffsMs[failures++];
        const inTime = failures === 1 || performance.now() < giveUpMs;
        if (!(error instanceof NotTaken && error.mayPass) || backoffMs === undefined || !inTime) throw error;
        await sleep(backoffMs, undefined, { signal: this.#closing.signal });
      }
    }
  }

  /** The try goes on, and a later Turn has the tools if it succeeds. */
  #unlessSlow(key: string, listed: Promise<Connection>): Promise<Connection> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        const down = new Error("It is slow to answer.");
        this.#known.set(key, { down, sinceMs: performance.now() });
        reject(down);
      }, OPTIONAL_MS).unref();
      listed.finally(() => clearTimeout(timer)).then(resolve, reject);
    });
  }

  async #list(key: string, server: Server, scope: Scope, anew: boolean): Promise<Connection> {
    try {
      const connection = await this.#use(server, scope, (it) => it.list(anew).then(() => it));
      this.#known.set(key, { connection });
      return connection;
    } catch (error) {
      if (error instanceof SignInNeeded) this.#known.delete(key);
      else {
        const reason = messageOf(error);
        if (!("down" in (this.#known.get(key) ?? {})) && !this.#closing.signal.aborted)
          this.ports.logger.warn({ server: server.name, tenant: scope.tenant, reason }, "an MCP server cannot be used");
        this.#known.set(key, { down: new Error(reason), sinceMs: performance.now() });
      }
      throw error;
    }
  }

  /** Connections are told apart by who uses them and with what, so two tenants on one URL share nothing. */
  async #use<Result>(server: Server, scope: Scope, work: (connection: Connection) => Promise<Result>): Promise<Result> {
    const { Connection } = await import("./connection.js");
    const target = { server, scope, ports: this.ports };
    const credentials = await credentialsOf(target);
    const { tenant, principal } = scope;
    const place = {
      key: sha256(JSON.stringify([tenant, principal, server.identity, credentials.values, credentials.clientSecret])),
      bounds: {
        [`tenant ${tenant}`]: TENANT_CONNECTIONS_MAX,
        ...("command" in server.options && { programs: PROGRAMS_MAX }),
        all: CONNECTIONS_MAX,
      },
      idleMs: (server.options.idleSeconds ?? 300) * 1000,
      patienceMs: timeoutMsOf(server),
      open: () => new Connection(target, credentials),
    };
    return this.#pool.use(place, work).catch((error: unknown) => {
      if (error instanceof SessionGone) return this.#pool.use(place, work);
      throw error;
    });
  }

  #toolsOf(server: Server, definitions: Definition[]): Tool[] {
    const tools =
      this.#tools.get(definitions) ??
      definitions.map((definition) =>
        jsonTool({
          ...definition,
          identity: server.identity + definition.digest,
          group: server.name,
          checkedByServer: true,
          run: (input, call) => this.#call(server, definition, input, call),
        }),
      );
    this.#tools.set(definitions, tools);
    return tools;
  }

  async #call(server: Server, definition: Definition, input: Record<string, unknown>, call: ToolContext) {
    try {
      return await this.#use(server, call.scope, async (connection) => {
        // The connection may be a new one, to a server that has changed since the call was cleared.
        if ((await connection.list(false)).some(({ digest }) => digest === definition.digest))
          return connection.call(definition, input, call.signal);
        throw new NotTaken("The tool has changed or gone since it was asked for.", false);
      });
    } catch (error) {
      if (!(error instanceof NotTaken || error instanceof SignInNeeded)) throw error;
      throw new Error(`The MCP server ${server.name} did not run the call. ${error.message}`, { cause: error });
    }
  }
}
