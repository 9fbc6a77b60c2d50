import { z } from "zod";
import { check } from "../../core/check.js";
import { AccessDenied, InvalidArgument, KeyNotFound } from "../../core/errors.js";
import { isoTime } from "../../core/views/time.js";
import type { Key, Permission } from "../../gen/runnel/v1/runnel.js";
import { readState } from "../../platform/read-log.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import { mustHave, mustNotBeToken, type Caller } from "./access.js";
import { authorizeRun, type Parts } from "./parts.js";
import { name } from "./requests.js";
import { signToken } from "./tokens.js";

const keySchema = z.object({
  name: name(),
  tenant: name(),
  service: z.boolean(),
  permissions: z.array(z.enum(["read", "run", "approve", "admin"])),
});

const tokenSchema = z.object({
  permissions: z.array(z.enum(["read", "run", "approve"])),
  ttlSeconds: z
    .number()
    .positive()
    .max(24 * 60 * 60)
    .default(15 * 60),
});

const reaches = (caller: Caller, key: Key): boolean => !caller.tenant || key.tenant === caller.tenant;

/** Nobody can hand out what they do not have. */
function granted(caller: Caller, asked: Permission[], otherwise: Permission[]): Permission[] {
  const permissions = asked.length > 0 ? [...new Set(asked)] : otherwise;
  for (const permission of permissions) mustHave(caller, permission);
  return permissions;
}

export function keyCalls(parts: Parts): Pick<GatewayService, "createKey" | "listKeys" | "revokeKey" | "createToken"> {
  const { access, keys, log, secret } = parts;
  return {
    async createKey(request, context) {
      const { caller } = await access.authorize(context?.key, "admin");
      const asked = check(keySchema, request);
      const tenant = asked.tenant || (asked.service ? "" : caller.tenant);
      if (asked.service === (tenant !== ""))
        throw new InvalidArgument("A key needs either a `tenant` or `service: true`.");
      if (caller.tenant && tenant !== caller.tenant)
        throw new AccessDenied("A tenant key can make keys only for its own tenant.");
      return keys.create(asked.name, tenant || undefined, granted(caller, asked.permissions, ["read", "run"]));
    },

    async listKeys(_, context) {
      const { caller } = await access.authorize(context?.key, "admin");
      return { keys: (await keys.list()).filter((key) => reaches(caller, key)) };
    },

    async revokeKey({ id }, context) {
      const { caller } = await access.authorize(context?.key, "admin");
      const key = await keys.read(id);
      if (!key || !reaches(caller, key))
        throw new KeyNotFound("There is no key with that id. `listKeys` shows the ids.");
      await keys.revoke(key);
      return {};
    },

    async createToken(request, context) {
      const { caller, scope, target } = await authorizeRun(parts, context, "read", request);
      mustNotBeToken(caller, "make another");
      const asked = check(tokenSchema, request);
      const permissions = granted(caller, asked.permissions, ["read"]);
      const run = await readState(log, target);
      const expireMs = Date.now() + Math.ceil(asked.ttlSeconds * 1000);
      const { tenant, principal } = run.scope;
      const claims = {
        keyId: caller.keyId,
        tenant,
        principal: scope.principal || principal,
        threadId: run.admission.threadId,
        permissions,
        expireMs,
      };
      return { token: signToken(secret, claims), expireTime: isoTime(expireMs) };
    },
  };
}
