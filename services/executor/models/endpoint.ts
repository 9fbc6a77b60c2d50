import { createHash } from "node:crypto";
import { unescape } from "node:querystring";
import { z } from "zod";
import { ConfigError } from "../../../core/errors.js";

/** What every provider's client is told about its server. */
export interface EndpointOptions {
  /** Such as `http://localhost:11434/v1`. A query is kept, and a user and password are sent as Basic authorization. */
  baseUrl: string;
  apiKey?: string | undefined;
  /** The model names to serve; any name if left out. */
  models?: readonly string[] | undefined;
  /** Sent with each request. */
  headers?: Readonly<Record<string, string>> | undefined;
  /** How long the server may send no byte at all. 600 unless set. */
  idleSeconds?: number | undefined;
}

/** These say how the bytes are framed, which is the client's business. */
const OWN_HEADER =
  /^(?:content-(?:length|type)|(?:accept|content|transfer)-encoding|connection|keep-alive|upgrade|expect)$/i;

const headerValue = z
  .string()
  .trim()
  .regex(/^[ -~]*$/, "must be printable ASCII on one line");

export const endpointShape = {
  baseUrl: z.url({ protocol: /^https?$/, error: "must be an http or https URL" }),
  apiKey: headerValue.min(1, "must not be empty").optional(),
  models: z.array(z.string().min(1)).min(1, "must name a model, or be left out").optional(),
  headers: z
    .record(z.string(), headerValue)
    .refine((all) => Object.keys(all).every((name) => /^[\w!#$%&'*+.^`|~-]+$/.test(name)), "has an invalid name")
    .refine((all) => !Object.keys(all).some((name) => OWN_HEADER.test(name)), "must not set how the body is framed")
    .default({}),
  // Above the default of `limits.modelIdleSeconds`, because a reasoning model may send nothing while it thinks.
  idleSeconds: z.number().positive().max(86_400).default(600),
} satisfies Record<keyof EndpointOptions, z.ZodType>;

export interface Endpoint {
  /** Without credentials. */
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly idleSeconds: number;
  /** Names the server and API in stored data, without giving its address away. */
  readonly id: string;
  redact(text: string): string;
}

/** A shorter text is likely to occur by chance, inside a word or a number. */
const DISTINCT_LENGTH = 8;

/** `keyHeaders` are the headers that carry `apiKey` in this API. */
export function endpointOf(
  options: z.output<z.ZodObject<typeof endpointShape>>,
  path: string,
  keyHeaders: Record<string, string>,
): Endpoint {
  const url = new URL(options.baseUrl);
  const login = [unescape(url.username), unescape(url.password)];
  const given = [...Object.entries(keyHeaders), ...Object.entries(options.headers)];
  if (login.some(Boolean)) given.push(["authorization", `Basic ${Buffer.from(login.join(":")).toString("base64")}`]);

  const headers: Record<string, string> = { "content-type": "application/json" };
  for (const [name, value] of given) {
    if (Object.hasOwn(headers, name.toLowerCase())) {
      throw new ConfigError(`The ${name} header is set twice: use only one of apiKey, headers and a user in baseUrl.`);
    }
    headers[name.toLowerCase()] = value;
  }

  const maybeSecret = [
    ...given.map(([, value]) => value.replace(/^(?:Basic|Bearer) +/i, "")),
    ...url.searchParams.values(),
  ];
  const redact = redactor([
    options.apiKey ?? "",
    ...login,
    ...maybeSecret.filter((value) => value.length >= DISTINCT_LENGTH),
  ]);
  url.username = url.password = "";
  url.pathname = url.pathname.replace(/\/*$/, path);
  const id = createHash("sha256").update(`${url.origin}${url.pathname}`).digest("base64url").slice(0, 12);
  return { url, headers, idleSeconds: options.idleSeconds, id, redact };
}

/** Servers echo what they were sent, as it is or inside a URL or JSON. */
function redactor(secrets: string[]): (text: string) => string {
  const patterns = secrets
    .filter(Boolean)
    .flatMap((secret) => {
      const quoted = JSON.stringify(secret).slice(1, -1);
      return [secret, encodeURIComponent(secret), quoted, quoted.replaceAll("/", "\\/")];
    })
    .sort((a, b) => b.length - a.length)
    .map((form) => {
      const literal = form.replace(/\W/g, "\\$&");
      return form.length < DISTINCT_LENGTH ? `(?<![a-z0-9])${literal}(?![a-z0-9])` : literal;
    });
  const pattern = new RegExp(patterns.join("|"), "gi");
  return (text) => (patterns.length > 0 ? text.replace(pattern, "[redacted]") : text);
}
