import { clip } from "../../core/content.js";
import { AccessDenied, InvalidArgument, RunnelError, Unavailable, WaitNotFound } from "../../core/errors.js";
import { Resume } from "../../gen/runnel/internal/v1/log.js";
import type { Scope } from "../../gen/runnel/v1/record.js";
import type { Grants, SignInState, Waiter } from "../../platform/grants.js";
import type { CallContext } from "../../platform/rpc/service.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import { mustNotBeToken } from "./access.js";
import type { Parts } from "./parts.js";

const CALLBACK_LENGTH_MAX = 16 * 1024;

/** No error quotes the URL, which holds the code. */
function callbackOf(url: string): { query: URLSearchParams; state: string; server: string } {
  const query = new URLSearchParams(/\?([^#]*)/.exec(url.length > CALLBACK_LENGTH_MAX ? "" : url)?.[1]);
  const [state, server] = /^([0-9a-f]{32})\.[\w-]+$/.exec(query.get("state") ?? "") ?? [];
  if (!state || !server || !(query.get("code") ?? query.get("error")))
    throw new InvalidArgument("`url` must be the one that the browser was sent back to, with its `code` and `state`.");
  return { query, state, server };
}

export function signInCalls({ access, log }: Parts, grants: Grants): Pick<GatewayService, "signIn" | "signOut"> {
  async function personOf(context: CallContext | undefined, asked: Scope | undefined): Promise<Scope> {
    const { caller, scope } = await access.authorize(context?.key, "approve", asked);
    mustNotBeToken(caller, "sign a person in or out, which reaches past its Thread");
    if (!scope.tenant) throw new InvalidArgument("With a service key, this needs the Scope of the person.");
    return scope;
  }

  /** An event is kept if it comes before the Wait has opened. A Run that has ended or gone needs no waking. */
  async function wake({ tenant, principal }: Scope, { runId, event }: Waiter): Promise<void> {
    const command = { $case: "resume", value: Resume.create({ event, principal }) } as const;
    await log.command({ runId, reach: { tenant, threadId: "" }, command }).catch((error: unknown) => {
      if (!(error instanceof RunnelError) || error instanceof Unavailable || error.name === "StorageFull") throw error;
    });
  }

  return {
    async signIn(request, context) {
      const person = await personOf(context, request.scope);
      const { query, state, server } = callbackOf(request.url);
      // The caller says who came back. Were the link alone to say it, anyone could be lured into lending their account.
      const id = { tenant: person.tenant, principal: person.principal, server };
      const grant = JSON.parse((await grants.read(id)).json || "{}") as SignInState;
      if (grant.state !== state) throw new WaitNotFound("This tenant and principal have no such sign-in open.");
      const refusal = query.get("error");
      if (refusal)
        throw new AccessDenied(`The sign-in was refused (${clip(refusal, 64)}). Its link can be used again.`);
      const runIds: string[] = [];
      await grants.answer(id, state, query.toString(), (waiter) => (runIds.push(waiter.runId), wake(person, waiter)));
      return { runIds };
    },

    async signOut(request, context) {
      const person = await personOf(context, request.scope);
      for (const waiter of await grants.removeAll(person)) await wake(person, waiter);
      return {};
    },
  };
}
