import { z } from "zod";
import { check } from "../core/check.js";
import { ConfigError } from "../core/errors.js";
import type { HttpListener } from "../platform/http/listener.js";
import type { Logger } from "../platform/logger.js";
import type { GatewayService, LogService } from "../platform/rpc/services.js";
import { isLoopback } from "../platform/tls/loopback.js";
import type { Identity } from "../platform/tls/server.js";
import { httpUrl } from "../services/projections/export/options.js";
import { identityIn, type TlsSettings } from "./tls.js";

export const HTTP_PORT = 7425;

export interface A2aOptions {
  /** The aliases to serve, each at `/a2a/<alias>/`. */
  agents: readonly string[];
  /** 7425 unless set; 0 takes a free one. */
  port?: number;
  /** 127.0.0.1 unless set. */
  host?: string;
  /** Needed off loopback. `false` says that something else encrypts the link. */
  tls?: Identity | false;
  /** The address that cards give, if clients come through a proxy. */
  url?: string;
}

const optionsSchema = z
  .strictObject({
    agents: z.array(z.string().min(1)).min(1, "must list the aliases to serve"),
    port: z.int().min(0).max(65535).default(HTTP_PORT),
    host: z.string().default("127.0.0.1"),
    tls: z.union([z.literal(false), z.strictObject({ certFile: z.string(), keyFile: z.string() })]).optional(),
    url: httpUrl.optional(),
  })
  .refine(
    ({ host, tls }) => tls !== undefined || isLoopback(host),
    "keys would cross the network in the clear: give `tls`, or `tls: false` if something else encrypts the link",
  );

export const A2A_SETTINGS = {
  RUNNEL_A2A_AGENTS: z.string().optional(),
  RUNNEL_HTTP_PORT: z.coerce.number().int().min(0).max(65535).default(HTTP_PORT),
  RUNNEL_HTTP_URL: httpUrl.optional(),
};

type A2aSettings = z.output<z.ZodObject<typeof A2A_SETTINGS>> & TlsSettings & { RUNNEL_HOST: string };

export function a2aOptionsIn(settings: A2aSettings): A2aOptions | undefined {
  const { RUNNEL_A2A_AGENTS: list, RUNNEL_HTTP_PORT: port, RUNNEL_HTTP_URL: url, RUNNEL_HOST: host } = settings;
  const agents = list?.split(",").flatMap((alias) => alias.trim() || []);
  return agents && { agents, port, host, url, tls: identityIn(settings) ?? false };
}

interface Links {
  log: LogService;
  logger: Logger;
}

/** Checks the options now, and gives what starts to serve. With none, nothing is loaded and no port is opened. */
export function prepareA2a(
  options: A2aOptions | undefined,
): (gateway: GatewayService, links: Links) => Promise<Pick<HttpListener, "close"> & { url?: string }> {
  if (options === undefined) return () => Promise.resolve({ close: () => Promise.resolve() });
  const { agents, port, host, tls, url } = check(optionsSchema, options, "a2a", ConfigError);
  return async (gateway, { log, logger }) => {
    const [{ HttpListener }, { a2aRoute }] = await Promise.all([
      import("../platform/http/listener.js"),
      import("../services/gateway/a2a/route.js"),
    ]);
    const routes = [a2aRoute({ gateway, log, logger, agents, url })];
    const listener = await new HttpListener({ host, port, identity: tls || undefined, logger }, routes).listen();
    logger.info({ url: listener.url, agents }, "Serving A2A");
    return listener;
  };
}
