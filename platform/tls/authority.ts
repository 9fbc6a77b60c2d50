import { generateKeyPairSync, randomBytes } from "node:crypto";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { isIP } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf } from "../../core/check.js";
import { ConfigError } from "../../core/errors.js";
import { runProgram } from "../servers/run-program.js";
import type { Identity } from "./server.js";

const AUTHORITY_DAYS = 3650;
const CERTIFICATE_DAYS = 365;

/** PEM. */
export interface Issued {
  cert: string;
  key: string;
}

/** Node can read certificates but not write them, so openssl does. Without a `signer` it signs itself. */
async function issue(name: string, extensions: string[], days: number, signer?: Identity): Promise<Issued> {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const key = privateKey.export({ type: "pkcs8", format: "pem" }).toString();
  const folder = await mkdtemp(join(tmpdir(), "runnel-"));
  const openssl = (words: string, ...more: string[]) => runProgram("openssl", [...words.split(" "), ...more], folder);
  try {
    const config = ["[req]", "prompt=no", "distinguished_name=name", "[name]", `CN=${name}`, "[more]", ...extensions];
    await writeFile(join(folder, "config"), `${config.join("\n")}\nsubjectKeyIdentifier=hash\n`);
    await writeFile(join(folder, "key"), key);
    await openssl("req -new -config config -key key -out request");
    await openssl(
      `x509 -req -in request -sha256 -extfile config -extensions more -out cert -days ${days}`,
      ...["-set_serial", `0x01${randomBytes(15).toString("hex")}`],
      ...(signer ? ["-CA", resolve(signer.certFile), "-CAkey", resolve(signer.keyFile)] : ["-signkey", "key"]),
    );
    return { cert: await readFile(join(folder, "cert"), "utf8"), key };
  } catch (cause) {
    const missing = (cause as NodeJS.ErrnoException).code === "ENOENT";
    throw new ConfigError(`Cannot make a certificate: ${missing ? "openssl is not on PATH." : messageOf(cause)}`);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export function newAuthority(): Promise<Issued> {
  const extensions = ["basicConstraints=critical,CA:TRUE,pathlen:0", "keyUsage=critical,keyCertSign,cRLSign"];
  return issue(`Runnel authority ${randomBytes(4).toString("hex")}`, extensions, AUTHORITY_DAYS);
}

/** The first of the `hosts` names it. With `calls`, its holder can show it as a caller too. */
export function newCertificate(
  authority: Identity,
  hosts: string[],
  { calls = false, days = CERTIFICATE_DAYS } = {},
): Promise<Issued> {
  const extensions = [
    "basicConstraints=critical,CA:FALSE",
    "keyUsage=critical,digitalSignature",
    `extendedKeyUsage=serverAuth${calls ? ",clientAuth" : ""}`,
    "authorityKeyIdentifier=keyid",
    `subjectAltName=${hosts.map((host) => `${isIP(host) ? "IP" : "DNS"}:${host}`).join(",")}`,
  ];
  return issue(hosts[0] ?? "", extensions, days, authority);
}
