import { z } from "zod";
import { check } from "../../core/check.js";
import { SpecValidationError, Unavailable } from "../../core/errors.js";
import type { Effect } from "../../core/spec/approval.js";
import { permittedTo } from "../../core/spec/narrow.js";
import { specsIn } from "../../core/spec/tree.js";
import type { JsonSchema, Spec } from "../../core/spec/types.js";
import { validateSpec, type ValidationContext } from "../../core/spec/validate.js";
import { parseSpec, versionOf } from "../../core/spec/version.js";
import type { CatalogResponse } from "../../gen/runnel/internal/v1/scheduler.js";
import type * as proto from "../../gen/runnel/v1/runnel.js";
import { hasListPrice } from "../../platform/price-list.js";
import { pause } from "../../platform/retry.js";
import type { CallContext } from "../../platform/rpc/service.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import { mustNotBeToken } from "./access.js";
import { pagesOf } from "./paging.js";
import type { Parts } from "./parts.js";
import { alias } from "./requests.js";

const schemaText = z.string().transform((json, context) => {
  try {
    return json ? (JSON.parse(json) as JsonSchema) : undefined;
  } catch {
    context.addIssue({ code: "custom", message: "is not valid JSON" });
    return undefined;
  }
});

function toolOf({ name, effect, inputSchemaJson }: proto.KnownTool): {
  name: string;
  effect?: Effect;
  inputSchema?: JsonSchema;
} {
  const declared = effect === "read" || effect === "write" || effect === "destructive" ? effect : undefined;
  return { name, effect: declared, inputSchema: check(schemaText, inputSchemaJson, "context.tools.inputSchemaJson") };
}

function givenContext({
  tools,
  models,
  mcpServers,
  pricedModels,
  approvalSelectors,
}: proto.ValidationContext): ValidationContext {
  return {
    tools: tools?.tools.map(toolOf),
    models: models?.names,
    mcpServers: mcpServers?.names,
    pricedModels: pricedModels?.names,
    approvalSelectors,
  };
}

/** Where executors disagree about a tool, as in a rolling upgrade, the check assumes the riskier. */
const RISK = ["read", "write", "destructive", undefined];

/** A Spec that is published for all tenants is narrowed for each when it runs. */
function servedContext({ offers, served }: CatalogResponse, tenant: string): ValidationContext {
  const permits = offers.map(({ tenantTools }) => (tenant ? permittedTo(tenant, tenantTools) : undefined));
  const own = new Set(served.flatMap(({ tool, operators }) => (operators ? [] : (tool?.name ?? []))));
  const tools = [...offers.flatMap((offer) => offer.tools), ...served.flatMap(({ tool }) => tool ?? [])].map(toolOf);
  tools.sort((a, b) => RISK.indexOf(a.effect) - RISK.indexOf(b.effect));
  return {
    tools: [...new Map(tools.map((tool) => [tool.name, tool])).values()],
    models: offers.some(({ anyModel }) => anyModel) ? undefined : [...new Set(offers.flatMap(({ models }) => models))],
    permitted: (name, orLonger) =>
      (!orLonger && own.has(name)) || permits.some((permitted) => permitted?.(name, orLonger) !== false),
    withheldTools: new Map(offers.flatMap(({ withheldTools }) => Object.entries(withheldTools))),
    mcpServers: offers.flatMap(({ mcpServers }) => mcpServers),
    pricedModels: offers.flatMap(({ pricedModels }) => pricedModels),
    hasListPrice: (model) =>
      offers.some(
        ({ models, pricedProviders }) =>
          !models.includes(model) && pricedProviders.some((it) => hasListPrice(it, model)),
      ),
    approvalSelectors: offers.flatMap(({ approvalSelectors }) => approvalSelectors),
  };
}

export function publishCalls({ log, scheduler, access }: Parts): Pick<GatewayService, "publish" | "validate"> {
  async function validated(
    request: proto.ValidateRequest,
    context: CallContext | undefined,
  ): Promise<{ spec: Spec; tenant: string }> {
    const { caller, scope } = await access.authorize(context?.key, "run", request.scope);
    mustNotBeToken(caller, "publish");
    if (request.context)
      return { spec: validateSpec(request.spec, givenContext(request.context)), tenant: caller.tenant };
    const catalog = await scheduler.catalog({ tenant: scope.tenant });
    try {
      if (catalog.offers.length > 0)
        return { spec: validateSpec(request.spec, servedContext(catalog, caller.tenant)), tenant: caller.tenant };
    } catch (error) {
      if (catalog.incompleteMs === 0) throw error;
      // What it lacks may be about to attach.
      await pause(catalog.incompleteMs);
      return validated(request, context);
    }
    parseSpec(request.spec);
    throw new Unavailable(
      "No executor is attached, so the Spec's tools and model cannot be checked. Start one, or pass a `context`.",
    );
  }

  return {
    async publish(request, context) {
      const { spec, tenant } = await validated(request, context);
      const named = check(alias, request.alias, "alias");
      // A child is an ordinary Run, so its Spec is a Version too, and must be there before its parent's.
      for (const { hash, canonicalJson } of specsIn(spec).slice(1).reverse().map(versionOf)) {
        await log.putVersion({ tenant, hash, specJson: canonicalJson, alias: "" });
      }
      const { hash, canonicalJson } = versionOf(spec);
      await log.putVersion({ tenant, hash, specJson: canonicalJson, alias: named });
      return { hash };
    },

    async validate(request, context) {
      try {
        await validated(request, context);
        return { problems: [] };
      } catch (error) {
        if (!(error instanceof SpecValidationError)) throw error;
        const [problems = []] = pagesOf(error.problems);
        const more = error.problems.length - problems.length;
        return { problems: more > 0 ? [...problems, { path: "", message: `and ${more} more` }] : problems };
      }
    },
  };
}
