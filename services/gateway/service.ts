import { randomBytes } from "node:crypto";
import { AccessDenied } from "../../core/errors.js";
import { Grants } from "../../platform/grants.js";
import type { Logger } from "../../platform/logger.js";
import type { GatewayService, LogService, ProjectionsService, SchedulerService } from "../../platform/rpc/services.js";
import type { Storage } from "../../platform/storage/storage.js";
import type { Broker } from "../../platform/subscribers/broker.js";
import { Access } from "./access.js";
import { Backlog } from "./backlog.js";
import { controlCalls } from "./control-calls.js";
import { dispatchCalls } from "./dispatch-calls.js";
import { eraseCall } from "./erasure/erase-call.js";
import { Eraser } from "./erasure/eraser.js";
import { keepRetention, type Retention } from "./erasure/retention.js";
import { Feeds } from "./feeds.js";
import { keyCalls } from "./key-calls.js";
import { Keys } from "./keys.js";
import { publishCalls } from "./publish-calls.js";
import { readCalls } from "./read-calls.js";
import { ToolHost } from "./served/tool-host.js";
import { signInCalls } from "./sign-in-calls.js";
import { streamCalls } from "./stream-calls.js";
import { subscriberCalls } from "./subscriber-calls.js";
import { Subscribers } from "./subscribers.js";

export interface GatewayOptions {
  storage: Storage;
  log: LogService;
  scheduler: SchedulerService;
  projections: ProjectionsService;
  /** A service key with every permission. */
  rootKey: string;
  logger: Logger;
  /** Unset where the read models must not be opened unasked. Tombstones then stay. */
  retention?: Retention | undefined;
  /** For each tenant. No cap unless set. */
  maxQueuedRuns?: number | undefined;
  /** Unset where NATS has not been set up for subscribers. */
  broker?: Broker | undefined;
}

export interface Gateway {
  service: GatewayService;
  backlog: Backlog;
  /** Lets a key attach an executor through the gateway, which gives it the run of every tenant's logs. */
  guardExecutor: (key: string | undefined) => Promise<void>;
  /** Sends its tool servers elsewhere and sees their calls through. One that can be retried gets `drainMs`. */
  drain(drainMs: number): Promise<void>;
  /** Ends its streams as UNAVAILABLE, which readers resume from. */
  close(): void;
}

export async function startGateway({
  storage,
  log,
  scheduler,
  projections,
  rootKey,
  logger,
  retention,
  maxQueuedRuns = Infinity,
  broker,
}: GatewayOptions): Promise<Gateway> {
  const secret = await storage.create("deployment.secret", randomBytes(32));
  const keys = new Keys(storage);
  const access = new Access(keys, secret, rootKey);
  const backlog = new Backlog(log, scheduler, maxQueuedRuns);
  const parts = { backlog, log, scheduler, projections, access, keys, feeds: new Feeds(storage), secret };
  const tools = new ToolHost(parts);
  const erasing = { storage, log, projections, logger };
  const eraser = new Eraser(erasing);
  void eraser.finishOwed();
  if (retention) void keepRetention(eraser, erasing, retention);
  const publishing = publishCalls(parts);
  return {
    service: {
      ...publishing,
      ...dispatchCalls(parts, publishing.publish),
      ...streamCalls(parts),
      ...readCalls(parts),
      ...controlCalls(parts),
      ...signInCalls(parts, new Grants(storage)),
      ...eraseCall(parts, eraser),
      ...keyCalls(parts),
      ...subscriberCalls(parts, broker && new Subscribers(storage, broker)),
      serveTools: tools.serveTools,
    },
    backlog,
    async guardExecutor(key) {
      const { caller } = await access.authorize(key, "admin");
      if (caller.tenant)
        throw new AccessDenied("Only a service key can attach an executor, since it runs every tenant's Runs.");
    },
    drain: (drainMs) => tools.drain(drainMs),
    close() {
      tools.close();
      eraser.close();
      parts.feeds.close();
    },
  };
}
