import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { calls, sendTurn, turnOf, type Request, type Turn } from "../harness/script.js";
import type { Random } from "../simulation/machine/random.js";

/** One start of a tool. `order` and `step` say what it was for, whichever Run and call it came from. */
export interface Effect {
  name: string;
  id: string;
  order: string;
  step: string;
}

const DONE = { text: "Done." };
/** Enough for a blob. */
const LARGE = "x".repeat(300_000);

/** By the model's name. Each asks for a write once, however often it is asked. */
const SCRIPTS: Record<string, (order: string) => Turn[]> = {
  talker: () => [DONE],
  writer: (order) => [
    calls(["read", { order, step: "look" }], ["write", { order, step: "reserve" }]),
    calls(["retry_write", { order, step: "label" }], ["write", { order, step: "ship" }]),
    DONE,
  ],
  refunder: (order) => [calls(["destructive", { order, step: "refund" }]), DONE],
  manager: (order) => [calls(["clerk", { task: `${order}/a` }], ["refunder", { task: `${order}/b` }]), DONE],
  clerk: (order) => [calls(["write", { order, step: "file" }]), DONE],
};

/** The provider, the tools' bodies and a trace collector. They are in this process, which no fault touches. */
export class Outside {
  readonly effects: Effect[] = [];
  /** How many spans of an agent's Run have been exported. */
  exportedRuns = 0;
  readonly #server = createServer({ keepAliveTimeout: 0, requestTimeout: 0 }, (request, response) => {
    buffer(request).then(
      (body) => this.#answer(request.url!, body.toString(), response),
      () => response.destroy(),
    );
  });

  constructor(private readonly random: Random) {}

  async listen(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  async #answer(path: string, raw: string, response: ServerResponse): Promise<void> {
    if (path === "/v1/traces") {
      this.exportedRuns += raw.split("invoke_agent ").length - 1;
      return void response.end();
    }
    const body = JSON.parse(raw);
    if (path === "/tool") this.effects.push({ name: body.name, id: body.id, ...body.input });
    // Long enough that a fault finds calls in flight.
    await sleep(this.random.spread(2, path === "/tool" ? 1000 : 200));
    if (path === "/tool") {
      return void response.end(JSON.stringify({ value: this.random.chance(0.002) ? LARGE : "ok" }));
    }
    const messages = body.messages.filter(({ role }) => role !== "system");
    const request = { messages, turn: messages.filter(({ role }) => role === "assistant").length } as Request;
    await sendTurn(await turnOf(SCRIPTS[body.model](messages[0].content), request), request, response);
  }
}
