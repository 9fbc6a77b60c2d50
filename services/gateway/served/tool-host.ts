import { randomUUID } from "node:crypto";
import { AccessDenied, InvalidArgument, Unauthenticated, Unavailable } from "../../../core/errors.js";
import { DEFAULT_LIMITS } from "../../../core/limits.js";
import { conductOf, declaredBy } from "../../../core/spec/conduct.js";
import type { CallerNote, RelayedCall, RelayNote_Offered } from "../../../gen/runnel/internal/v1/relay.js";
import type { ServeToolsRequest, ServeToolsResponse, ToolOffer } from "../../../gen/runnel/v1/runnel.js";
import { pause } from "../../../platform/retry.js";
import type { CallContext, Peer } from "../../../platform/rpc/service.js";
import { mustHave, mustNotBeToken } from "../access.js";
import type { Parts } from "../parts.js";
import { HeldCalls } from "./held-calls.js";
import { OfferQuota } from "./offer-quota.js";
import { checkOffer } from "./offer.js";
import { RelayLink } from "./relay-link.js";
import { ToolStream } from "./tool-stream.js";

const SWEEP_MS = 500;
/** How long a shutdown goes on trying to hand results over, which covers a restart of the scheduler. */
const LAST_TRIES_MS = 30_000;

async function until(holds: () => boolean, ms: number): Promise<void> {
  for (const endMs = performance.now() + ms; !holds() && performance.now() < endMs;) await pause(20);
}

/** A gateway's tool servers. It holds their calls and results, so that those outlast a break further in. */
export class ToolHost {
  readonly #name = randomUUID();
  readonly #streams = new Map<string, ToolStream>();
  readonly #quota = new OfferQuota();
  readonly #link: RelayLink;
  readonly #held: HeldCalls;
  /** Set from the first offer on. A gateway that serves no tools has no timer and no link. */
  #sweeper: NodeJS.Timeout | undefined;
  #draining = false;

