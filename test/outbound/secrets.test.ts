import { mkdir, rename, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { stringifyJson } from "../../core/json.js";
import { Keyring } from "../../platform/secrets/secrets.js";
import { secretsSchema } from "../../platform/secrets/sources.js";
import { openTelemetry, session, tool } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { caller } from "./calling.js";
import { network, site } from "./site.js";

const SECRET = "sk/planted+Zq81";
vi.stubEnv("PLANTED", ` ${SECRET}\n`);
const hosts = ["http://shop.test"];
const shared = [{ name: "key", env: "PLANTED", tenants: "all", hosts }] as const;
const entry = { kind: "http", url: "http://shop.test/", headers: { "x-key": { secret: "key", prefix: "Key " } } };

async function folder() {
  const { path, remove } = await scratchFolder();
  onTestFinished(remove);
  return path;
}

const reveal = (option: unknown, tenant: string, name = "key", url = "http://shop.test/") =>
  new Keyring(secretsSchema.parse(option), { tenant, principal: "", labels: {} }).reveal(name, url);

test("two tenants that use one secret's name share nothing, and a rotated file is used at once", async () => {
  const dir = await folder();
  // As Kubernetes mounts and replaces a Secret.
  async function mount(version: string) {
    await mkdir(join(dir, version));
    for (const tenant of ["acme", "beta"]) await writeFile(join(dir, version, tenant), `${tenant}${version}\r\n`);
    await symlink(version, join(dir, "..next"));
    await rename(join(dir, "..next"), join(dir, "..data"));
  }
  await mount("..1");
  for (const tenant of ["acme", "beta"]) await symlink(join("..data", tenant), join(dir, tenant));
  await using server = await site();
  const { call } = await caller({ http: network(server.port).http, secrets: [{ name: "key", dir, hosts }] });

  for (const tenant of ["acme", "beta"]) await call(entry, {}, tenant);
  await mount("..2");
  await call(entry, {}, "acme");
  for (const tenant of ["other", "Acme", "./acme", "..data/acme", "..data", "beta/../acme", "acme "])
    expect((await call(entry, {}, tenant)).result, tenant).toContain("This tenant has no secret named key.");
  expect(server.seen.map(({ headers }) => headers["x-key"])).toEqual(["Key acme..1", "Key beta..1", "Key acme..2"]);
});

test("a variable or a file is only for its tenants, and only by its entry's name", async () => {
  const file = join(await folder(), "key");
  await writeFile(file, "\ufefffrom-file\n");
  const option = [
    { name: "key", env: "PLANTED", tenants: ["acme"], hosts },
    { name: "key", file, tenants: ["beta"], hosts },
  ];
  expect([await reveal(option, "acme"), await reveal(option, "beta")]).toEqual([SECRET, "from-file"]);
  const misplaced = [{ name: "key", dir: `${file}s`, hosts }, ...shared];
  await expect(reveal(misplaced, "acme")).rejects.toThrow("The secret key could not be read (ENOENT).");
  await expect(reveal(option, "all")).rejects.toThrow("no secret named key");
  await expect(reveal(option, "acme", "PLANTED")).rejects.toThrow("no secret named PLANTED");
});

test.each([
  ["shop.test", "https://SHOP.test:443/a", "http://shop.test https://shop.test:8443 https://a.shop.test"],
  ["shop.test:8443", "https://shop.test:8443", "https://shop.test http://shop.test:8443"],
  ["*.shop.test", "https://a.b.shop.test", "https://shop.test https://myshop.test https://a.shop.test.evil.test"],
  ["http://[::1]:81", "http://[0::1]:81", "https://[::1]:81 http://[::1] http://[::1]:81@evil.test"],
])("a secret for %s goes to %s and not to %s", async (host, allowed, refused) => {
  const option = [{ ...shared[0], hosts: [host] }];
  expect(await reveal(option, "acme", "key", allowed)).toBe(SECRET);
  for (const url of refused.split(" "))
    await expect(reveal(option, "acme", "key", url), url).rejects.toThrow(/may not be sent|Invalid URL/);
});

test("a Spec cannot send a secret elsewhere, by its URL or by a redirect", async () => {
  await using server = await site(({ url, headers }, response) => {
    const location = `http://evil.test/${url === "/echo" ? `?k=${encodeURIComponent(`${headers["x-key"]}`)}` : ""}`;
    (headers.host === "shop.test" ? response.writeHead(302, { location }) : response).end("ok");
  });
  const { call } = await caller({ http: network(server.port).http, secrets: shared });
  expect((await call({ ...entry, url: "http://evil.test/" })).result).toContain("may not be sent to http://evil.test");
  expect((await call(entry)).result).toBe("ok");
  expect((await call({ ...entry, url: "http://shop.test/echo" })).result).toContain("k=Key%20[redacted]");
  const elsewhere = server.seen.filter(({ headers }) => headers.host !== "shop.test");
  expect(elsewhere).toHaveLength(1);
  expect(stringifyJson(elsewhere)).not.toContain("planted");
  await expect(call({ ...entry, headers: { "User-Agent": { secret: "key" } } })).rejects.toThrow(
    "cannot hold a secret",
  );
});

test("a secret that a server has kept is redacted from a call that did not use it, also after a redirect", async () => {
  await using server = await site(({ headers }, response) =>
    headers.host === "shop.test"
      ? response.end(`Last key: ${SECRET}`)
      : response.writeHead(302, { location: "http://shop.test/log" }).end(),
  );
  const { call } = await caller({ http: network(server.port).http, secrets: shared });
  for (const url of ["http://shop.test/log", "http://short.test/"])
    expect((await call({ kind: "http", url })).result).toBe("Last key: [redacted]");
});

test("a secret that is echoed reaches no Record, model or span", async () => {
  const echoes: Record<string, (response: any, key: string) => unknown> = {
    text: (response, key) => response.end(`${key} ${encodeURIComponent(key)} ${btoa(key)}`),
    json: (response, key) =>
      response.setHeader("content-type", "application/json").end(`{"${key}":["${key.replace("p", "\\u0070")}"]}`),
    utf16: (it, key) => it.setHeader("content-type", "text/plain; charset=utf-16le").end(Buffer.from(key, "utf16le")),
    error: (response, key) => response.writeHead(401).end(`${"x".repeat(7940)} ${key}`),
    lost: (response, key) => response.writeHead(502).end(key),
    file: (response, key) => response.setHeader("content-type", "application/pdf").end(key),
    name: (response, key) => response.setHeader("content-disposition", `a; filename="${key}"`).end(Buffer.of(255)),
  };
  await using server = await site(({ url, headers }, response) =>
    echoes[url.slice(1)](response, `${headers["x-key"]}`),
  );
  const code = tool({
    name: "it",
    description: "Fails.",
    async run(_, call) {
      const headers = { "x-key": await call.secret("key", "http://shop.test") };
      throw new Error(await (await call.fetch("http://shop.test/text", { headers })).text());
    },
  });
  const telemetry = openTelemetry({ url: "http://collector.test/spans", content: true });
  echoes.spans = (response) => response.end();
  const { call, model, client } = await caller({
    http: network(server.port).http,
    secrets: shared,
    tools: [code],
    telemetry,
  });
  const ends = [await call("it")];
  for (const path of Object.keys(echoes).slice(0, -1))
    ends.push(await call({ ...entry, method: "POST", url: `http://shop.test/${path}` }));
  await client.close();

  for (const { result } of ends) expect(stringifyJson(result)).toMatch(/\[red|holds a secret/);
  const spans = server.seen.filter(({ url }) => url === "/spans").map(({ body }) => body);
  expect(spans.join()).toContain("[redacted]");
  expect(stringifyJson([ends, model.requests, spans])).not.toMatch(/lanted|sk\/p|Zq81|cGxhbnRl|BsYW50ZW|wbGFudGVk/);
});

test("a store of your own is asked with the Scope, and its errors are not repeated", async () => {
  const get = (name: string, { tenant }: any) => {
    if (name === "broken") throw new Error(`Cannot parse ${SECRET}`);
    return { value: `${name} of ${tenant}`, hosts };
  };
  expect(await reveal({ get }, "acme")).toBe("key of acme");
  await expect(reveal([{ get }], "acme", "broken")).rejects.toThrow(/^The secret broken could not be read\.$/);
});

test.each([
  [{ env: "PLANTED" }, "say whose it is"],
  [{ env: "NOT_SET_ANYWHERE", tenants: "all" }, "env: must name an environment variable that is set"],
  [{ dir: "a", file: "b" }, "give one of"],
  [{ dir: "a", hosts: ["shop.test/path"] }, "hosts.0: must be like"],
  [{ value: SECRET }, "value: must not be written here"],
])("the entry %j is refused", async (fields, message) => {
  const secrets: any = [{ name: "key", hosts, ...fields }];
  const error = await session(new FakeModel(), { secrets }).catch((error) => error);
  expect(error.message).toContain(message);
  expect(error.message).not.toContain(SECRET);
});
