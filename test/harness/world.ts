import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { parseJson, stringifyJson } from "../../core/json.js";
import type { Agent } from "./agent.js";
import { sendTurn, turnOf, type Request } from "./script.js";

/** All that executors call: the provider, the tools' bodies and the policy. */
export class World {
  readonly agents: Agent[] = [];
  readonly #server = createServer({ keepAliveTimeout: 0, requestTimeout: 0 }, (request, response) => {
    const closed = new Promise((resolve) => response.once("close", resolve));
    text(request)
      .then((raw) => this.#answer(request.url!, raw, response, closed))
      .catch((error) => {
        if (!request.errored) console.error("A script failed:", error);
        response.destroy();
      });
  });

  constructor(private readonly specNameOf: (runId: string) => Promise<string>) {}

  async listen(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  async #answer(path: string, raw: string, response: ServerResponse, closed: Promise<unknown>): Promise<void> {
    if (path === "/v1/chat/completions") return this.#model(raw, response, closed);
    const message = parseJson(raw) as any;
    const name = message.specName ?? (await this.specNameOf(message.runId));
    const agent = this.agents.findLast(({ spec }) => spec.name === name)!;
    const work = async () => {
      if (path === "/policy") return (agent.policy as any)?.[message.method]?.(message) ?? "allow";
      const effect = { ...message, closed };
      agent.effects.push(effect);
      return (agent.bodies[message.name] ?? (() => "ok"))(message.input, effect);
    };
    const reply = await work().then(
      (value) => ({ value }),
      (error) => ({ error: error.message }),
    );
    response.end(stringifyJson(reply));
  }

  async #model(raw: string, response: ServerResponse, closed: Promise<unknown>): Promise<void> {
    const body = JSON.parse(raw);
    const agent = this.agents.findLast(({ spec }) => spec.model === body.model)!;
    const messages: Request["messages"] = body.messages.filter(({ role }: any) => role !== "system");
    const turn = messages.filter(({ role }) => role === "assistant").length;
    const tries = agent.requests.filter((earlier) => earlier.raw === raw).length;
    const request = { raw, body, messages, turn, tries, timeMs: Date.now(), closed };
    agent.requests.push(request);
    await sendTurn(await turnOf(agent.script, request), request, response);
  }
}
