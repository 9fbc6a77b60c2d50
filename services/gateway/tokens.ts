import { createHmac, timingSafeEqual } from "node:crypto";
import type { Permission } from "../../gen/runnel/v1/runnel.js";

/** What a token says. It is signed rather than stored, so making one costs no write. */
export interface Claims {
  keyId: string;
  tenant: string;
  principal: string;
  threadId: string;
  permissions: Permission[];
  expireMs: number;
}

export const TOKEN_PREFIX = "rnt_";

/** The label keeps these apart from Run ids, which are derived from the same secret. */
const signatureOf = (secret: Uint8Array, body: string): string =>
  createHmac("sha256", secret).update(`token:${body}`).digest("base64url");

export function signToken(secret: Uint8Array, claims: Claims): string {
  const body = Buffer.from(JSON.stringify(claims)).toString("base64url");
  return `${TOKEN_PREFIX}${body}.${signatureOf(secret, body)}`;
}

export function readToken(secret: Uint8Array, token: string): Claims | undefined {
  const [body = ""] = token.slice(TOKEN_PREFIX.length).split(".");
  const [given, expected] = [Buffer.from(token), Buffer.from(`${TOKEN_PREFIX}${body}.${signatureOf(secret, body)}`)];
  if (given.length !== expected.length || !timingSafeEqual(given, expected)) return undefined;
  return JSON.parse(Buffer.from(body, "base64url").toString()) as Claims;
}
