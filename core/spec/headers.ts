import { z } from "zod";
import { bounded } from "./bounded.js";
import { toolName } from "./fields.js";

export const HEADER_TEXT = /^[\t\x20-\x7e]*$/;
/** A `Host` of the Spec's choosing could take a secret to another site behind the same address. */
const TRANSPORT_HEADERS =
  /^(?:host|connection|keep-alive|upgrade|expect|te|trailer|content-length|(?:transfer|accept)-encoding|(?:x-)?forwarded(?:-host)?)$/i;
const CREDENTIAL_HEADERS = /^(?:(?:proxy-)?authorization|(?:x-)?(?:goog-)?api-?key|x-auth-token)$/i;
/** The only ones that follow a redirect to another origin. Any other may be a key, whatever its name. */
export const FORWARDED_HEADERS = /^(?:accept|accept-language|range|user-agent)$/i;

/** A secret is named as a tool is. */
export const secretName = toolName;

const NAME_RULE = "must be a header's name";
export const headerName = z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, NAME_RULE);
const headerText = z.string().regex(HEADER_TEXT, "must be printable ASCII on one line");

const headerValue = z.union(
  [headerText, z.strictObject({ secret: secretName, prefix: headerText.optional() })],
  "must be text, or { secret, prefix }",
);

export const headersSchema = bounded(
  z
    .record(headerName, headerValue, { error: ({ code }) => (code === "invalid_key" ? NAME_RULE : undefined) })
    .superRefine((headers, context) => {
      const seen = new Set<string>();
      for (const [name, value] of Object.entries(headers)) {
        const refuse = (message: string) => context.addIssue({ code: "custom", path: [name], message });
        if (TRANSPORT_HEADERS.test(name)) refuse("is set by the transport");
        else if (seen.has(name.toLowerCase())) refuse("is given twice");
        else if (CREDENTIAL_HEADERS.test(name) && typeof value === "string")
          refuse('must name a secret, as a Spec is stored and shown: { secret: "name", prefix: "Bearer " }');
        else if (FORWARDED_HEADERS.test(name) && typeof value !== "string")
          refuse("cannot hold a secret, as a redirect would take it to any host");
        seen.add(name.toLowerCase());
      }
    }),
).describe("Each is text, or a secret by its name.");

export type SpecHeaders = z.output<typeof headersSchema>;
