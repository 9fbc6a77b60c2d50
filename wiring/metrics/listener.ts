import { collectDefaultMetrics, Registry } from "prom-client";
import { HttpListener, type ListenerOptions, type Route } from "../../platform/http/listener.js";
import { Gauges } from "./gauges.js";

export interface MetricsOptions extends ListenerOptions {
  isReady(): boolean;
}

export interface Metrics {
  watch: Gauges;
  close(): Promise<void>;
}

/** Serves /metrics, and the probes for those who cannot make gRPC's over TLS. None of it takes a key. */
export async function serveMetrics(options: MetricsOptions): Promise<Metrics> {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const routes: Route[] = [
    { prefix: "/livez", handle: async (exchange) => exchange.json(200, { live: true }) },
    {
      prefix: "/readyz",
      handle: async (exchange) => exchange.json(options.isReady() ? 200 : 503, { ready: options.isReady() }),
    },
    {
      prefix: "/metrics",
      async handle({ response }) {
        const text = await registry.metrics();
        response.writeHead(200, { "content-type": registry.contentType }).end(text);
      },
    },
  ];
  const listener = await new HttpListener({ ...options, setting: "RUNNEL_METRICS_PORT" }, routes).listen();
  options.logger.info({ url: listener.url }, "Serving metrics and probes");
  return { watch: new Gauges(registry), close: () => listener.close() };
}
