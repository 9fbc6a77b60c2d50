import http, { type RequestListener } from "node:http";
import https from "node:https";
import { collectDefaultMetrics, Registry } from "prom-client";
import { listen } from "../../platform/listen.js";
import type { Logger } from "../../platform/logger.js";
import { presenting, type Identity } from "../../platform/tls/server.js";
import { Gauges } from "./gauges.js";

export interface MetricsOptions {
  host: string;
  port: number;
  identity: Identity | undefined;
  logger: Logger;
  isReady(): boolean;
}

export interface Metrics {
  watch: Gauges;
  close(): void;
}

/** Serves /metrics, and the probes for those who cannot make gRPC's over TLS. None of it takes a key. */
export async function serveMetrics(options: MetricsOptions): Promise<Metrics> {
  const { host, port, identity, logger } = options;
  const registry = new Registry();
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 50 });

  const answer: RequestListener = ({ url = "" }, response) => {
    const send = (status: number, text: string, type = "text/plain"): void =>
      void response.writeHead(status, { "content-type": type }).end(text);
    const [path] = url.split("?");
    if (path === "/livez") return send(200, "live\n");
    if (path === "/readyz") return options.isReady() ? send(200, "ready\n") : send(503, "not ready\n");
    if (path !== "/metrics") return send(404, "There are /metrics, /livez and /readyz.\n");
    registry.metrics().then(
      (text) => send(200, text, registry.contentType),
      (error: unknown) => {
        logger.error({ err: error }, "the metrics could not be gathered");
        send(500, "The service's log has the details.\n");
      },
    );
  };
  const server = identity ? presenting(https.createServer(answer), identity, logger) : http.createServer(answer);
  logger.info({ address: await listen(server, host, port, "RUNNEL_METRICS_PORT") }, "Serving metrics and probes");
  return { watch: new Gauges(registry), close: () => server.close().closeAllConnections() };
}
