import { check } from "../../core/check.js";
import { SpecValidationError, Unavailable } from "../../core/errors.js";
import type { Effect } from "../../core/spec/approval.js";
import type { Spec } from "../../core/spec/schema.js";
import { validateSpec, type ValidationContext } from "../../core/spec/validate.js";
import { parseSpec, versionOf } from "../../core/spec/version.js";
import type { Offer } from "../../gen/runnel/internal/v1/scheduler.js";
import type * as proto from "../../gen/runnel/v1/runnel.js";
import type { CallContext } from "../../platform/rpc/service.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import { mustNotBeToken } from "./access.js";
import { pagesOf } from "./paging.js";
import type { Parts } from "./parts.js";
import { alias } from "./requests.js";

const effectOf = ({ effect }: proto.KnownTool): Effect | undefined =>
  effect === "read" || effect === "write" || effect === "destructive" ? effect : undefined;

function givenContext({ tools, models, approvalSelectors }: proto.ValidationContext): ValidationContext {
  return {
    tools: tools?.tools.map((tool) => ({ name: tool.name, effect: effectOf(tool) })),
    models: models?.names,
    approvalSelectors,
  };
}

/** Where executors disagree about a tool, as in a rolling upgrade, the check assumes the riskier. */
const RISK = ["read", "write", "destructive", undefined];

function servedContext(offers: Offer[]): ValidationContext {
  const tools = offers.flatMap((offer) => offer.tools).map((tool) => ({ name: tool.name, effect: effectOf(tool) }));
  tools.sort((a, b) => RISK.indexOf(a.effect) - RISK.indexOf(b.effect));
  return {
    tools: [...new Map(tools.map((tool) => [tool.name, tool])).values()],
    models: offers.some(({ anyModel }) => anyModel) ? undefined : [...new Set(offers.flatMap(({ models }) => models))],
    approvalSelectors: offers.flatMap(({ approvalSelectors }) => approvalSelectors),
  };
}

export function publishCalls({ log, scheduler, access }: Parts): Pick<GatewayService, "publish" | "validate"> {
  async function validated(
    request: proto.ValidateRequest,
    context: CallContext | undefined,
  ): Promise<{ spec: Spec; tenant: string }> {
    const { caller } = await access.authorize(context?.key, "run", request.scope);
    mustNotBeToken(caller, "publish");
    if (request.context)
      return { spec: validateSpec(request.spec, givenContext(request.context)), tenant: caller.tenant };
    const { offers } = await scheduler.catalog({});
    if (offers.length > 0) return { spec: validateSpec(request.spec, servedContext(offers)), tenant: caller.tenant };
    parseSpec(request.spec);
    throw new Unavailable(
      "No executor is attached, so the Spec's tools and model cannot be checked. Start one, or pass a `context`.",
    );
  }

  return {
    async publish(request, context) {
      const { spec, tenant } = await validated(request, context);
      const { hash, canonicalJson } = versionOf(spec);
      await log.putVersion({ tenant, hash, specJson: canonicalJson, alias: check(alias, request.alias, "alias") });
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
