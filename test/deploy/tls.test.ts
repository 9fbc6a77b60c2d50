import { X509Certificate } from "node:crypto";
import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { PolicyServiceDefinition } from "../../gen/runnel/v1/policy.js";
import { createLogger } from "../../platform/logger.js";
import { RpcServer } from "../../platform/rpc/server.js";
import { openJetStream } from "../../platform/storage/jetstream/index.js";
import { newAuthority, newCertificate } from "../../platform/tls/authority.js";
import type { Identity } from "../../platform/tls/server.js";
import { agent, clusterStore, connect, grpcPolicy, session } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { loadConfig } from "../../wiring/config-file.js";
import { devIn, runnel } from "../cli/shell.js";
import { until } from "../harness/waiting.js";
import { startTestNats } from "../servers/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";

/** Loopback, in a spelling that Runnel does not know as such: it is treated as another machine. */
const ELSEWHERE = "127.1";
const silent = createLogger("silent");

let folder: Awaited<ReturnType<typeof scratchFolder>>;
let authority: Identity;
let stranger: Identity;
let identity: Identity;

async function kept(name: string, issuing: Promise<{ cert: string; key: string }>): Promise<Identity> {
  const { cert, key } = await issuing;
  const files = { certFile: join(folder.path, `${name}.crt`), keyFile: join(folder.path, `${name}.key`) };
  await Promise.all([writeFile(files.certFile, cert), writeFile(files.keyFile, key)]);
  return files;
}

beforeAll(async () => {
  folder = await scratchFolder();
  [authority, stranger] = await Promise.all([kept("ca", newAuthority()), kept("stranger", newAuthority())]);
  identity = await kept("server", newCertificate(authority, ["127.0.0.1"]));
});
afterAll(() => folder.remove());

/** A policy service, and the keys that it has been sent. */
async function policyServer(identity?: Identity) {
  const server = new RpcServer(silent, identity);
  onTestFinished(() => server.close());
  const keys: unknown[] = [];
  const allow = async (_, context) => (keys.push(context.key), { verdict: "allow", reason: "" });
  server.add(PolicyServiceDefinition, { checkRun: allow, checkCall: allow } as any);
  const address = await server.listen("127.0.0.1", 0);
  server.serve();
  return { address, keys };
}

const check = (policy) =>
  policy.checkRun({ runId: "", specName: "", versionHash: "", input: "", signal: new AbortController().signal });

test("a key is sent only to a server whose certificate is trusted, current and for that host", async () => {
  const tls = { caFile: authority.certFile };
  const { address, keys } = await policyServer(identity);
  const refused = (address: string, tls, reason: RegExp) =>
    expect(check(grpcPolicy(address, { key: "key", tls }))).rejects.toThrow(reason);
  await refused(address, true, /unable to verify/);
  await refused(address, { caFile: stranger.certFile }, /unable to verify/);
  await refused(address.replace("127.0.0.1", "localhost"), tls, /altnames/);
  const expired = await policyServer(await kept("expired", newCertificate(authority, ["127.0.0.1"], { days: -1 })));
  await refused(expired.address, tls, /expired/);
  expect([...keys, ...expired.keys]).toEqual([]);

  const file = join(folder.path, "config.json");
  await writeFile(file, JSON.stringify({ policy: { address, tls: { caFile: "ca.crt" } } }));
  expect(await check((await loadConfig(file)).options.policy)).toMatchObject({ verdict: "allow" });
  await check(grpcPolicy(address, { key: "key", tls: { ca: await readFile(authority.certFile, "utf8") } }));
  expect(keys).toEqual([undefined, "key"]);
});

test("a renewed authority is read for the next connection", async () => {
  const caFile = join(folder.path, "renewed.crt");
  await writeFile(caFile, await readFile(stranger.certFile));
  const policy = grpcPolicy((await policyServer(identity)).address, { tls: { caFile } });
  await expect(check(policy)).rejects.toThrow(/unable to verify/);
  await writeFile(caFile, await readFile(authority.certFile), { flag: "a" });
  await until(() => check(policy).catch(() => false));
});

