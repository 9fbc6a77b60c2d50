import { LogServiceDefinition } from "../../gen/runnel/internal/v1/log.js";
import type { AttachResponse } from "../../gen/runnel/internal/v1/scheduler.js";
import type { Logger } from "../../platform/logger.js";
import { retrying } from "../../platform/retry.js";
import type { GatewayService, LogService, ProjectionsService, SchedulerService } from "../../platform/rpc/services.js";
import type { Storage } from "../../platform/storage/storage.js";
import { startGateway } from "../../services/gateway/service.js";
import { Log } from "../../services/log/service.js";
import { Scheduler } from "../../services/scheduler/service.js";
import { prepareExecutor } from "../../wiring/executor.js";
import { Process } from "./machine/loop.js";
import { remoteStorage } from "./machine/remote-storage.js";
import { recordedStorage } from "./recorded-storage.js";
import { modelOf, PRICES } from "./scenario/model.js";
import { policyOf } from "./scenario/policy.js";
import { programToolOf } from "./scenario/programs.js";
import { toolsOf } from "./scenario/tools.js";
import type { World } from "./world.js";

export const ROOT_KEY = "simulation";

interface Started<Service> {
  service: Service;
  close?(): unknown;
}

/** A place for one service, which process after process fills. */
export class Node<Service = unknown> {
  process!: Process;
  #started: Started<Service> | undefined;
  #starts = 0;

  constructor(
    private readonly world: World,
    readonly name: string,
    private readonly boot: (process: Process) => Promise<Started<Service>>,
  ) {
    this.start();
  }

  /** Unset while it is down or starting. */
  get serving(): { process: Process; service: Service } | undefined {
    return this.#started && { process: this.process, service: this.#started.service };
  }

  start(): void {
    const { loop, random, settings } = this.world;
    const process = new Process(`${this.name}.${++this.#starts}`, random.int(-settings.skewMs, settings.skewMs));
    this.process = process;
    this.#started = undefined;
    loop.after(process, 0, async () => {
      this.#started = await retrying(
        () => this.boot(process),
        () => true,
      );
      this.world.trace(() => "serves");
    });
  }

  crash(): void {
    this.#started = undefined;
    this.process.kill();
  }

  /** As on SIGTERM. The place is free at once, while the old process finishes. */
  shutDown(onClosed: () => void): void {
    const { process } = this;
    const started = this.#started;
    this.#started = undefined;
    this.world.loop.after(process, 0, async () => {
      await started?.close?.();
      this.world.trace(() => "has shut down");
      // What it said last gets the time to leave.
      await this.world.loop.sleep(5);
      process.kill();
      onClosed();
    });
  }

  call<Result>(call: (service: Service) => Promise<Result>, repeatable: boolean): Promise<Result> {
    const to = this.serving;
    return this.world.network.call(to?.process, async () => call(to!.service), repeatable);
  }
}

/** Nothing in the product sends a command twice unless a key or a Wait's id tells it from a new one. */
function isRepeatable({ command }: any): boolean {
  if (command?.$case === "send") return command.value.message.key !== "";
  return command?.$case !== "resume" || command.value.waitId !== "" || command.value.key !== "";
}

/** The real services, each in a process of its own, over one in-memory storage. */
export class Cluster {
  readonly storageProcess = new Process("storage");
  readonly storage: ReturnType<typeof recordedStorage>;
  readonly logs: Node<LogService>[];
  readonly scheduler: Node<SchedulerService>;
  readonly gateway: Node<GatewayService>;
  readonly executors: Node[];
  /** Processes that were told to shut down and have not finished. */
  closing = 0;
  readonly #logger: Logger;

