import { setTimeout as sleep } from "node:timers/promises";
import { SendMessageRequest, TaskState, type Message, type Task } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, type Client } from "@a2a-js/sdk/client";
import { A2A_ERROR_CODE, isJsonRpcError } from "@a2a-js/sdk/errors";
import { InvalidArgument } from "../../../core/errors.js";
import { parseJson, stringifyJson } from "../../../core/json.js";
import { A2A_TIMEOUT_SECONDS, type A2aTool } from "../../../core/spec/a2a-tool.js";
import { RESPONSE_BYTES } from "../../../core/spec/http-tool.js";
import { bounded, ReplyTooLarge } from "../../../platform/egress/bounded-body.js";
import { reasonOf } from "../../../platform/egress/egress.js";
import { revealHeaders } from "../../../platform/secrets/headers.js";
import { CallLost, type ToolContext } from "../tools/tool.js";
import { resultOf } from "./result.js";

interface Input {
  message?: string;
  data?: object;
  taskId?: string;
  contextId?: string;
}

/** For learning a stopped task's id, and again for cancelling it. Together they fit in `stopGraceSeconds`. */
const PARTING_MS = 2000;
const POLL_MS_MIN = 20;
const POLL_MS_MAX = 2000;
/** For a request that waits for nothing, so that one dead connection does not use up the whole time. */
const REQUEST_MS = 30_000;
const GOING = [TaskState.TASK_STATE_UNSPECIFIED, TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING];
const NOT_A_REFUSAL: number[] = [A2A_ERROR_CODE.INTERNAL_ERROR, A2A_ERROR_CODE.INVALID_AGENT_RESPONSE];

/** One call of a remote agent. The message is sent once, and the task is then polled, which outlasts any restart. */
export class RemoteTask {
  readonly #host: string;
  readonly #seconds: number;
  readonly #late: AbortSignal;
  readonly #stop: AbortSignal;
  #taskId: string | undefined;
  #sent = false;
  /** Of the latest request. */
  #status = 0;

  constructor(
    private readonly entry: A2aTool,
    private readonly input: Input,
    private readonly call: ToolContext,
  ) {
    this.#host = new URL(entry.url).host;
    this.#seconds = entry.timeoutSeconds ?? A2A_TIMEOUT_SECONDS;
    this.#late = AbortSignal.timeout(Math.ceil(this.#seconds * 1000));
    this.#stop = AbortSignal.any([call.signal, this.#late]);
    this.#taskId = input.taskId || undefined;
  }

