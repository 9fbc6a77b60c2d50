import type { MessageType } from "../../../core/encode.js";
import type { Scope } from "../../../gen/runnel/v1/record.js";
import {
  AnswerResponse,
  StatusResponse,
  ThreadResponse,
  ListResponse,
  RunFilter,
  type FetchRequest,
} from "../../../gen/runnel/v1/runnel.js";
import type { Message, RunAnswer, RunStatus } from "../../../gen/runnel/v1/view.js";
import type { CallContext } from "../../../platform/rpc/service.js";
import type { GatewayService } from "../../../platform/rpc/services.js";

/** On each Run that A2A admits: which peer it is a task of, and which message began it. */
export const AGENT_LABEL = "a2a.agent";
export const MESSAGE_LABEL = "a2a.message";

/** The gateway's public calls, made with one caller's key for one peer. A2A has no other way to a Run. */
export class Calls {
  readonly scope: Scope | undefined;

  constructor(
    readonly gateway: GatewayService,
    readonly context: CallContext,
    readonly alias: string,
    /** As the request names it. A tenant key needs none. */
    tenant: string,
  ) {
    this.scope = tenant ? { tenant, principal: "", labels: {} } : undefined;
  }

  async status(runId: string): Promise<RunStatus> {
    const response = await this.gateway.status({ scope: this.scope, runId }, this.context);
    return (await this.#whole(StatusResponse, response)).status as RunStatus;
  }

  async answer(runId: string): Promise<RunAnswer> {
    const response = await this.gateway.answer({ scope: this.scope, runId }, this.context);
    return (await this.#whole(AnswerResponse, response)).answer as RunAnswer;
  }

  async thread(runId: string, limit: number): Promise<{ messages: Message[]; runIds: string[] }> {
    return this.#whole(ThreadResponse, await this.gateway.thread({ scope: this.scope, runId, limit }, this.context));
  }

  async list(filter: Partial<RunFilter>, pageSize: number, pageToken = ""): Promise<ListResponse> {
    const request = { scope: this.scope, filter: RunFilter.create(filter), pageSize, pageToken };
    return this.#whole(ListResponse, await this.gateway.list(request, this.context));
  }

  async count(filter: Partial<RunFilter>): Promise<number> {
    const request = { scope: this.scope, filter: RunFilter.create(filter), groupBy: "" };
    return (await this.gateway.usage(request, this.context)).totals?.runs ?? 0;
  }

  async #whole<Response extends { overflow: FetchRequest | undefined }>(
    type: MessageType<Response>,
    response: Response,
  ): Promise<Response> {
    if (!response.overflow) return response;
    const chunks: Uint8Array[] = [];
    for await (const { chunk } of this.gateway.fetch(response.overflow, this.context)) chunks.push(chunk);
    return type.decode(Buffer.concat(chunks));
  }
}
