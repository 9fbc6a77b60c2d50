import type { Scope } from "../../../gen/runnel/v1/record.js";
import type { Source } from "../../../platform/egress/egress.js";
import type { Runtime } from "../runtime.js";
import type { McpServerOptions } from "./options.js";

/** An MCP server, as the operator or a Spec describes it. */
export interface Server {
  name: string;
  source: Source;
  options: McpServerOptions;
  /** Differs whenever a call would go elsewhere, or as somebody else. */
  identity: string;
}

export type Ports = Pick<Runtime, "http" | "secrets" | "log" | "logger">;

/** All that a connection is made from. */
export interface Target {
  server: Server;
  scope: Scope;
  ports: Ports;
}

/** The server can be used once a person has followed `url`. */
export class SignInNeeded extends Error {
  constructor(
    readonly url: string,
    /** Has the Run woken by this event when that is done. Gives false if it is done already. */
    readonly join: (runId: string, event: string) => Promise<boolean>,
  ) {
    super("A person has to sign in first.");
  }
}

/** The request never left, or the server turned it away unread, so it had no effect. */
export class NotTaken extends Error {
  constructor(
    message: string,
    /** Whether trying again soon could help. */
    readonly mayPass: boolean,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The server has forgotten the session, and a new one would do. */
export class SessionGone extends NotTaken {}

/** The client wraps what its transport throws. */
export function causeOf<Kind>(error: unknown, Class: new (...args: never[]) => Kind): Kind | undefined {
  if (error instanceof Class) return error;
  return error instanceof Error ? causeOf(error.cause, Class) : undefined;
}

export const timeoutMsOf = ({ options }: Server): number => Math.ceil((options.timeoutSeconds ?? 60) * 1000);