  async run(): Promise<unknown> {
    const speaks = Boolean(this.input.message || this.input.data);
    if (!speaks && !this.#taskId) throw new InvalidArgument("Give a message, data or a taskId.");
    const client = await this.#connect().catch((error: unknown) => {
      throw new Error(`The agent card of ${this.#host} cannot be used: ${this.#why(error)}`);
    });
    let reply: Task | Message | undefined;
    try {
      if (speaks) reply = await this.#send(client);
      if (!reply || "id" in reply) reply = await this.#follow(client, reply);
    } catch (error) {
      const effectless = !speaks || !this.#sent || (!reply && this.#isRefusal(error));
      const task = this.#taskId ? `The task ${this.#taskId} on ${this.#host}` : `The message to ${this.#host}`;
      const reason = this.#why(error);
      const cancelled = this.#stop.aborted && (await this.#cancel(client)) ? " It was told to cancel." : "";
      if (effectless)
        throw new Error(`${this.#host} did not take the request: ${reason}${cancelled}`, { cause: error });
      const Class = this.entry.effect === "read" ? Error : CallLost;
      throw new Class(`${task} was not followed to its end.${cancelled} The cause: ${reason}.`);
    }
    return resultOf(reply);
  }

  #connect(): Promise<Client> {
    const url = new URL(this.entry.url);
    const isCard = url.pathname.endsWith(".json");
    if (!isCard) url.pathname = url.pathname.replace(/\/?$/, "/");
    const fetchImpl = (to: string | URL | Request, init?: RequestInit) => this.#fetch(to as string | URL, init);
    return new ClientFactory({
      transports: [new JsonRpcTransportFactory({ fetchImpl })],
      cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
    }).createFromUrl(url.href, isCard ? url.href : undefined);
  }

  /** The card names the endpoint, so secrets are checked against each URL, not against the Spec's. */
  async #fetch(url: string | URL, init: RequestInit = {}): Promise<Response> {
    const { call, entry } = this;
    this.#status = 0;
    const headers = new Headers(await revealHeaders(entry.headers, (secret) => call.secret(secret, url)));
    new Headers(init.headers).forEach((value, name) => headers.set(name, value));
    const response = await call.fetch(url, {
      ...init,
      headers,
      signal: init.signal ?? this.#briefly(),
      idleSeconds: 0,
      onSend: () => (this.#sent ||= init.method === "POST"),
      mayFollow: (_, status) => init.method !== "POST" || status >= 307,
    });
    this.#status = response.status;
    const limited = bounded(response, entry.maxResponseBytes ?? RESPONSE_BYTES);
    // The standard one would round long integers, and quote the start of a bad reply, which may cut a secret in two.
    const json = async () => {
      const text = await limited.text();
      try {
        return parseJson(text);
      } catch {
        throw new Error("the reply is not JSON");
      }
    };
    return Object.assign(limited, { json });
  }

  #send(client: Client): Promise<Task | Message> {
    const { message: text, data, contextId } = this.input;
    const request = SendMessageRequest.fromJSON({
      message: {
        messageId: this.call.id,
        role: "ROLE_USER",
        taskId: this.#taskId,
        contextId,
        parts: [...(text ? [{ text }] : []), ...(data ? [{ data }] : [])],
      },
      // An answer waits, or the reply could still be the question that it answers.
      configuration: { returnImmediately: !this.#taskId, historyLength: 0 },
    });
    if (data && stringifyJson(data) !== stringifyJson(JSON.parse(stringifyJson(data))))
      throw new InvalidArgument("A2A would round the long integer in `data`. Give it as text.");
    this.#stop.throwIfAborted();
    // A task can only be cancelled by the id that this reply brings.
    const parting = new AbortController();
    const part = () => void setTimeout(() => parting.abort(), this.#taskId ? 0 : PARTING_MS).unref();
    this.#stop.addEventListener("abort", part);
    return client
      .sendMessage(request, { signal: parting.signal })
      .finally(() => this.#stop.removeEventListener("abort", part));
  }

  async #follow(client: Client, task: Task | undefined): Promise<Task> {
    const id = (this.#taskId = task?.id ?? this.#taskId ?? "");
    for (let ms = POLL_MS_MIN; !task || GOING.includes(task.status?.state ?? 0); ms = Math.min(ms * 1.3, POLL_MS_MAX)) {
      await sleep(ms, undefined, { signal: this.#stop });
      try {
        task = await client.getTask({ tenant: "", id, historyLength: 0 }, { signal: this.#briefly() });
      } catch (error) {
        if (this.#isRefusal(error) || error instanceof ReplyTooLarge) throw error;
      }
    }
    return task;
  }

  async #cancel(client: Client): Promise<boolean> {
    if (!this.#taskId) return false;
    const request = { tenant: "", id: this.#taskId, metadata: undefined };
    return client.cancelTask(request, { signal: AbortSignal.timeout(PARTING_MS) }).then(
      () => true,
      () => false,
    );
  }

  /** Whether the server has said no, as against failing on the way. */
  #isRefusal(error: unknown): boolean {
    if (this.#status >= 400) return this.#status < 500 && (this.#status !== 429 || !this.#taskId);
    return isJsonRpcError(error) && !NOT_A_REFUSAL.includes(error.envelopeCode);
  }

  #briefly(): AbortSignal {
    const brief = new AbortController();
    setTimeout(() => brief.abort(new Error(`no answer in ${REQUEST_MS / 1000} s`)), REQUEST_MS).unref();
    return AbortSignal.any([this.#stop, brief.signal]);
  }

  #why(error: unknown): string {
    return this.#late.aborted ? `${this.#seconds} s passed (timeoutSeconds)` : reasonOf(error);
  }
}
