import type { Content, Scope } from "../../../gen/runnel/v1/record.js";
import { redactContent } from "../../../platform/secrets/redact-content.js";
import { Keyring } from "../../../platform/secrets/secrets.js";
import type { Runtime } from "../runtime.js";
import type { ToolContext } from "./tool.js";

/** One call's `fetch` and `secret`, and the redaction of whatever it ends with. Most calls use neither. */
export class Outreach {
  #keyring: Keyring | undefined;

  constructor(
    private readonly runtime: Pick<Runtime, "http" | "secrets">,
    private readonly scope: Scope,
    private readonly call: { readonly signal: AbortSignal },
  ) {}

  readonly secret: ToolContext["secret"] = (name, url) =>
    (this.#keyring ??= new Keyring(this.runtime.secrets, this.scope)).reveal(name, url);

  readonly fetch: ToolContext["fetch"] = (input, init = {}) =>
    this.runtime.http.fetch("tenant")(input, {
      ...init,
      signal:
        init.signal ??
        (input instanceof Request ? AbortSignal.any([input.signal, this.call.signal]) : this.call.signal),
      // A redirect often repeats the query, and a key may be in it.
      mayFollow: (to, status) =>
        (init.mayFollow?.(to, status) ?? true) &&
        (this.redact(to.href) === to.href ||
          to.origin === new URL(input instanceof Request ? input.url : input).origin),
    });

  redact(text: string): string {
    return this.#keyring?.redact(text) ?? text;
  }

  redactContent(content: Content): Content {
    return this.#keyring ? redactContent(content, this.#keyring.redact) : content;
  }
}
