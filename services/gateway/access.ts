import { check } from "../../core/check.js";
import { AccessDenied, InvalidArgument, Unauthenticated } from "../../core/errors.js";
import type { Reach } from "../../gen/runnel/internal/v1/log.js";
import type { Scope } from "../../gen/runnel/v1/record.js";
import type { Permission } from "../../gen/runnel/v1/runnel.js";
import { keyIdOf, type Keys } from "./keys.js";
import { scopeSchema } from "./requests.js";
import { readToken, TOKEN_PREFIX } from "./tokens.js";

/** Who is calling. `tenant` is empty for a service key, and `threadId` for anything but a token. */
export interface Caller {
  keyId: string;
  tenant: string;
  principal: string;
  threadId: string;
  permissions: readonly Permission[];
}

/** A caller, with the Scope that it acts in on this call. */
export interface Grant {
  caller: Caller;
  scope: Scope;
  reach: Reach;
}

const ALL: readonly Permission[] = ["read", "run", "approve", "admin"];

export class Access {
  readonly #rootId: string;

  /** `rootKey` is a service key with every permission, which lives in the gateway's settings. */
  constructor(
    private readonly keys: Keys,
    private readonly secret: Uint8Array,
    rootKey: string,
  ) {
    this.#rootId = keyIdOf(rootKey);
  }

  async authorize(key: string | undefined, permission: Permission, asked?: Scope): Promise<Grant> {
    const caller = await this.#identify(key);
    mustHave(caller, permission);
    const scope = scopeOf(caller, asked);
    return { caller, scope, reach: { tenant: scope.tenant, threadId: caller.threadId } };
  }

  async #identify(key: string | undefined): Promise<Caller> {
    if (!key) throw new Unauthenticated("The call has no key. Send it as the metadata `authorization: Bearer <key>`.");
    const claims = key.startsWith(TOKEN_PREFIX) ? readToken(this.secret, key) : undefined;
    if (claims && claims.expireMs <= Date.now()) throw new Unauthenticated("The token has expired.");
    const keyId = claims?.keyId ?? keyIdOf(key);
    const stored = keyId === this.#rootId ? { tenant: "", permissions: ALL } : await this.keys.valid(keyId);
    if (!stored) throw new Unauthenticated("The key is not known here, or has been revoked.");
    return (
      claims ?? { keyId, tenant: stored.tenant ?? "", principal: "", threadId: "", permissions: stored.permissions }
    );
  }
}

export function mustHave(caller: Caller, permission: Permission): void {
  if (!caller.permissions.includes(permission))
    throw new AccessDenied(`This key lacks the "${permission}" permission.`);
}

export function mustNotBeToken(caller: Caller, what: string): void {
  if (caller.threadId) throw new AccessDenied(`A token cannot ${what}.`);
}

function scopeOf(caller: Caller, asked: Scope | undefined): Scope {
  if (!asked) return { tenant: caller.tenant, principal: caller.principal, labels: {} };
  const { tenant, principal, labels } = check(scopeSchema, asked, "scope");
  // An empty tenant is more often a bug in the caller than a wish to reach every tenant.
  if (!tenant && !caller.tenant) throw new InvalidArgument("With a service key, a Scope must name its tenant.");
  if (tenant && caller.tenant && tenant !== caller.tenant)
    throw new AccessDenied("This key belongs to another tenant.");
  if (caller.threadId && principal && principal !== caller.principal)
    throw new AccessDenied("This token acts for another principal.");
  return { tenant: tenant || caller.tenant, principal: principal || caller.principal, labels };
}
