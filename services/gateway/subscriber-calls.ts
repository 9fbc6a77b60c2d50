import { z } from "zod";
import { check } from "../../core/check.js";
import { AccessDenied, ConfigError, InvalidArgument, SubscriberNotFound } from "../../core/errors.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import { mustHave, type Caller } from "./access.js";
import type { Parts } from "./parts.js";
import { name } from "./requests.js";
import type { Stored, Subscribers } from "./subscribers.js";

const createSchema = z.object({
  name: name().min(1, "is required"),
  tenant: name(),
  allTenants: z.boolean(),
  onlyNew: z.boolean(),
  inFlight: z.int().min(1).max(10_000).default(1),
  ackSeconds: z.number().min(0.1).max(3600).default(30),
});

const reaches = (caller: Caller, { tenant }: Stored): boolean => !caller.tenant || tenant === caller.tenant;

export function subscriberCalls(
  { access }: Parts,
  given: Subscribers | undefined,
): Pick<GatewayService, "createSubscriber" | "listSubscribers" | "removeSubscriber"> {
  function subscribers(): Subscribers {
    if (given) return given;
    throw new ConfigError(
      "Subscribers need `runnel dev` on its own NATS, or a gateway with NATS_ISSUER_SEED (docs/subscribers.md).",
    );
  }

  return {
    async createSubscriber(request, context) {
      const { caller } = await access.authorize(context?.key, "admin");
      mustHave(caller, "read");
      const { name, allTenants, ...asked } = check(createSchema, request);
      const tenant = asked.tenant || (allTenants ? "" : caller.tenant);
      if (allTenants === (tenant !== ""))
        throw new InvalidArgument("A subscriber needs either a `tenant` or `allTenants: true`.");
      if (caller.tenant && tenant !== caller.tenant)
        throw new AccessDenied("A tenant key can make subscribers only for its own tenant.");
      return subscribers().create(name, { ...asked, tenant: tenant || undefined });
    },

    async listSubscribers(_, context) {
      const { caller } = await access.authorize(context?.key, "admin");
      const reached = (await subscribers().list()).filter((stored) => reaches(caller, stored));
      return { subscribers: await Promise.all(reached.map((stored) => subscribers().viewOf(stored))) };
    },

    async removeSubscriber({ id }, context) {
      const { caller } = await access.authorize(context?.key, "admin");
      const stored = await subscribers().read(id);
      if (!stored || !reaches(caller, stored))
        throw new SubscriberNotFound("There is no subscriber with that id. `listSubscribers` shows the ids.");
      await subscribers().remove(stored);
      return {};
    },
  };
}
