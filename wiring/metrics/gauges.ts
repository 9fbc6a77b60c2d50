import { setTimeout as sleep } from "node:timers/promises";
import { Counter, Gauge, type Registry } from "prom-client";
import type { Executor } from "../../services/executor/service.js";
import type { Gateway } from "../../services/gateway/service.js";
import type { Log } from "../../services/log/service.js";
import type { Projections } from "../../services/projections/service.js";
import type { Scheduler } from "../../services/scheduler/service.js";
import type { Backend } from "../backend.js";
import { countCommits } from "./commits.js";

/** A scrape must not wait out an outage of NATS. */
const LAG_MS_MAX = 2000;

type Reading = number | undefined;

/** Each service's metrics. All but the log service's are read when they are scraped, and cost a Run nothing. */
export class Gauges {
  constructor(private readonly registry: Registry) {}

  /** For one process that runs the five services. */
  all(services: Backend & { executor: Executor }): void {
    this.gateway(services.gateway);
    this.log(services.log);
    this.scheduler(() => services.scheduler);
    this.executor(services.executor);
    this.projections(services.projections);
  }

  gateway({ backlog }: Gateway): void {
    new Counter({
      name: "runnel_admissions_refused_total",
      help: "Runs refused because their tenant was at its cap on queued Runs.",
      registers: [this.registry],
      collect() {
        this.reset();
        this.inc(backlog.refusals);
      },
    });
  }

  log(log: Log): void {
    log.onStored = countCommits(this.registry);
  }

  /** A standby gives no figures, so that a sum over the replicas is right. */
  scheduler(active: () => Scheduler | undefined): void {
    const gauge = (name: string, help: string, read: (load: Scheduler["load"]) => number): void =>
      this.#gauge(name, help, () => {
        const load = active()?.load;
        return load && read(load);
      });
    this.#gauge("runnel_scheduler_active", "1 on the active scheduler, 0 on a standby.", () => (active() ? 1 : 0));
    gauge("runnel_queue_depth", "Runs that could start now, and wait for an executor.", ({ queue }) => queue.size);
    gauge("runnel_queue_age_seconds", "How long the oldest of them has waited.", ({ queue }) =>
      queue.isEmpty ? 0 : (Date.now() - queue.oldestMs) / 1000,
    );
    gauge("runnel_tenant_queued_runs_max", "Queued Runs of the tenant that has the most.", ({ census }) =>
      [...census.queuedByTenant.values()].reduce((most, queued) => Math.max(most, queued), 0),
    );
    gauge("runnel_runs_set_aside", "Runs whose logs are corrupt or of a newer format.", ({ aside }) => aside);
    gauge("runnel_executors", "Executors that are attached.", ({ executors }) => executors);
    new Gauge({
      name: "runnel_runs",
      help: "Runs that have not settled.",
      labelNames: ["lifecycle"],
      registers: [this.registry],
      collect() {
        this.reset();
        const counts = active()?.load.census.byLifecycle;
        for (const lifecycle of ["queued", "running", "waiting", "stopping"] as const)
          if (counts) this.set({ lifecycle }, counts.get(lifecycle) ?? 0);
      },
    });
  }

  executor(executor: Executor): void {
    this.#gauge("runnel_executor_leases", "Runs that this executor holds.", () => executor.load.leases);
    this.#gauge("runnel_executor_load_ratio", "Those, as a share of its concurrency.", () => executor.load.share);
  }

  projections(projections: Projections): void {
    this.#gauge("runnel_projection_up", "1 while the read models can be written.", () => Number(projections.isUp));
    this.#gauge("runnel_projection_lag_commits", "Stored Commits that the read models do not have yet.", () =>
      Promise.race([projections.lag().catch(() => undefined), sleep(LAG_MS_MAX, undefined, { ref: false })]),
    );
  }

  /** What is unknown is left out, since 0 would say that all is well. */
  #gauge(name: string, help: string, read: () => Reading | Promise<Reading>): void {
    new Gauge({
      name,
      help,
      registers: [this.registry],
      async collect() {
        const value = await read();
        if (value === undefined) this.remove();
        else this.set(value);
      },
    });
  }
}
