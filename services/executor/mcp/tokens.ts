import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { computeScopeUnion, extractWWWAuthenticateParams, type FetchLike } from "@modelcontextprotocol/client";
import { Unavailable } from "../../../core/errors.js";
import { sha256 } from "../../../core/ids.js";
import { MIB } from "../../../core/limits.js";
import type { McpOAuth } from "../../../core/spec/mcp-tools.js";
import type { GrantId } from "../../../gen/runnel/internal/v1/log.js";
import { bounded } from "../../../platform/egress/bounded-body.js";
import { GRANT_LOCK_MS } from "../../../platform/grants.js";
import { retrying } from "../../../platform/retry.js";
import { redactor, type Redact } from "../../../platform/secrets/redact.js";
import type { Keyring } from "../../../platform/secrets/secrets.js";
import { answerTo, authorize, type Grant } from "./authorize.js";
import { SignInNeeded, type Target } from "./server.js";

/** How long a token is used without a look at the store, from which it may have been erased. */
const TRUST_MS = 1000;
const LOCK_POLL_MS = 100;
/** Four replies go into one stored value. */
const REPLY_BYTES_MAX = MIB / 8;
/** Enough for every token that a server could still quote. */
const CONCEALED_MAX = 16;

/** One connection's access token. The grant behind it is stored, and shared by every executor. */
export class Tokens {
  readonly #id: GrantId;
  readonly #concealed = new Set<string>();
  #redact = redactor([]);
  readonly #renewals = new Set<Promise<unknown>>();
  #closed = false;
  #known: { grant: Grant; readMs: number } | undefined;

  constructor(
    private readonly target: Target,
    private readonly url: string,
    private readonly oauth: McpOAuth,
    private readonly keys: Keyring,
    clientSecret = "",
  ) {
    const { server, scope } = target;
    // A person stays signed in when the client's secret is changed. A client is nothing but its secret.
    const credential = oauth.redirectUrl ? "" : clientSecret;
    const { redirectUrl, clientId, scope: asked } = oauth;
    const identity = JSON.stringify([server.source, server.name, url, redirectUrl, clientId, asked, credential]);
    this.#id = { tenant: scope.tenant, principal: scope.principal, server: sha256(identity).slice(0, 32) };
  }

  readonly redact: Redact = (text) => this.#redact(text);

  /** There is none until the server has asked for one, as its refusal says where to get it. */
  async current(): Promise<string | undefined> {
    const known = this.#known && performance.now() - this.#known.readMs < TRUST_MS ? this.#known.grant : undefined;
    if (known && isFresh(known)) return known.tokens?.access_token;
    const { grant, answer } = await this.#read();
    if (isFresh(grant) || (!grant.tokens && !grant.link)) return grant.tokens?.access_token;
    if (grant.link && !answerTo(grant, answer)) throw this.#signIn(grant, grant.link);
    return this.#renew(grant.tokens?.access_token);
  }

  /** Another in place of one that the server has refused with this reply, unless a new one would not help. */
  async after(refusal: Response, refused: string | undefined): Promise<string | undefined> {
    const { resourceMetadataUrl, scope, error } = extractWWWAuthenticateParams(refusal);
    const needsMore = refusal.status === 403 && error === "insufficient_scope" && scope;
    if (refusal.status !== 401 && !needsMore) return undefined;
    return this.#renew(refused, (grant) => {
      grant.metadataUrl = resourceMetadataUrl?.href ?? grant.metadataUrl;
      grant.scope = computeScopeUnion(this.oauth.scope, grant.scope, grant.tokens?.scope, scope);
      // A refresh cannot widen what was granted.
      if (needsMore) grant.tokens = undefined;
    });
  }

  /** A refresh token that has been spent is lost unless its successor is stored. */
  async close(patienceMs: number): Promise<void> {
    await Promise.race([Promise.allSettled(this.#renewals), sleep(patienceMs, undefined, { ref: false })]);
    this.#closed = true;
  }

  #renew(stale: string | undefined, prepare?: (grant: Grant) => void): Promise<string> {
    const renewal = this.#renewLocked(stale, prepare).finally(() => this.#renewals.delete(renewal));
    this.#renewals.add(renewal);
    return renewal;
  }

  async #renewLocked(stale: string | undefined, prepare?: (grant: Grant) => void): Promise<string> {
    const { log } = this.target.ports;
    const lock = { id: this.#id, holder: randomUUID() };
    const giveUpMs = performance.now() + GRANT_LOCK_MS * 1.5;
    const inTime = () => !this.#closed && performance.now() < giveUpMs;
    while (!(await retrying(() => log.lockGrant(lock), inTime)).locked) {
      if (!inTime()) throw new Unavailable("Another executor is renewing the token.");
      await sleep(LOCK_POLL_MS, undefined, { ref: false });
    }
    const { grant, answer } = await retrying(() => this.#read(), inTime);
    try {
      // Otherwise somebody else has renewed it meanwhile.
      if (!isFresh(grant) || grant.tokens?.access_token === stale) {
        prepare?.(grant);
        await this.#authorize(grant, answer);
      }
    } finally {
      this.#known = undefined;
      await retrying(() => log.writeGrant({ ...lock, json: JSON.stringify(grant) }), inTime);
    }
    if (grant.tokens) return grant.tokens.access_token;
    throw grant.link ? this.#signIn(grant, grant.link) : new Unavailable("The authorization server gave no token.");
  }

  #authorize(grant: Grant, answer: string): Promise<void> {
    const { url: serverUrl, oauth, keys } = this;
    const { server, ports } = this.target;
    const signal = AbortSignal.timeout(GRANT_LOCK_MS / 2);
    // The server names these URLs, so only its own origin has the standing of whoever named the server.
    const fetchFn: FetchLike = async (url, init) => {
      const source = new URL(url).origin === new URL(serverUrl).origin ? server.source : "tenant";
      const response = await ports.http.fetch(source)(url, { ...init, signal, redirect: "manual" });
      return bounded(response, REPLY_BYTES_MAX);
    };
    const secretFor = async (url: string) => oauth.clientSecret && keys.reveal(oauth.clientSecret.secret, url);
    return authorize(grant, answer, {
      id: this.#id.server,
      serverUrl,
      oauth,
      fetchFn,
      secretFor,
      conceal: this.#conceal,
    });
  }

  async #read(waiter?: { state: string; runId: string; event: string }): Promise<{ grant: Grant; answer: string }> {
    const readMs = performance.now();
    const { json, answer } = await this.target.ports.log.readGrant({ id: this.#id, waiter });
    const grant = JSON.parse(json || "{}") as Grant;
    this.#conceal(grant.tokens?.access_token, grant.tokens?.refresh_token, grant.client?.client_secret);
    this.#known = { grant, readMs };
    return { grant, answer };
  }

  #signIn({ state = "" }: Grant, link: string): SignInNeeded {
    return new SignInNeeded(link, async (runId, event) => {
      const { grant, answer } = await this.#read({ state, runId, event });
      return grant.link === link && !answerTo(grant, answer);
    });
  }

  readonly #conceal = (...secrets: (string | undefined)[]): void => {
    const added = secrets.filter((secret): secret is string => !!secret && !this.#concealed.has(secret));
    if (added.length === 0) return;
    for (const secret of added) this.#concealed.add(secret);
    for (const secret of [...this.#concealed].slice(0, -CONCEALED_MAX)) this.#concealed.delete(secret);
    this.#redact = redactor(this.#concealed);
  };
}

const isFresh = ({ tokens, renewMs = Infinity }: Grant): boolean => tokens !== undefined && Date.now() < renewMs;
