import type { Logger } from "../../platform/logger.js";
import type { RpcServer } from "../../platform/rpc/server.js";
import type { Lifetime } from "../process.js";
import type { Settings } from "../settings.js";
import { identityIn } from "../tls.js";
import type { Gauges } from "./gauges.js";

/** Loads nothing unless a port is set. Called early, so that probes are answered through start-up and drain. */
export async function openMetrics(
  settings: Settings,
  lifetime: Lifetime,
  server: RpcServer,
  logger: Logger,
): Promise<Gauges | undefined> {
  const { RUNNEL_HOST: host, RUNNEL_METRICS_PORT: port } = settings;
  if (port === undefined) return undefined;
  const { serveMetrics } = await import("./listener.js");
  const isReady = () => server.health.isReady;
  return lifetime.add(await serveMetrics({ host, port, identity: identityIn(settings), logger, isReady })).watch;
}