  constructor(private readonly world: World) {
    const { leaseMs, executors } = world.settings;
    const logger = (this.#logger = loggerOf(world));
    this.storage = recordedStorage(world);
    this.logs = ["logA", "logB"].map(
      (name) => new Node(world, name, async (process) => ({ service: new Log(this.#storageFor(process)) })),
    );
    this.scheduler = new Node<SchedulerService>(world, "scheduler", async (process) => {
      const storage = this.#storageFor(process);
      const service = new Scheduler({ storage, log: this.#logLink(), logger, leaseMs, alone: false });
      await service.start();
      service.ended.catch((error) => world.complain("the scheduler has stopped", error));
      return { service, close: () => service.close() };
    });
    this.gateway = new Node(world, "gateway", (process) =>
      startGateway({
        storage: this.#storageFor(process),
        log: this.#logLink(),
        scheduler: this.#schedulerLink(),
        // Only `list` needs them, and no guarantee rests on it.
        projections: {} as ProjectionsService,
        rootKey: ROOT_KEY,
        logger,
      }),
    );
    this.executors = Array.from(
      { length: executors },
      (_, index) => new Node(world, `executor${"ABC"[index]}`, async (process) => this.#bootExecutor(process)),
    );
  }

  #bootExecutor(process: Process): Started<unknown> {
    const { world } = this;
    const { concurrency, approvalSelectors, policy, modelConcurrency, requestsPerMinute } = world.settings;
    const limits = { concurrency: modelConcurrency || undefined, requestsPerMinute: requestsPerMinute || undefined };
    const start = prepareExecutor([modelOf(world)], {
      tools: [...toolsOf(world), programToolOf(world)],
      policy: policy ? policyOf(world) : undefined,
      concurrency,
      approvalSelectors,
      prices: PRICES,
      modelLimits: modelConcurrency + requestsPerMinute > 0 ? { random: limits } : {},
    });
    const service = start({ log: this.#logLink(), scheduler: this.#schedulerLink(), logger: this.#logger });
    world.history.executors.set(service.name, process);
    const close = (): Promise<void> => {
      const drainMs = world.random.pick([0, 20, 2000]);
      world.history.drainedMs.set(process, world.loop.nowMs + drainMs);
      return service.close(drainMs);
    };
    return { service, close };
  }

  #storageFor(client: Process): Storage {
    const { network, random } = this.world;
    return remoteStorage({ network, random, storage: this.storage, server: this.storageProcess, client });
  }

  #logLink(): LogService {
    const { random, settings } = this.world;
    const preferred = random.int(0, 1);
    const methods = Object.keys(LogServiceDefinition.methods).map((method) => [
      method,
      (request: unknown) => {
        const strays = !this.logs[preferred].serving || random.chance(settings.strayRate);
        return this.logs[strays ? 1 - preferred : preferred].call(
          (log: any) => log[method](request),
          isRepeatable(request),
        );
      },
    ]);
    return Object.fromEntries(methods);
  }

  #schedulerLink(): SchedulerService {
    return {
      attach: (caller) => {
        const to = this.scheduler.serving;
        return this.world.network.connect(to?.process, caller, (peer) =>
          to!.service.attach({ ...peer, send: (message) => (noteGrants(this.world, message), peer.send(message)) }),
        );
      },
      catalog: (request) => this.scheduler.call((scheduler) => scheduler.catalog(request), true),
      explain: (request) => this.scheduler.call((scheduler) => scheduler.explain(request), true),
      replay: (request) => this.scheduler.call((scheduler) => scheduler.replay(request), true),
    };
  }
}

function noteGrants({ history, loop }: World, { notes }: AttachResponse): void {
  for (const { note } of notes) {
    const run = note?.$case === "grant" ? history.run(note.value.lease!.runId) : undefined;
    if (run) run.grantedMs = Math.min(run.grantedMs, loop.nowMs);
  }
}

function loggerOf(world: World): Logger {
  const note = (_: unknown, message: string) => world.trace(() => message);
  const complain = ({ err, runId }: any, message: string) => world.complain(message, err, runId);
  return { trace() {}, debug() {}, info: note, warn: note, error: complain, fatal: complain } as unknown as Logger;
}
