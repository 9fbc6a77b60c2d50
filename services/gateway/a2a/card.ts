import { A2A_PROTOCOL_VERSION, AgentCard } from "@a2a-js/sdk";
import { VersionNotFound } from "../../../core/errors.js";
import type { Spec } from "../../../core/spec/types.js";
import type { LogService } from "../../../platform/rpc/services.js";

/** It needs no key, so it tells only of a Version that all tenants share, and only its description. */
export async function cardOf(log: LogService, alias: string, url: string): Promise<AgentCard> {
  const version = await log.getVersion({ tenant: "", version: alias }).catch((error: unknown) => {
    if (!(error instanceof VersionNotFound)) throw error;
  });
  const spec = version ? (JSON.parse(version.specJson) as Spec) : undefined;
  const description = spec?.description ?? `The agent ${alias}.`;
  const workflow = spec?.kind === "workflow";
  return AgentCard.fromJSON({
    name: alias,
    description,
    version: version?.hash ?? "unknown",
    supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: A2A_PROTOCOL_VERSION }],
    capabilities: { streaming: true, pushNotifications: false },
    securitySchemes: { key: { httpAuthSecurityScheme: { scheme: "Bearer", description: "A Runnel key." } } },
    securityRequirements: [{ schemes: { key: { list: [] } } }],
    defaultInputModes: workflow
      ? ["application/json"]
      : ["text/plain", "application/json", "image/png", "image/jpeg", "application/pdf"],
    defaultOutputModes: ["text/plain", "application/json"],
    skills: [{ id: alias, name: alias, description, tags: [workflow ? "workflow" : "agent"] }],
  });
}
