import { nkeys } from "nats";
import { ConfigError } from "../../core/errors.js";

interface KeyPair {
  getPublicKey(): string;
  getSeed(): Uint8Array;
  sign(data: Uint8Array): Uint8Array;
}
const keys = nkeys as { createAccount(): KeyPair; fromSeed(seed: Uint8Array): KeyPair };

export const ISSUER_SEED = /^SA[A-Z2-7]{56}$/;

export const newIssuerSeed = (): string => Buffer.from(keys.createAccount().getSeed()).toString();

const base64 = (value: object): string => Buffer.from(JSON.stringify(value)).toString("base64url");

/** Signs the logins that NATS asks Runnel about. NATS's config holds its public key. */
export class Issuer {
  readonly publicKey: string;
  readonly #pair: KeyPair;

  constructor(seed: string) {
    try {
      this.#pair = keys.fromSeed(Buffer.from(seed));
    } catch {
      throw new ConfigError("NATS_ISSUER_SEED is not a seed. `runnel subscribers issuer` makes one.");
    }
    this.publicKey = this.#pair.getPublicKey();
  }

  jwt(claims: object): string {
    const body = base64({ iss: this.publicKey, iat: Math.floor(Date.now() / 1000), ...claims });
    const signed = `${base64({ typ: "JWT", alg: "ed25519-nkey" })}.${body}`;
    return `${signed}.${Buffer.from(this.#pair.sign(Buffer.from(signed))).toString("base64url")}`;
  }
}
