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

  get #keys(): Keyring {
    return (this.#keyring ??= new Keyring(this.runtime.secrets, this.scope));
  }

  readonly secret: ToolContext["secret"] = (name, url) => this.#keys.reveal(name, url);

  readonly fetch: ToolContext["fetch"] = async (input, init = {}) => {
    const url = new URL(input instanceof Request ? input.url : input);
    await this.#keys.expectFrom(url);
    const response = await this.runtime.http.fetch("tenant")(input, {
      ...init,
      signal:
        init.signal ??
        (input instanceof Request ? AbortSignal.any([input.signal, this.call.signal]) : this.call.signal),
      // A redirect often repeats the query, and a key may be in it.
      mayFollow: (to, status) =>
        (init.mayFollow?.(to, status) ?? true) && (to.origin === url.origin || this.redact(to.href) === to.href),
    });
    const last = new URL(response.url);
    if (last.origin !== url.origin) await this.#keys.expectFrom(last);
    return response;
  };

  redact(text: string): string {
    return this.#keyring?.redact(text) ?? text;
  }

  redactContent(content: Content): Content {
    return !this.#keyring || this.#keyring.isEmpty ? content : redactContent(content, this.#keyring.redact);
  }
}
