import {
  isJSONRPCRequest,
  StreamableHTTPClientTransport,
  type RequestId,
  type Transport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { clip } from "../../../core/content.js";
import { AccessDenied, ConfigError } from "../../../core/errors.js";
import { CONTENT_BYTES_MAX, MIB } from "../../../core/limits.js";
import { bounded } from "../../../platform/egress/bounded-body.js";
import { reasonOf, type Fetch } from "../../../platform/egress/egress.js";
import type { McpProgram } from "./options.js";
import { NotTaken, SessionGone } from "./server.js";
import type { Tokens } from "./tokens.js";

/** The largest result that can be kept, and room for what is around it. */
export const CALL_REPLY_BYTES_MAX = CONTENT_BYTES_MAX + MIB;
const OTHER_REPLY_BYTES_MAX = 4 * MIB;
const STDERR_KEPT = 2000;

/** Errors that a transport makes up for a request that will get no answer. JSON-RPC has no such codes. */
export const CUT_OFF = -1_000_001;
export const TOO_LARGE = -1_000_002;

export const tooLarge = (bytesMax: number): string => `Its reply is over ${bytesMax} bytes.`;

export function programTransport(program: McpProgram, env: Record<string, string>): Transport & { stderrTail: string } {
  const { command, args = [], cwd } = program;
  const options = { command, args: [...args], cwd, env, maxBufferSize: CALL_REPLY_BYTES_MAX };
  // No subclass: the client starts a second process to ask for the protocol's version only for this very class.
  const transport = Object.assign(new StdioClientTransport({ ...options, stderr: "pipe" }), { stderrTail: "" });
  transport.stderr?.on("data", (chunk: Buffer) => {
    transport.stderrTail = (transport.stderrTail + chunk.toString()).slice(-STDERR_KEPT);
  });
  return transport;
}

export interface Remote {
  url: string;
  fetch: Fetch;
  headers: Record<string, string>;
  tokens: Tokens | undefined;
  redact: (text: string) => string;
}

/** Streamable HTTP, in which every request ends, and one that had no effect is known as such. */
export class HttpTransport extends StreamableHTTPClientTransport {
  constructor({ url, headers, ...remote }: Remote) {
    super(new URL(url), { requestInit: { headers }, fetch: (to, init) => this.#fetch(remote, to, init ?? {}) });
  }

  /** The client would wait out its whole time-out on a stream that has ended without an answer. */
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport["send"]>): Promise<void> {
    if (!isJSONRPCRequest(message) || options?.onRequestStreamEnd) return super.send(message, options);
    const onRequestStreamEnd = () => this.#fail(message.id, CUT_OFF, "The connection ended before the answer came.");
    return super.send(message, { ...options, onRequestStreamEnd });
  }

  /** For a request that has been answered, the client ignores this. */
  #fail(id: RequestId | undefined, code: number, message: string): void {
    if (id !== undefined) this.onmessage?.({ jsonrpc: "2.0", id, error: { code, message } });
  }

  async #fetch({ fetch, tokens, redact }: Omit<Remote, "url" | "headers">, url: string | URL, init: RequestInit) {
    const headers = new Headers(init.headers);
    let mayHaveRun = false;
    const send = async (token: string | undefined): Promise<Response> => {
      if (token) headers.set("authorization", `Bearer ${token}`);
      const response = await fetch(url, { ...init, headers, onSend: () => (mayHaveRun = true) });
      mayHaveRun = !isRefusal(response);
      return response;
    };
    let response: Response;
    try {
      const token = await tokens?.current();
      response = await send(token);
      if (tokens && (response.status === 401 || response.status === 403)) {
        await response.body?.cancel();
        const renewed = await tokens.after(response, token);
        response = renewed ? await send(renewed) : new Response(null, response);
      }
    } catch (cause) {
      if (mayHaveRun) throw cause;
      const lasting = cause instanceof AccessDenied || cause instanceof ConfigError || isOAuthRefusal(cause);
      throw new NotTaken(clip(redact(reasonOf(cause)), 500), !lasting, { cause });
    }

    if (response.status === 404 && headers.has("mcp-session-id")) {
      await response.body?.cancel();
      throw new SessionGone("The server has forgotten the session.", true);
    }
    const body = typeof init.body === "string" ? init.body : "{}";
    // A GET is the stream of notifications, or an answer that is being resumed.
    const mayHoldResult = init.method === "GET" || body.includes('"method":"tools/call"');
    const bytesMax = mayHoldResult ? CALL_REPLY_BYTES_MAX : OTHER_REPLY_BYTES_MAX;
    return bounded(response, bytesMax, () =>
      this.#fail((JSON.parse(body) as { id?: RequestId }).id, TOO_LARGE, tooLarge(bytesMax)),
    );
  }
}

/** A 303 can follow a request that was carried out, and some proxies say 408 when they tire of waiting for the answer. */
export const isRefusal = ({ status }: { status: number }): boolean => status >= 307 && status < 500 && status !== 408;

const isOAuthRefusal = (error: unknown): boolean =>
  /^(?:invalid_|unauthorized_|unsupported_|access_denied)/.test(String((Object(error) as { code?: unknown }).code));
