import { isDeepStrictEqual } from "node:util";
import { AccessDenied, Unauthenticated, Unavailable, VersionNotFound } from "../../core/errors.js";
import { LogServiceDefinition } from "../../gen/runnel/internal/v1/log.js";
import { ListRequest, ProjectionsServiceDefinition } from "../../gen/runnel/internal/v1/projections.js";
import { SchedulerServiceDefinition, type Offer } from "../../gen/runnel/internal/v1/scheduler.js";
import { RunnelServiceDefinition } from "../../gen/runnel/v1/runnel.js";
import { addressesIn, resolveAll } from "../../platform/rpc/addresses.js";
import { RpcClient } from "../../platform/rpc/client.js";
import { overLink } from "../../platform/rpc/link-client.js";
import type { ClientTls } from "../../platform/tls/client.js";
import { briefly, ok, problem, unreachable, warning, type Finding } from "./findings.js";

export interface Link {
  addresses: string;
  key: string;
  tls: ClientTls | undefined;
}

export type Called = "gateway" | "log" | "scheduler" | "projections";

/** No Version has this hash. */
const NO_VERSION = { tenant: "", version: "0".repeat(64) };
const ONE_RUN = { pageSize: 1 };

function* checkExecutors(offers: Offer[]): Iterable<Finding> {
  const [first] = offers;
  if (!first) {
    yield problem(
      "No executor is attached, so no Run starts.",
      "Start one, or run `runnel doctor executor` beside it.",
    );
    return;
  }
  const models = offers.some(({ anyModel }) => anyModel) ? "any" : new Set(offers.flatMap(({ models }) => models)).size;
  const tools = new Set(offers.flatMap(({ tools }) => tools.map(({ name }) => name))).size;
  const text = `${offers.length} executor(s) serve ${models} model(s) and ${tools} tool(s).`;
  yield models === 0 ? warning(text, "For agents, add `providers` to the executors' config file.") : ok(text);
  for (const setting of ["modelLimits", "approvalSelectors"] as const)
    if (offers.some((offer) => !isDeepStrictEqual(offer[setting], first[setting])))
      yield warning(`The executors differ in \`${setting}\`.`, "Give them all the same.");
}

/** For a call that is passed on, whose failure is not the gateway's own. */
async function* behindGateway(call: () => Promise<Iterable<Finding>>, service: Called): AsyncIterable<Finding> {
  try {
    yield* await call();
  } catch (error) {
    if (error instanceof AccessDenied) yield ok(`This key may not ask the ${service} service.`);
    else yield problem(error, `Run \`runnel doctor gateway\` and \`runnel doctor ${service}\` where those run.`);
  }
}

async function askLog(client: RpcClient): Promise<Finding[]> {
  try {
    await overLink(LogServiceDefinition, client).getVersion(NO_VERSION, briefly());
  } catch (error) {
    if (!(error instanceof VersionNotFound)) throw error;
  }
  return [ok("The log service reads JetStream.")];
}

/** A call that needs the key and changes nothing, and whatever more its answer shows. */
const CALLS: Record<Called, (client: RpcClient) => AsyncIterable<Finding>> = {
  async *gateway(client) {
    const gateway = client.service(RunnelServiceDefinition);
    await gateway.listKeys(RunnelServiceDefinition.methods.listKeys.requestType.create(), briefly()).catch((error) => {
      if (!(error instanceof AccessDenied)) throw error;
    });
    const list = () => gateway.list(RunnelServiceDefinition.methods.list.requestType.create(ONE_RUN), briefly());
    yield* behindGateway(() => list().then(() => [ok("`list` works.")]), "projections");
    const catalog = () => client.service(SchedulerServiceDefinition).catalog({ tenant: "" }, briefly());
    yield* behindGateway(async () => checkExecutors((await catalog()).offers), "scheduler");
    yield* behindGateway(() => askLog(client), "log");
  },
  async *log(client) {
    yield* await askLog(client);
  },
  async *scheduler(client) {
    yield* checkExecutors((await client.service(SchedulerServiceDefinition).catalog({ tenant: "" }, briefly())).offers);
  },
  async *projections(client) {
    await client.service(ProjectionsServiceDefinition).list(ListRequest.create(ONE_RUN), briefly());
    yield ok("The read models are up to date.");
  },
};

/** Each replica is asked by itself, since the usual client would pass over one that is broken. */
export async function* checkService(service: Called, { addresses, key, tls }: Link): AsyncIterable<Finding> {
  const isGateway = service === "gateway";
  const setting = isGateway ? "RUNNEL_ADDRESS" : `RUNNEL_${service.toUpperCase()}_ADDRESS`;
  let [asked, standbys] = [0, 0];
  for (const given of addressesIn(addresses)) {
    const replicas = await resolveAll(given);
    if (replicas.length === 0) yield problem(`${given} has no address.`, `Start a replica, or correct ${setting}.`);
    for (const address of replicas) {
      asked++;
      const client = new RpcClient(`the ${service} service`, address, key, tls, given);
      const ready = await client.isServing("", briefly().signal);
      try {
        const found = [];
        for await (const finding of CALLS[service](client)) found.push(finding);
        const unready = warning(`${address} is not ready.`, "Unless it is stopping, run `runnel doctor` beside it.");
        yield* [ready ? ok(`${address} is ready, and takes the key.`) : unready, ...found];
      } catch (error) {
        if (error instanceof Unauthenticated) {
          const fix = isGateway ? "Set RUNNEL_KEY to one of its keys." : "Give every service one RUNNEL_INTERNAL_KEY.";
          yield problem(`${address} refuses the key.`, fix);
        } else if (ready && service === "scheduler" && error instanceof Unavailable) {
          standbys++;
          yield ok(`${address} stands by.`);
        } else if (ready) yield problem(error, `Run \`runnel doctor ${service}\` where it runs.`);
        else yield unreachable(error instanceof DOMException ? `${address} does not answer.` : error, setting);
      } finally {
        client.close();
      }
    }
  }
  if (asked > 0 && standbys === asked)
    yield problem(
      "No scheduler here is active.",
      `List every scheduler in ${setting}, and check that they reach NATS.`,
    );
}