  constructor(private readonly parts: Pick<Parts, "access" | "log" | "scheduler">) {
    this.#held = new HeldCalls(parts.log, (place, outcome) =>
      this.#link.tell({ $case: "outcome", value: { place, outcome } }, outcome.value.length),
    );
    this.#link = new RelayLink({
      scheduler: parts.scheduler,
      onOpen: () => this.#greet(),
      onNote: (note) => (note.$case === "offered" ? this.#offered(note.value) : this.#hear(note.value)),
    });
  }

  readonly serveTools = (peer: Peer<ServeToolsResponse>, { key }: CallContext = {}): Peer<ServeToolsRequest> => {
    const stream: ToolStream = new ToolStream(peer, key, () => {
      this.#streams.delete(stream.id);
      this.#withdraw(stream);
    });
    let offered = false;
    const take = async ({ message }: ServeToolsRequest): Promise<void> => {
      const first = !offered;
      offered = true;
      if (!message || first !== (message.$case === "offer")) {
        await this.#authorize(stream);
        throw new InvalidArgument("A stream's first message is its offer, and each later one is a result or a drain.");
      }
      if (message.$case === "offer") return this.#offer(stream, message.value);
      if (message.$case === "result") return stream.takeResult(message.value);
      this.#withdraw(stream);
      stream.drain(false);
    };
    return {
      send: (request) => void take(request).catch((error: unknown) => stream.close(error as Error)),
      close: () => stream.close(),
    };
  };

  /** Sends its servers elsewhere, and waits until their calls have ended and the executors have the results. */
  async drain(drainMs: number): Promise<void> {
    this.#draining = true;
    if (!this.#sweeper) return;
    for (const stream of this.#streams.values()) this.#sendAway(stream);
    const running = () => this.#held.all.filter(({ outcome }) => !outcome);
    await until(() => running().length === 0, drainMs);
    for (const call of running().filter(({ repeatable }) => repeatable)) {
      call.cancel();
      this.#held.end(call, { $case: "lost", value: "Its gateway shut down." });
    }
    await until(() => running().length === 0, DEFAULT_LIMITS.finishGraceSeconds * 1000);
    // A call that is still on its way here must be turned back, or it would count as lost.
    const beat = this.#link.beat();
    await until(() => this.#link.hasEchoed(beat), 1000);
    await until(() => this.#held.all.length === 0, LAST_TRIES_MS);
  }

  close(): void {
    this.#draining = true;
    for (const stream of this.#streams.values()) stream.close(new Unavailable("The gateway has shut down."));
    clearInterval(this.#sweeper);
    this.#link.close();
  }

  /** Gives the tenant that the key serves, which is empty for all. */
  async #authorize({ key }: ToolStream): Promise<string> {
    const { caller } = await this.parts.access.authorize(key, "run");
    mustHave(caller, "read");
    mustNotBeToken(caller, "serve tools");
    return caller.tenant;
  }

  async #offer(stream: ToolStream, offer: ToolOffer): Promise<void> {
    const tenant = await this.#authorize(stream);
    if (this.#draining) throw new Unavailable("The gateway is shutting down.");
    if (!stream.isOpening) return;
    const server = { id: stream.id, tenant, offerTimeMs: Date.now(), ...checkOffer(offer, !tenant) };
    this.#quota.take(server);
    stream.offer = server;
    this.#streams.set(stream.id, stream);
    if (this.#sweeper) return this.#link.tell({ $case: "offer", value: stream.offer });
    this.#sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();
    this.#link.open();
  }

  #offered({ server, taken }: RelayNote_Offered): void {
    const stream = this.#streams.get(server);
    if (!stream?.isOpening) return;
    if (taken.length === 0) return stream.ready();
    stream.close(
      new AccessDenied(`A tenant's tool cannot have the name of one of the operator's: ${taken.join(", ")}.`),
    );
  }

  #sendAway(stream: ToolStream): void {
    this.#withdraw(stream);
    stream.drain(true);
  }

  #withdraw(stream: ToolStream): void {
    if (!stream.offer) return;
    this.#quota.giveBack(stream.offer);
    this.#link.tell({ $case: "withdraw", value: { server: stream.id, moving: this.#draining } });
    stream.offer = undefined;
  }

  #greet(): void {
    const running = this.#held.all.flatMap(({ place, outcome }) => (outcome ? [] : place));
    this.#link.tell({ $case: "hello", value: { gateway: this.#name, running } });
    // Its echo comes before any call for these servers.
    this.#link.beat();
    for (const { offer } of this.#streams.values()) if (offer) this.#link.tell({ $case: "offer", value: offer });
  }

  #hear({ note }: CallerNote): void {
    if (note?.$case === "call") void this.#deliver(note.value);
    else if (note?.$case === "resume") this.#held.resume(note.value);
    else if (note?.$case === "cancel") this.#held.cancel(note.value);
    else if (note?.$case === "done") this.#held.forget(note.value);
  }

  async #deliver(relayed: RelayedCall): Promise<void> {
    const { place } = relayed;
    if (!place) return;
    const stream = this.#streams.get(place.server);
    const offered = stream?.offer?.tools.find(({ tool }) => tool?.name === relayed.tool)?.tool;
    const { interruptible, onCrash } = conductOf(offered ? declaredBy(offered) : {});
    const call = this.#held.hold(place, relayed.callId, interruptible && onCrash === "retry");
    const allowed = stream && (await this.#isAllowed(stream));
    if (call.outcome) return;
    // Its key cannot be checked here, so every call would come back.
    if (stream && !allowed) this.#sendAway(stream);
    if (!allowed || !stream.hasRoom || !this.#link.isLeased)
      return this.#held.end(call, { $case: "unsent", value: "Its server could not take it." });
    const cancel = stream.deliver(relayed, (outcome) => this.#held.end(call, outcome));
    call.cancel = interruptible ? cancel : () => undefined;
  }

  /** Closes the stream of a key that has been revoked. */
  async #isAllowed(stream: ToolStream): Promise<boolean> {
    try {
      await this.#authorize(stream);
      return true;
    } catch (error) {
      if (error instanceof Unauthenticated) stream.close(error);
      return false;
    }
  }

  #sweep(): void {
    for (const stream of this.#streams.values()) void this.#isAllowed(stream);
    void this.#held.sweep(this.#draining);
  }
}
