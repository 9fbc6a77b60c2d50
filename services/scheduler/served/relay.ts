import type * as proto from "../../../gen/runnel/internal/v1/relay.js";
import type { Logger } from "../../../platform/logger.js";
import type { Storage } from "../../../platform/storage/storage.js";
import type { Executor } from "../executor.js";
import type { Row } from "../row.js";
import { Bookings } from "./bookings.js";
import { Directory, nameOf } from "./directory.js";
import { GatewayLinks, type Heard } from "./gateway-links.js";
import { OperatorNames } from "./operator-names.js";
import { Placer } from "./placer.js";

export interface RelayOptions {
  storage: Storage;
  logger: Logger;
  leaseMs: number;
  rowOf(runId: string): Row | undefined;
  /** Grants what can be granted now. */
  grant: () => void;
}

const MOVING_MS = 30_000;

type Note = NonNullable<proto.CallerNote["note"]>;

/** Passes calls to served tools between executors and gateways. They can tell a new scheduler all that it holds. */
export class Relay {
  readonly names: OperatorNames;
  readonly directory: Directory;
  readonly placer: Placer;
  readonly links: GatewayLinks;
  readonly #bookings = new Bookings(() => this.placer.answerSoon());
  /** Servers on their way to another gateway. */
  readonly #moving = new Set<proto.ToolServer>();

  constructor(private readonly options: RelayOptions) {
    this.names = new OperatorNames(options.storage, options.logger);
    this.directory = new Directory(
      (name) => this.names.has(name),
      (server) => this.#bookings.loadOf(server),
    );
    this.placer = new Placer(this.directory, this.#bookings, options.grant);
    this.links = new GatewayLinks({
      leaseMs: options.leaseMs,
      onNote: (gateway, note) => this.#hearGateway(gateway, note),
      onDetached: (gateway) => {
        this.directory.removeAllOf(gateway);
        for (const { place, stage } of this.#bookings.ofGateway(gateway))
          if (stage !== "sent") this.#bookings.end(place);
      },
      onLost: (gateway) => {
        for (const { place } of this.#bookings.ofGateway(gateway))
          this.#end({ place, outcome: { $case: "lost", value: "The gateway of its server was lost." } });
      },
    });
  }

  /** What a Spec of this tenant can name. A gateway's restart must not make a publish fail. */
  catalogOf(tenant: string): proto.ServedTool[] {
    const { directory, names } = this;
    const listed = [...new Set([...directory.namesOf(""), ...directory.namesOf(tenant)])];
    const moving = [...this.#moving].flatMap((server) =>
      server.tools.filter((tool) => !server.tenant || (server.tenant === tenant && !names.has(nameOf(tool)))),
    );
    return [...listed.flatMap((name) => directory.definitionOf(tenant, name) ?? []), ...moving];
  }

  /** The definitions that go with a grant to an executor which lacks these tools. */
  grant(row: Row, tools: string[], attempt: number): proto.ServedTool[] {
    if (tools.includes(row.wantedTool)) this.placer.setAside(row, row.wantedTool, attempt);
    row.wantedTool = "";
    return tools.flatMap((name) => this.directory.definitionOf(row.tenant, name) ?? []);
  }

  hear(executor: Executor, note: Note): void {
    const place = note.$case === "ask" || note.$case === "call" ? note.value.place : note.value;
    if (!place) return;
    if (note.$case === "done") return this.#done(place);
    const row = this.#rowHolding(place);
    // An executor that was frozen past its Lease gets no further than here.
    if (!row || row.lease?.executor !== executor) return;
    if (note.$case === "ask") return this.placer.ask(row, place, note.value);
    if (note.$case === "call" && !(this.#bookings.get(place)?.stage === "held" && this.directory.get(place.server)))
      return this.#end({ place, outcome: { $case: "unsent", value: "Its server went away." } });
    if (note.$case === "cancel") this.#bookings.noteCancel(place);
    else this.#bookings.set(place, "sent");
    this.links.expect(place.gateway, this.options.leaseMs);
    this.#pass(place, note);
  }

  /** The Run has lost its Lease. A call that goes on regardless keeps its place. */
  release(row: Row): void {
    this.placer.release(row);
    for (const { place, stage } of this.#bookings.ofRun(row.runId)) {
      if (stage === "sent") this.#pass(place, { $case: "cancel", value: place });
      else this.#bookings.end(place);
    }
  }

  close(): Promise<void> {
    this.links.close();
    return this.names.close();
  }

  #done(place: proto.Place): void {
    this.placer.withdraw(place);
    if (this.#bookings.get(place)?.stage === "held") this.#bookings.end(place);
    else this.#pass(place, { $case: "done", value: place });
  }

  #hearGateway(gateway: string, note: Heard): void {
    if (note.$case === "outcome") this.#end(note.value);
    else if (note.$case === "offer") this.#list(gateway, note.value);
    else if (note.$case === "withdraw") this.#unlist(note.value);
    else {
      for (const place of note.value.running) if (!this.#bookings.get(place)) this.#bookings.set(place, "sent");
      for (const { place, cancelled } of this.#bookings.ofGateway(gateway)) {
        this.#pass(place, { $case: "resume", value: place });
        if (cancelled || !this.#rowHolding(place)) this.#pass(place, { $case: "cancel", value: place });
      }
    }
  }

  #list(gateway: string, server: proto.ToolServer): void {
    const names = server.tools.map(nameOf);
    if (!server.tenant) this.names.note(names);
    const taken = server.tenant ? names.filter((name) => this.names.has(name)) : [];
    this.links.tell(gateway, { $case: "offered", value: { server: server.id, taken } });
    this.directory.add(server, gateway);
    this.placer.answerSoon();
  }

  #unlist({ server: id, moving }: proto.GatewayNote_Withdrawal): void {
    const server = this.directory.get(id);
    this.directory.remove(id);
    // Another definition of its tools may hold now.
    this.placer.answerSoon();
    if (!server || !moving) return;
    this.#moving.add(server);
    setTimeout(() => this.#moving.delete(server), MOVING_MS).unref();
  }

  #end(value: proto.CallOutcome): void {
    if (!value.place) return;
    this.#bookings.end(value.place);
    const executor = this.#rowHolding(value.place)?.lease?.executor;
    executor?.tell({ $case: "served", value: { note: { $case: "outcome", value } } }, value.outcome?.value.length);
  }

  #pass({ gateway }: proto.Place, note: Note): void {
    const bytes = note.$case === "call" ? note.value.argumentsJson.length : 0;
    this.links.tell(gateway, { $case: "caller", value: { note } }, bytes);
  }

  #rowHolding({ runId, attempt }: proto.Place): Row | undefined {
    const row = this.options.rowOf(runId);
    return row?.lease?.attempt === attempt && !row.lease.losing ? row : undefined;
  }
}
