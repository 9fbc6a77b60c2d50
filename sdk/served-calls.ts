import { describeIssues, messageOf } from "../core/check.js";
import { clip, contentOf, oversize, piecesOf } from "../core/content.js";
import { parseJson } from "../core/json.js";
import { PIECE_LENGTH } from "../core/limits.js";
import { copyOfScope } from "../core/scope.js";
import { Scope } from "../gen/runnel/v1/record.js";
import type { ToolCallRequest, ToolResult } from "../gen/runnel/v1/runnel.js";
import type { Runtime } from "../services/executor/runtime.js";
import { Outreach } from "../services/executor/tools/outreach.js";
import type { ToolRegistry } from "../services/executor/tools/registry.js";
import { CallLost, ERROR_LENGTH_MAX, type Tool } from "../services/executor/tools/tool.js";

type Outcome = NonNullable<ToolResult["outcome"]>;

/** The calls of one stream. */
export interface Line {
  take(piece: ToolCallRequest): void;
  cancel(ticket: number): void;
  close(): void;
}

interface Call {
  interruptible: boolean;
  controller: AbortController;
  /** Only the first time counts. */
  answer(outcome: Outcome): void;
  answered: Promise<void>;
}

const failure = (message: string): Outcome => ({ $case: "error", value: clip(message, ERROR_LENGTH_MAX) });

type Reach = Pick<Runtime, "http" | "secrets">;

async function outcomeOf(tool: Tool, request: ToolCallRequest, signal: AbortSignal, reach: Reach): Promise<Outcome> {
  const { id, runId, scope = Scope.create(), argumentsJson } = request;
  const outreach = new Outreach(reach, scope, { signal });
  const { fetch, secret } = outreach;
  let value: unknown;
  try {
    // The JSON Schema has been checked, but that holds no refinements, defaults or transforms.
    const input = await tool.input["~standard"].validate(parseJson(argumentsJson));
    if (input.issues) return failure(`its arguments do not fit, so it was not run: ${describeIssues(input.issues)}`);
    signal.throwIfAborted();
    value = await tool.run(input.value, { id, runId, scope: copyOfScope(scope), signal, fetch, secret });
  } catch (error) {
    const message = outreach.redact(messageOf(error));
    return error instanceof CallLost ? { $case: "lost", value: clip(message, 400) } : failure(message);
  }
  try {
    const { text, json } = outreach.redactContent(contentOf(value));
    const tooLarge = oversize("The result", text, json);
    if (tooLarge) throw tooLarge;
    return json ? { $case: "json", value: json } : { $case: "text", value: text };
  } catch (error) {
    return failure(`it ran, but its result cannot be kept: ${outreach.redact(messageOf(error))}`);
  }
}

/** Runs a ToolServer's calls. A gateway knows only its own stream's, so the capacity is kept here too. */
export class ServedCalls {
  readonly #open = new Set<Call>();
  readonly #waiting: (() => void)[] = [];
  #running = 0;
  #abandoning = false;

  constructor(
    private readonly registry: ToolRegistry,
    private readonly capacity: number,
    private readonly reach: Reach,
  ) {}

  line(send: (result: ToolResult) => void): Line {
    const calls = new Map<number, Call>();
    let argumentsJson = "";
    const reply = (ticket: number, { $case, value }: Outcome): void => {
      if (!calls.delete(ticket)) return;
      let left = value.length;
      for (const piece of value ? piecesOf(value, PIECE_LENGTH) : [""])
        send({ ticket, outcome: { $case, value: piece }, more: (left -= piece.length) > 0 });
    };
    return {
      take: (piece) => {
        argumentsJson += piece.argumentsJson;
        if (piece.more) return;
        const request = { ...piece, argumentsJson };
        argumentsJson = "";
        calls.set(
          piece.ticket,
          this.#start(request, (outcome) => reply(piece.ticket, outcome)),
        );
      },
      cancel: (ticket) => calls.get(ticket)?.controller.abort(),
      close: () => {
        const open = [...calls.values()];
        calls.clear();
        for (const call of open) if (call.interruptible) abandon(call);
      },
    };
  }

  abandonInterruptible(): void {
    this.#abandoning = true;
    for (const call of this.#open) if (call.interruptible) abandon(call);
  }

  async ended(): Promise<void> {
    await Promise.all([...this.#open].map(({ answered }) => answered));
  }

  #start(request: ToolCallRequest, reply: (outcome: Outcome) => void): Call {
    const tool = this.registry.get(request.tool);
    let answer: Call["answer"] = () => undefined;
    const answered = new Promise<Outcome>((resolve) => (answer = resolve)).then((outcome) => {
      this.#open.delete(call);
      reply(outcome);
    });
    const call = { interruptible: tool?.interruptible ?? true, controller: new AbortController(), answer, answered };
    this.#open.add(call);
    if (!tool) answer(failure(`this server has no tool named ${request.tool}.`));
    else if (this.#abandoning && call.interruptible) abandon(call);
    else void this.#inTurn(() => outcomeOf(tool, request, call.controller.signal, this.reach)).then(answer);
    return call;
  }

  async #inTurn(run: () => Promise<Outcome>): Promise<Outcome> {
    if (this.#running < this.capacity) this.#running++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    const outcome = await run();
    const next = this.#waiting.shift();
    if (next) next();
    else this.#running--;
    return outcome;
  }
}

function abandon(call: Call): void {
  call.answer({ $case: "lost", value: "Its server shut down." });
  call.controller.abort();
}
