import { randomBytes } from "node:crypto";
import {
  auth,
  OAuthError,
  OAuthErrorCode,
  type FetchLike,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  type StoredOAuthClientInformation,
  type StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import { AccessDenied, Unavailable } from "../../../core/errors.js";
import type { McpOAuth } from "../../../core/spec/mcp-tools.js";
import type { SignInState } from "../../../platform/grants.js";

/** What is kept of one person's, or one client's, dealings with a server. It is stored as JSON. */
export interface Grant extends SignInState {
  discovery?: OAuthDiscoveryState;
  /** Only one that was registered here. A given client's secret stays in the secret store. */
  client?: StoredOAuthClientInformation;
  tokens?: StoredOAuthTokens;
  renewMs?: number;
  /** What the server's last refusal asked for. */
  scope?: string;
  metadataUrl?: string;
  /** Set while a sign-in is open. */
  link?: string;
  verifier?: string;
}

export interface Authorizing {
  /** The grant's id, which starts each `state`. */
  id: string;
  serverUrl: string;
  oauth: McpOAuth;
  fetchFn: FetchLike;
  /** The client's secret, if it may go to this URL. */
  secretFor: (url: string) => Promise<string | undefined>;
  conceal: (...secrets: (string | undefined)[]) => void;
}

const LINK_LENGTH_MAX = 8192;
/** A token is renewed this long before it runs out, or half way through a short life. */
const EARLY_MS = 30_000;

/** The server chooses the link, and an app will show it to a person. */
function checkedLink(url: URL): string {
  const local = url.protocol === "http:" && ["localhost", "127.0.0.1", "[::1]"].includes(url.hostname);
  if ((local || url.protocol === "https:") && url.href.length <= LINK_LENGTH_MAX) return url.href;
  throw new AccessDenied(`The sign-in link is not an https URL of at most ${LINK_LENGTH_MAX} characters.`);
}

/** The official client's view of a grant, which it changes in place. */
function providerOf(grant: Grant, { id, serverUrl, oauth, secretFor, conceal }: Authorizing): OAuthClientProvider {
  const { redirectUrl, clientId, scope } = oauth;
  return {
    redirectUrl,
    // It would print what the authorization server said, which may quote a token.
    sdkLogger: {},
    clientMetadata: redirectUrl
      ? {
          client_name: "Runnel",
          redirect_uris: [redirectUrl],
          grant_types: ["authorization_code", "refresh_token"],
          response_types: ["code"],
          token_endpoint_auth_method: "none",
          scope,
        }
      : { redirect_uris: [], grant_types: ["client_credentials"], scope },
    async clientInformation(context) {
      if (!clientId) return grant.client;
      const { authorizationServerMetadata: metadata, authorizationServerUrl = serverUrl } = grant.discovery ?? {};
      const secret = await secretFor(metadata?.token_endpoint ?? authorizationServerUrl);
      return { client_id: clientId, client_secret: secret, issuer: context?.issuer };
    },
    saveClientInformation(client) {
      conceal(client.client_secret);
      if (!clientId) grant.client = client;
    },
    tokens: () => grant.tokens,
    saveTokens(tokens) {
      conceal(tokens.access_token, tokens.refresh_token);
      const lifeMs = (tokens.expires_in ?? 0) * 1000;
      const renewMs = lifeMs > 0 ? Date.now() + lifeMs - Math.min(EARLY_MS, lifeMs / 2) : undefined;
      Object.assign(grant, { tokens: { ...tokens, id_token: undefined }, renewMs });
    },
    discoveryState: () => grant.discovery,
    saveDiscoveryState: (discovery) => void (grant.discovery = discovery),
    state: () => (grant.state = `${id}.${randomBytes(24).toString("base64url")}`),
    codeVerifier: () => grant.verifier ?? "",
    saveCodeVerifier: (verifier) => void (grant.verifier = verifier),
    redirectToAuthorization(url) {
      // The client falls back on a sign-in when a refresh gets no answer, though the refresh token is still good.
      if (grant.tokens?.refresh_token) throw new Unavailable("The authorization server did not renew the token.");
      Object.assign(grant, { tokens: undefined, link: checkedLink(url) });
    },
    invalidateCredentials(what) {
      if (what === "client") grant.client = undefined;
      else grant.tokens = undefined;
    },
    ...(!redirectUrl && {
      prepareTokenRequest: (scope) =>
        new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }) }),
    }),
  };
}

/** The query that the browser came back with, if it is for the sign-in that is open. */
export function answerTo(grant: Grant, answer: string): URLSearchParams | undefined {
  const query = new URLSearchParams(answer);
  return grant.link && query.get("state") === grant.state ? query : undefined;
}

/** Takes a grant one step on: to new tokens, or to a link. Whatever it has changed must be kept, even if it fails. */
export async function authorize(grant: Grant, answer: string, authorizing: Authorizing): Promise<void> {
  const { serverUrl, oauth, fetchFn, conceal } = authorizing;
  const provider = providerOf(grant, authorizing);
  const resourceMetadataUrl = grant.metadataUrl ? new URL(grant.metadataUrl) : undefined;
  const options = { serverUrl, fetchFn, resourceMetadataUrl, scope: grant.scope ?? oauth.scope };
  const query = answerTo(grant, answer);
  if (query) {
    const [authorizationCode, iss] = [query.get("code") ?? "", query.get("iss") ?? undefined];
    conceal(authorizationCode, grant.verifier);
    try {
      await auth(provider, { ...options, authorizationCode, iss });
      return;
    } catch (error) {
      // A code that ran out in the queue only needs a new link.
      if (!(error instanceof OAuthError && error.code === (OAuthErrorCode.InvalidGrant as string))) throw error;
    } finally {
      grant.link = grant.verifier = undefined;
    }
  }
  if (grant.link) return;
  // A refresh token goes only to the server that gave it. Without one, the server may name another.
  if (!grant.tokens?.refresh_token) grant.discovery = undefined;
  await auth(provider, options);
}
