import { unescape } from "node:querystring";
import { z } from "zod";
import { ConfigError } from "../../../core/errors.js";
import { redactor } from "../../../platform/secrets/redact.js";

/** Above a Spec's default `modelIdleSeconds`, which also sees through keep-alive comments. */
const IDLE_SECONDS = 600;

const TRANSPORT_HEADERS =
  /^(?:host|connection|keep-alive|upgrade|expect|content-length|(?:transfer|accept)-encoding)$/i;

const headerValue = z
  .string()
  .trim()
  .regex(/^[\t\x20-\x7e]*$/, "must be printable ASCII on one line");

/** The options that every HTTP provider takes. No message here may quote a value. */
export const endpointOptions = z.strictObject({
  baseUrl: z.url({ protocol: /^https?$/, error: "must be an http or https URL" }),
  apiKey: headerValue.optional(),
  headers: z
    .record(z.string(), headerValue)
    .refine(
      (headers) => Object.keys(headers).every((name) => /^[\w!#$%&'*+.^`|~-]+$/.test(name)),
      "has a malformed name",
    )
    .refine(
      (headers) => !Object.keys(headers).some((name) => TRANSPORT_HEADERS.test(name)),
      "must leave Host, Connection, Content-Length and the like to the transport",
    )
    .default({}),
  idleSeconds: z.number().positive().max(86_400).default(IDLE_SECONDS),
});

export interface Endpoint {
  /** Without credentials. Its `host` is safe to show. */
  url: URL;
  headers: Record<string, string>;
  idleSeconds: number;
  /** Takes every secret out of words that came from the server or the network. */
  redact(text: string): string;
}

export const bearer = (apiKey: string | undefined): Record<string, string> =>
  apiKey ? { authorization: `Bearer ${apiKey}` } : {};

/** `authorization` holds the headers in which the protocol carries `apiKey`. */
export function endpointOf(
  options: z.output<typeof endpointOptions>,
  path: string,
  authorization: Record<string, string>,
): Endpoint {
  const url = new URL(options.baseUrl);
  const base = url.pathname.replace(/\/+$/, "");
  url.pathname = base.endsWith(path) ? base : base + path;

  const headers: Record<string, string> = { ...authorization };
  const login = [url.username, url.password].map((part) => unescape(part));
  if (url.username || url.password) {
    if (headers.authorization) throw new ConfigError("Give either apiKey or credentials in baseUrl, not both.");
    headers.authorization = `Basic ${Buffer.from(login.join(":")).toString("base64")}`;
    url.username = url.password = "";
  }
  for (const [name, value] of Object.entries(options.headers)) headers[name.toLowerCase()] = value;

  // Any header or query value may be a key. The last word of a header is the key without its scheme.
  const secrets = [
    ...login,
    ...Object.values(headers).flatMap((value) => [value, value.split(" ").at(-1) ?? ""]),
    ...[...url.searchParams].filter(([name]) => name !== "api-version").map(([, value]) => value),
  ];
  return { url, headers, idleSeconds: options.idleSeconds, redact: redactor([options.apiKey ?? "", ...secrets]) };
}
