import type { Server } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";

const LOOK_MS = 250;

/**
 * What a server's gRPC health checks say. `liveness` serves while the process answers at all. The empty name is
 * readiness. A service's own name serves while the process is ready and that service is not standing by.
 */
export class Health {
  readonly #checks = new HealthImplementation({ liveness: "SERVING" });
  readonly #needs: (() => boolean)[] = [];
  readonly #services = new Map<string, () => boolean>([["", () => true]]);
  readonly #told = new Map<string, boolean>();
  #timer: NodeJS.Timeout | undefined;

  constructor(server: Server) {
    this.#checks.addToServer(server);
  }

  get isReady(): boolean {
    return this.#timer !== undefined && this.#needs.every((isMet) => isMet());
  }

  /** The process is ready only while this holds. */
  need(isMet: () => boolean): void {
    this.#needs.push(isMet);
  }

  add(service: string, isServing: () => boolean = () => true): void {
    this.#services.set(service, isServing);
  }

  start(): void {
    this.#timer = setInterval(() => this.update(), LOOK_MS).unref();
    this.update();
  }

  /** It is never ready again. */
  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.update();
  }

  update(): void {
    for (const [service, isServing] of this.#services) {
      const serving = this.isReady && isServing();
      if (this.#told.get(service) !== serving) this.#checks.setStatus(service, serving ? "SERVING" : "NOT_SERVING");
      this.#told.set(service, serving);
    }
  }
}
