import { AccessDenied, ConfigError } from "../../core/errors.js";
import { copyOfScope } from "../../core/scope.js";
import type { Scope } from "../../gen/runnel/v1/record.js";
import { defaultPort, hostPatternOf, namesHost, portOf } from "../egress/hosts.js";
import { redactor, type Redact } from "./redact.js";

export interface Secret {
  value: string;
  /** Where it may be sent: `api.example.com` or `*.example.com`, over https on port 443 unless the entry says otherwise. */
  hosts: readonly string[];
}

/** Where secrets are kept. It is asked at each call, so a new value is used at once. */
export interface Secrets {
  /** `name` and `scope` come from tenants. */
  get(name: string, scope: Scope): Promise<Secret | undefined> | Secret | undefined;
  /** The secrets that may go to this URL. They are redacted from what it answers, also to a call that used none. */
  namesFor?(url: URL): readonly string[];
}

export const isBoundTo = (hosts: readonly string[], url: URL): boolean =>
  hosts.some((host) => {
    const pattern = hostPatternOf(host);
    return (
      pattern !== undefined &&
      namesHost(pattern, url) &&
      (pattern.protocol ?? "https:") === url.protocol &&
      (pattern.port ?? defaultPort(url)) === portOf(url)
    );
  });

const LOOK_UP_MS = 30_000;

/** A write cannot be interrupted, so a store that hangs would hold its Run. */
function inTime<Value>(lookUp: Promise<Value> | Value): Promise<Value> {
  let timer: NodeJS.Timeout;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(Object.assign(new Error(), { code: "ETIMEDOUT" })), LOOK_UP_MS).unref();
  });
  return Promise.race([lookUp, late]).finally(() => clearTimeout(timer));
}

/** How a call or a connection gets its secrets. It remembers each, to take it out of whatever comes back. */
export class Keyring {
  readonly #revealed = new Set<string>();
  readonly #names = new Set<string>();
  #redact = redactor([]);

  constructor(
    private readonly secrets: Secrets,
    private readonly scope: Scope,
  ) {}

  get isEmpty(): boolean {
    return this.#revealed.size === 0;
  }

  /** The value, if the Scope has such a secret and it may go to `url`. */
  async reveal(name: string, url: string | URL): Promise<string> {
    const to = new URL(url);
    let secret: Secret | undefined;
    try {
      secret = await inTime(this.secrets.get(name, copyOfScope(this.scope)));
    } catch (error) {
      // A store's own words may hold a path, a token or the value.
      const { code } = Object(error) as { code?: unknown };
      const reason = typeof code === "string" && /^E[A-Z]+$/.test(code) ? ` (${code})` : "";
      throw new ConfigError(`The secret ${name} could not be read${reason}.`);
    }
    if (!secret?.value) throw new AccessDenied(`This tenant has no secret named ${name}.`);
    if (!isBoundTo(secret.hosts, to))
      throw new AccessDenied(`The secret ${name} may not be sent to ${to.origin}, which is not among its \`hosts\`.`);
    this.conceal(secret.value);
    this.#names.add(name);
    return secret.value;
  }

  /** A server can give back what an earlier call sent it. A secret that the Scope cannot get was not sent. */
  async expectFrom(url: URL): Promise<void> {
    for (const name of new Set(this.secrets.namesFor?.(url)))
      if (!this.#names.has(name)) await this.reveal(name, url).catch(() => undefined);
  }

  /** For what was got with a secret and is as good as one, such as an access token. */
  conceal(value: string): void {
    if (this.#revealed.has(value)) return;
    // The last word of a header's value is the key without its scheme.
    this.#revealed.add(value).add(/^\w+ (\S{8,})$/.exec(value)?.[1] ?? value);
    this.#redact = redactor(this.#revealed);
  }

  readonly redact: Redact = (text) => this.#redact(text);
}
