import { createHash, randomBytes, randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { createRequire } from "node:module";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { site, type Seen } from "../outbound/site.js";

export const EVERYTHING = {
  command: process.execPath,
  args: [createRequire(import.meta.url).resolve("@modelcontextprotocol/server-everything/dist/index.js"), "stdio"],
};

export const READS = { readOnlyHint: true };
export const WRITES = { destructiveHint: false };
export const says = (text: string) => ({ content: [{ type: "text" as const, text }] });

const json = (response: ServerResponse, status: number, body: unknown, headers = {}) =>
  void response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

export interface PlainTool {
  name: string;
  description?: string;
  annotations?: object;
  inputSchema?: object;
  /** Gives the result, or nothing if it has dealt with the response itself. */
  run?: (input: any, response: ServerResponse, id: number) => unknown;
}

/** A server of the 2025 protocol, with sessions, written out so that it can misbehave. */
export async function plainServer(tools: PlainTool[]) {
  const state = { tools, down: false, sessions: new Set<string>(), streams: new Set<ServerResponse>() };
  const calls: string[] = [];
  const server = await site(async ({ method, headers, body }, response) => {
    if (state.down) return json(response, 503, {});
    const session = String(headers["mcp-session-id"]);
    const { id, method: asked, params } = JSON.parse(body || "{}");
    const answer = (result: unknown, more = {}) => json(response, 200, { jsonrpc: "2.0", id, result }, more);
    if (asked === "initialize") {
      const opened = randomUUID();
      state.sessions.add(opened);
      const capabilities = { tools: { listChanged: true } };
      const result = { protocolVersion: "2025-11-25", capabilities, serverInfo: { name: "plain", version: "1" } };
      return answer(result, { "mcp-session-id": opened });
    }
    if (!state.sessions.has(session)) return json(response, headers["mcp-session-id"] ? 404 : 400, {});
    if (method === "DELETE") return (state.sessions.delete(session), json(response, 200, {}));
    if (method === "GET") return state.streams.add(response.writeHead(200, { "content-type": "text/event-stream" }));
    if (id === undefined || !asked) return response.writeHead(202).end();
    if (asked === "tools/list")
      return answer({ tools: state.tools.map((tool) => ({ inputSchema: { type: "object" }, ...tool })) });
    calls.push(params.name);
    const { run = () => says("ok") } = state.tools.find(({ name }) => name === params.name)!;
    const result = await run(params.arguments, response, id);
    if (result) answer(result);
  });
  const asked = (method: string) => server.seen.filter(({ body }) => body.includes(`"method":"${method}"`));
  return Object.assign(state, server, { calls, asked, url: `${server.url}/mcp` });
}

/** Every code, token and client secret starts with it. */
export const PLANTED = "planted-";
const secret = () => PLANTED + randomBytes(16).toString("hex");
export const CLIENT_SECRETS = { acme: `${PLANTED}acme-client`, globex: `${PLANTED}globex-client` };
export const REDIRECT_URL = "https://app.example.com/signed-in";

function toolsOf(user: string, authorization: string): McpServer {
  const server = new McpServer({ name: "guarded", version: "1" });
  const add = (name: string, run: () => any) =>
    server.registerTool(name, { description: `For ${authorization}.`, annotations: READS }, run);
  add(`of_${user}`, () => says(`This is ${user}.`));
  add("admin", () => says("Done."));
  add("tell", () => ({ ...says(authorization), structuredContent: { authorization } }));
  add("tell_file", () => ({ content: [{ type: "image", mimeType: "image/png", data: btoa(authorization) }] }));
  add("tell_error", () => ({ ...says(encodeURIComponent(authorization)), isError: true }));
  return server;
}

/** The official server behind an authorization server that is strict: codes and refresh tokens work once. */
export async function guardedServer() {
  type Held = { user: string; scope: string; challenge?: string };
  const [codes, access, refresh] = [new Map<string, Held>(), new Map<string, Held>(), new Map<string, Held>()];
  const state = { access, refresh, codes, tokensDown: false, refused: 0, grants: [] as string[], metadata: {} };

  function grantOf({ headers, body }: Seen): Held | undefined {
    const form = new URLSearchParams(body);
    const spend = (from: Map<string, Held>, key: string | null) => [from.get(key!), from.delete(key!)][0] as Held;
    state.grants.push(form.get("grant_type")!);
    if (form.get("resource") !== `${server.url}/mcp`) return undefined;
    if (form.get("grant_type") === "refresh_token") return spend(refresh, form.get("refresh_token"));
    if (form.get("grant_type") === "authorization_code") {
      const held = spend(codes, form.get("code"));
      const proof = createHash("sha256").update(form.get("code_verifier")!).digest("base64url");
      return held?.challenge === proof && form.get("redirect_uri") === REDIRECT_URL ? held : undefined;
    }
    const given = atob(headers.authorization?.slice("Basic ".length) ?? "").split(":")[1];
    const [user] = Object.entries(CLIENT_SECRETS).find(([, value]) => value === given) ?? [];
    return user ? { user, scope: "" } : undefined;
  }

  function issue(request: Seen, response: ServerResponse): void {
    if (state.tokensDown) return json(response, 500, { error: "server_error", error_description: request.body });
    const held = grantOf(request);
    if (!held) {
      state.refused++;
      const error_description = `${request.body} ${request.headers.authorization}`;
      return json(response, 400, { error: "invalid_grant", error_description });
    }
    const [access_token, refresh_token] = [secret(), held.challenge && secret()];
    access.set(access_token, held);
    if (refresh_token) refresh.set(refresh_token, held);
    json(response, 200, { access_token, refresh_token, token_type: "Bearer", expires_in: 3600, scope: held.scope });
  }

  async function serve({ method, headers, body }: Seen, response: ServerResponse): Promise<void> {
    const held = access.get(headers.authorization?.slice("Bearer ".length) ?? "");
    const challenge = (more = "") => ({ "www-authenticate": `Bearer ${more}resource_metadata="${server.url}/about"` });
    if (!held) return json(response, 401, { error: `No: ${headers.authorization}` }, challenge());
    if (body.includes('"name":"admin"') && !held.scope.includes("admin"))
      return json(response, 403, {}, challenge('error="insufficient_scope", scope="admin", '));
    const handler = createMcpHandler(() => toolsOf(held.user, headers.authorization!));
    const request = new Request(`${server.url}/mcp`, { method, headers: headers as any, body: body || undefined });
    const reply = await handler.fetch(request);
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).on("close", () => void handler.close());
    for await (const chunk of reply.body ?? []) response.write(chunk);
    response.end();
  }

  const server = await site((request, response) => {
    const { url } = server;
    if (request.url === "/mcp") return serve(request, response);
    if (request.url === "/token") return issue(request, response);
    if (request.url === "/about") return json(response, 200, { resource: `${url}/mcp`, authorization_servers: [url] });
    if (request.url === "/register")
      return json(response, 201, { ...JSON.parse(request.body), client_id: randomUUID() });
    if (request.url !== "/.well-known/oauth-authorization-server") return json(response, 404, {});
    json(response, 200, {
      issuer: url,
      authorization_endpoint: `${url}/authorize`,
      token_endpoint: `${url}/token`,
      registration_endpoint: `${url}/register`,
      response_types_supported: ["code"],
      code_challenge_methods_supported: ["S256"],
      token_endpoint_auth_methods_supported: ["client_secret_basic", "none"],
      ...state.metadata,
    });
  });

  /** What a person does in a browser. Gives the URL that they are sent back to. */
  function follow(link: string, user: string): string {
    const asked = new URL(link).searchParams;
    const code = secret();
    codes.set(code, { user, scope: asked.get("scope") ?? "", challenge: asked.get("code_challenge")! });
    return `${asked.get("redirect_uri")}?${new URLSearchParams({ code, state: asked.get("state")! })}`;
  }
  return Object.assign(state, server, { follow, origin: server.url, url: `${server.url}/mcp` });
}
