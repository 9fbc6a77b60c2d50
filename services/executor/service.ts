import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { MIB } from "../../core/limits.js";
import type { RunState } from "../../core/run/state.js";
import type { Spec } from "../../core/spec/types.js";
import type { CalleeNote } from "../../gen/runnel/internal/v1/relay.js";
import type { ExecutorNote, Grant, Hello, Lease, Offer } from "../../gen/runnel/internal/v1/scheduler.js";
import type { SchedulerService } from "../../platform/rpc/services.js";
import { Attachment } from "./attachment.js";
import { Attempt, type Host } from "./attempt.js";
import { pricesOffered } from "./pricing.js";
import type { Runtime } from "./runtime.js";
import { WarmRuns } from "./warm-runs.js";

export interface ExecutorOptions {
  runtime: Runtime;
  scheduler: SchedulerService;
  /** How many Runs it holds at once. */
  concurrency: number;
}

/** Takes the Runs that the scheduler pushes to it, and makes their model and tool calls. */
export class Executor implements Host {
  /** It goes into each Run's log, which tenants read, so it does not name the machine. */
  readonly name = randomUUID().slice(0, 13);
  readonly runtime: Runtime;
  readonly warm = new WarmRuns();
  readonly #attempts = new Map<string, Attempt>();
  /** The end of each Run's latest Attempt here, which is after that of any before it. */
  readonly #running = new Map<string, Promise<void>>();
  readonly #specs = new LRUCache<string, Spec>({ maxSize: 64 * MIB });
  readonly #attachment: Attachment;
  readonly #unsubscribe: () => void;
  readonly #concurrency: number;
  #capacity: number;
  #offerDue = true;

  constructor({ runtime, scheduler, concurrency }: ExecutorOptions) {
    this.runtime = runtime;
    this.#capacity = this.#concurrency = concurrency;
    this.#attachment = new Attachment({
      scheduler,
      logger: runtime.logger,
      hello: () => this.#hello(),
      offer: () => this.#offer(),
      onLeased: () => this.#attempts.forEach((attempt) => attempt.wakeup.ring()),
      onNote: (note) => {
        if (note.$case === "grant") this.#take(note.value);
        else if (note.$case === "changed") this.#attempts.get(note.value)?.changed();
        else if (note.$case === "replay") this.#attempts.get(note.value)?.flights.replay();
        else if (note.$case === "revoke") this.#attemptOf(note.value)?.revoke();
        else if (note.$case === "served") this.#hearServed(note.value);
        else {
          const attempt = this.#attemptOf(note.value.lease);
          attempt?.permit.answered(note.value.granted);
          attempt?.wakeup.ring();
        }
      },
    });
    this.#unsubscribe = runtime.registry.onChange(() => this.#offerAgain());
    this.#attachment.open();
  }

  get isLeased(): boolean {
    return this.#attachment.isLeased;
  }

  get load(): { leases: number; share: number } {
    return { leases: this.#attempts.size, share: this.#attempts.size / this.#concurrency };
  }

  /** Resolves once the scheduler knows what this executor serves now. */
  async offered(): Promise<void> {
    if (this.#offerDue) await this.#attachment.heard();
    this.#offerDue = false;
  }

  /** Hands its Runs back, giving calls that may be interrupted `drainMs` to finish first. */
  async close(drainMs: number): Promise<void> {
    this.#unsubscribe();
    this.#capacity = 0;
    this.#offerAgain();
    for (const attempt of this.#attempts.values()) attempt.handBack(drainMs);
    await Promise.all(this.#running.values());
    this.warm.clear();
    await this.runtime.mcp.close();
    // A grant that is still on its way must be declined, or it would count as a crash.
    await this.#attachment.settled();
    this.#attachment.close();
  }

  async specOf({ scope, admission }: RunState): Promise<Spec> {
    const cached = this.#specs.get(admission.versionHash);
    if (cached) return cached;
    const { hash, specJson } = await this.runtime.log.getVersion({
      tenant: scope.tenant,
      version: admission.versionHash,
    });
    const spec = JSON.parse(specJson) as Spec;
    this.#specs.set(hash, spec, { size: specJson.length });
    return spec;
  }

  tell(note: NonNullable<ExecutorNote["note"]>, bytes?: number): void {
    this.#attachment.tell(note, bytes);
  }

  #hearServed({ note }: CalleeNote): void {
    if (note) this.#attemptOf(note.$case === "placed" ? note.value : note.value.place)?.places?.hear(note);
  }

  #attemptOf(lease: Lease | undefined): Attempt | undefined {
    const attempt = lease && this.#attempts.get(lease.runId);
    return attempt?.lease.attempt === lease?.attempt ? attempt : undefined;
  }

  /** The scheduler answers each Lease that still holds with `changed`, which has a lost question asked again. */
  #hello(): Hello {
    const hello: Hello = { executor: this.name, leases: [], permits: {} };
    for (const { lease, permit, places } of this.#attempts.values()) {
      hello.leases.push(lease);
      if (permit.held) hello.permits[lease.runId] = permit.held;
      permit.forgetQuestion();
      if (places) queueMicrotask(() => places.repeat());
    }
    return hello;
  }

  #offerAgain(): void {
    this.#offerDue = true;
    this.#attachment.tell({ $case: "offer", value: this.#offer() });
  }

  #offer(): Offer {
    const { models, registry, approvalSelectors, modelLimits } = this.runtime;
    const { ownTools, tenantTools } = this.runtime;
    const tools = [...registry.tools, ...[...ownTools.values()].filter(({ name }) => !registry.get(name))];
    return {
      tenantTools,
      withheldTools: this.runtime.withheldTools,
      capacity: this.#capacity,
      models: models.flatMap((client) => client.models ?? []),
      anyModel: models.some((client) => !client.models),
      tools: tools.map(({ name, declaredEffect, definition }) => ({
        name,
        effect: declaredEffect,
        inputSchemaJson: definition.inputSchemaJson,
      })),
      ...pricesOffered(this.runtime),
      modelLimits,
      approvalSelectors: [...approvalSelectors],
      mcpServers: this.runtime.mcp.names,
    };
  }

  #take({ lease, commit, permit, served }: Grant): void {
    if (!lease) return;
    if (this.#capacity === 0) return this.#attachment.tell({ $case: "release", value: { lease, reason: "declined" } });
    this.#attempts.get(lease.runId)?.revoke();
    const attempt = new Attempt(this, lease, permit, served);
    this.#attempts.set(lease.runId, attempt);
    // A grant can overtake the answer to the append that parked the Run. Waiting for that keeps its fold warm.
    const run = () => attempt.run(commit);
    const running = (this.#running.get(lease.runId)?.then(run) ?? run()).then((reason) => {
      if (this.#attempts.get(lease.runId) !== attempt) return;
      this.#attempts.delete(lease.runId);
      this.#running.delete(lease.runId);
      if (reason) this.tell({ $case: "release", value: { lease, reason } });
    });
    this.#running.set(lease.runId, running);
  }
}
