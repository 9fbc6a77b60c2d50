import { isIP, type Socket } from "node:net";
import { z } from "zod";
import { hostPatternOf } from "./hosts.js";

export interface HttpOptions {
  /** What a tenant's URL may reach though it is not public: `crm.internal`, `127.0.0.1:8080` or `10.2.0.0/16`. */
  allow?: readonly string[];
  /** Certificates in PEM to trust besides Node's own. */
  ca?: string;
  /** Gives a name's IP addresses, in place of the system's resolver. */
  resolve?: (hostname: string) => Promise<readonly string[]> | readonly string[];
  /** Opens a TCP connection to one of these addresses, all of which have been checked. TLS is added on top. */
  dial?: (to: { addresses: readonly string[]; port: number }) => Promise<Socket> | Socket;
}

function isRange(text: string): boolean {
  const [, address = "", bits] = /^([\da-f:.]+)\/(\d{1,3})$/i.exec(text) ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128);
}

const callback = <Type>() => z.custom<Type>((value) => typeof value === "function", "must be a function").optional();

export const httpSchema = z
  .strictObject({
    allow: z
      .array(
        z
          .string()
          .refine(
            (entry) => isRange(entry) || hostPatternOf(entry),
            "must be like crm.internal, *.internal, 127.0.0.1:8080, [::1] or 10.2.0.0/16",
          ),
      )
      .optional(),
    ca: z.string().includes("-----BEGIN CERTIFICATE-----", "must hold certificates in PEM").optional(),
    resolve: callback<HttpOptions["resolve"]>(),
    dial: callback<HttpOptions["dial"]>(),
  })
  .default({});