test("off loopback, nothing goes in the clear unless that is asked for", async () => {
  const { address, keys } = await policyServer();
  const elsewhere = address.replace("127.0.0.1", ELSEWHERE);
  await expect(check(grpcPolicy(elsewhere, { key: "key" }))).rejects.toThrow(/does not speak TLS.*tls: false/);
  const client = connect(elsewhere, { key: "key", retrySeconds: 0 });
  await expect(client.listKeys()).rejects.toThrow(/does not speak TLS/);
  await client.close();
  expect(keys).toEqual([]);
  await check(grpcPolicy(elsewhere, { key: "key", tls: false }));
  expect(keys).toEqual(["key"]);

  const nats = await startTestNats();
  onTestFinished(nats.stop);
  const options = { url: nats.url.replace(/127\.0\.0\.1|localhost/, ELSEWHERE), token: nats.token, logger: silent };
  await expect(openJetStream(options)).rejects.toThrow(/does not offer TLS.*RUNNEL_ACCEPT_CLEARTEXT/);
  await (await openJetStream({ ...options, acceptCleartext: true })).close();

  const env = { RUNNEL_HOST: ELSEWHERE, RUNNEL_INTERNAL_KEY: "k".repeat(16) };
  const { exit, stderr } = await runnel(["serve", "log", "--port", "0"], { env });
  expect({ exit, stderr }).toEqual({ exit: 1, stderr: expect.stringMatching(/in the clear.*RUNNEL_TLS_CERT_FILE/) });
});

test("a file that is not a certificate is named at once", async () => {
  expect(() => connect("a:1,b:1", { key: "key", tls: { caFile: identity.keyFile } })).toThrow(
    /PEM certificate.*server\.key/,
  );
  expect(() => connect("127.0.0.1:1", { key: "key", tls: { cafile: "" } as any })).toThrow(/^tls: /);
  expect(() => new RpcServer(silent, { ...identity, keyFile: stranger.keyFile })).toThrow(/stranger\.key/);
});

test("a session and the command line join `runnel dev` over TLS", async () => {
  const key = "k".repeat(16);
  const dev = devIn(folder.path, [], {
    RUNNEL_KEY: key,
    RUNNEL_TLS_CERT_FILE: identity.certFile,
    RUNNEL_TLS_KEY_FILE: identity.keyFile,
  });
  onTestFinished(() => void dev.kill());
  const [, address] = await dev.start();
  const store = clusterStore({ address, key, tls: { caFile: authority.certFile } });
  const joined = await session(new FakeModel().turn({ text: "Hello." }), { store });
  const { text, runId } = await joined.ask(agent("greeter").model("fake").build(), "Hi.");
  await joined.close();
  expect(text).toBe("Hello.");
  const env = { RUNNEL_KEY: key, RUNNEL_TLS_CA_FILE: authority.certFile };
  expect(await runnel(["answer", runId], { cwd: folder.path, env })).toMatchObject({
    exit: 0,
    stdout: expect.stringContaining("Hello."),
  });
});

test("`runnel secrets` keeps its folder private, and touches no other", async () => {
  const dir = join(folder.path, "secrets");
  const { stdout } = await runnel(["secrets", dir, "--host", "runnel.example.com", "--namespace", "agents"]);
  expect(stdout).not.toMatch(/[0-9a-f]{32}/);
  expect((await stat(dir)).mode & 0o777).toBe(0o700);
  await runnel(["secrets", dir]);
  const { subjectAltName } = new X509Certificate(await readFile(join(dir, "gateway/tls.crt")));
  expect(subjectAltName).toMatch(/DNS:gateway\.agents\.svc,.*DNS:runnel\.example\.com/);
  expect(await runnel(["secrets", folder.path])).toMatchObject({
    exit: 1,
    stderr: expect.stringContaining("other files"),
  });
  expect(await runnel(["secrets", dir, "--host", "a,DNS:b"])).toMatchObject({
    exit: 1,
    stderr: expect.stringContaining("--host"),
  });
});
