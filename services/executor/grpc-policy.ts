import { contentOf } from "../../core/content.js";
import { PolicyServiceDefinition } from "../../gen/runnel/v1/policy.js";
import type { Service } from "../../platform/rpc/service.js";
import type { ClientTls } from "../../platform/tls/client.js";
import type { Policy, Verdict } from "./policy.js";

/** A policy that is a `runnel.v1.PolicyService` in any language. It is sent `key` as a bearer token. `tls` is as for `connect`. */
export function grpcPolicy(
  address: string,
  options: { key?: string | undefined; tls?: ClientTls | undefined } = {},
): Policy {
  let connecting: Promise<Service<PolicyServiceDefinition>> | undefined;
  const remote = () =>
    (connecting ??= import("../../platform/rpc/client.js").then(({ RpcClient }) =>
      new RpcClient("the policy", address, options.key, options.tls).service(PolicyServiceDefinition),
    ));
  return {
    async checkRun({ signal, input, ...run }) {
      const { verdict, reason } = await (await remote()).checkRun({ ...run, input: contentOf(input) }, { signal });
      return { verdict: verdict === "allow" ? "allow" : "deny", reason };
    },
    async checkCall({ signal, ...call }) {
      const { verdict, reason } = await (await remote()).checkCall(call, { signal });
      // `consult` denies on a verdict that it does not know.
      return { verdict: verdict as Verdict, reason };
    },
  };
}
