import type { MessageType } from "../../core/encode.js";

/** What ts-proto generates for a service. */
export interface ServiceDefinition {
  name: string;
  fullName: string;
  methods: Record<string, MethodDefinition>;
}

export interface MethodDefinition {
  name: string;
  requestType: MessageType<unknown>;
  responseType: MessageType<unknown>;
  requestStream: boolean;
  responseStream: boolean;
}

export interface CallContext {
  key?: string | undefined;
  /** The W3C trace context in the call's metadata. */
  readonly trace?: { traceparent: string; tracestate: string } | undefined;
  /** Aborts when the caller goes away. */
  readonly signal?: AbortSignal | undefined;
}

/** One end of a two-way stream, as the other end sees it. */
export interface Peer<Message> {
  send(message: Message): void;
  close(error?: Error): void;
}

type MessageOf<Type extends MessageType<unknown>> = ReturnType<Type["decode"]>;

type Method<
  M extends MethodDefinition,
  Request = MessageOf<M["requestType"]>,
  Response = MessageOf<M["responseType"]>,
> = M["requestStream"] extends true
  ? (caller: Peer<Response>, context?: CallContext) => Peer<Request>
  : M["responseStream"] extends true
    ? (request: Request, context?: CallContext) => AsyncIterable<Response>
    : (request: Request, context?: CallContext) => Promise<Response>;

/** A service as a plain object. Its callers cannot tell the service itself from a gRPC client of it. */
export type Service<Definition extends ServiceDefinition> = {
  [Name in keyof Definition["methods"]]: Method<Definition["methods"][Name]>;
};

export type UnaryMethod = (request: unknown, context?: CallContext) => Promise<unknown>;
export type StreamMethod = (request: unknown, context?: CallContext) => AsyncIterable<unknown>;
export type DuplexMethod = (caller: Peer<unknown>, context?: CallContext) => Peer<unknown>;
