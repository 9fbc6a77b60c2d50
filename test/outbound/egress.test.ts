import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { AccessDenied } from "../../core/errors.js";
import { Egress, reasonOf } from "../../platform/egress/egress.js";
import { session } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { network, PUBLIC_ADDRESS, site } from "./site.js";

const NOT_PUBLIC = `127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 198.18.0.1
  224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fd12::1 fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:a00:1
  ::127.0.0.1 ::93.184.215.14 ::ffff:0:a00:1 64:ff9b::7f00:1 64:ff9b::10.0.0.1 64:ff9b:1::5db8:d70e 2002:7f00:1::
  2001::1 2001:db8::1`.split(/\s+/);
const ODD_SPELLINGS = [
  "2130706433",
  "0x7f.1",
  "0177.0.0.1",
  "127.1",
  "127.0.0.1.",
  "0",
  "①②⑦.0.0.1",
  "%31%32%37.0.0.1",
];

const redirecting = () =>
  site(({ url }, response) => {
    const { to, status = "302" } = Object.fromEntries(new URL(url, "http://any").searchParams);
    if (to === undefined) response.end("arrived");
    else response.writeHead(Number(status), { location: to || url }).end();
  });

describe("a tenant's URL", () => {
  test("reaches no address that is not public, however it is spelt or resolved", async () => {
    await using server = await site();
    const names = Object.fromEntries([...NOT_PUBLIC, "fe80::1%lo"].map((address, n) => [`n${n}.test`, [address]]));
    const { http, dialled } = network(server.port, names);
    const fetch = new Egress(http).fetch("tenant");
    const literals = NOT_PUBLIC.map((address) => (address.includes(":") ? `[${address}]` : address));
    for (const host of [...literals, ...ODD_SPELLINGS, ...Object.keys(names)])
      for (const scheme of ["http", "https"])
        await expect(fetch(`${scheme}://${host}/`), host).rejects.toThrow(AccessDenied);
    await expect(fetch("data:text/plain,x")).rejects.toThrow("Only http and https");
    expect(dialled).toEqual([]);
  });

  test("is dialled only at the public addresses of the one answer that was checked", async () => {
    await using server = await site((_, response) => response.setHeader("connection", "close").end("ok"));
    const { http, dialled } = network(server.port);
    const open = [PUBLIC_ADDRESS, "2606:2800::1", "64:ff9b::5db8:d70e"];
    const answers = [["10.0.0.1", ...open], ["10.0.0.1"]];
    const fetch = new Egress({ ...http, resolve: () => answers.shift()! }).fetch("tenant");
    expect(await (await fetch("http://shifty.test/")).text()).toBe("ok");
    await expect(fetch("http://shifty.test/")).rejects.toThrow(/^shifty\.test is not a public address/);
    expect(dialled).toEqual(open);
  });

  test("does not get a connection that the operator has opened", async () => {
    await using server = await site();
    const egress = new Egress(network(server.port).http);
    expect(await (await egress.fetch("operator")("http://10.0.0.1/")).text()).toBe("ok");
    await expect(egress.fetch("tenant")("http://10.0.0.1/")).rejects.toThrow(AccessDenied);
  });

  test.each([
    ["crm.internal", "crm.internal:81", "db.internal"],
    ["*.internal", "crm.internal", "10.2.0.1"],
    ["10.2.0.1:81", "crm.internal:81", "crm.internal:82"],
    ["10.2.0.0/24", "[::ffff:10.2.0.9]", "db.internal"],
    ["[::1]", "[0:0::1]:81", "127.0.0.1"],
  ])("with %s allowed reaches %s and not %s", async (entry, allowed, refused) => {
    await using server = await site();
    const { http } = network(server.port, { "crm.internal": ["10.2.0.1"], "db.internal": ["10.3.0.1"] });
    const fetch = new Egress({ ...http, allow: [entry] }).fetch("tenant");
    expect((await fetch(`http://${allowed}/`)).status).toBe(200);
    await expect(fetch(`http://${refused}/`)).rejects.toThrow(AccessDenied);
  });
});

describe("a redirect", () => {
  test("to a private address, round in circles or with a body for another origin is refused", async () => {
    await using server = await redirecting();
    const { http, dialled } = network(server.port, { "inner.test": ["192.168.0.1"] });
    const fetch = new Egress(http).fetch("tenant");
    for (const to of ["http://inner.test/", "http://[::ffff:7f00:1]/", "file:///etc/hostname", ""])
      await expect(fetch(`http://a.test/?to=${to}`), to).rejects.toThrow(AccessDenied);
    await expect(fetch("http://a.test/?status=307&to=http://b.test/", { method: "POST", body: "x" })).rejects.toThrow(
      "redirected a POST to another origin",
    );
    expect(new Set(dialled)).toEqual(new Set([PUBLIC_ADDRESS]));
    expect(new Set(server.seen.map(({ headers }) => headers.host))).toEqual(new Set(["a.test"]));
  });

  test("keeps the caller's headers and body within the origin only", async () => {
    await using server = await redirecting();
    const fetch = new Egress(network(server.port).http).fetch("tenant");
    const init = { method: "POST", body: "x", headers: { "x-key": "k", accept: "text/plain" } };
    const last = async (query: string) => {
      expect(await (await fetch(new Request(`http://a.test/?${query}`, init))).text()).toBe("arrived");
      const { method, body, headers } = server.seen.at(-1)!;
      return [method, body, headers["x-key"], headers.accept];
    };
    expect(await last("status=307&to=/next")).toEqual(["POST", "x", "k", "text/plain"]);
    expect(await last("status=303&to=/next")).toEqual(["GET", "", "k", "text/plain"]);
    expect(await last("status=303&to=http://b.test/")).toEqual(["GET", "", undefined, "text/plain"]);
    expect(await last("to=http://a.test:81/")).toEqual(["GET", "", undefined, "text/plain"]);
  });
});

test("TLS checks the URL's name, not the address, and is never given up for a redirect", async () => {
  const pem = execFileSync(
    "openssl",
    `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=a.test
     -addext subjectAltName=DNS:a.test`.split(/\s+/),
    { encoding: "utf8", stdio: ["ignore", "pipe", "ignore"] },
  );
  await using server = await site(
    ({ url }, response) => (url === "/" ? response : response.writeHead(302, { location: "http://a.test/" })).end("ok"),
    { key: pem, cert: pem },
  );
  const { http } = network(server.port);
  const fetch = new Egress({ ...http, ca: pem }).fetch("tenant");
  expect(await (await fetch("https://a.test/")).text()).toBe("ok");
  expect(await fetch("https://b.test/").catch(reasonOf)).toMatch(/does not match/);
  expect(await new Egress(http).fetch("tenant")("https://a.test/").catch(reasonOf)).toMatch(/self.signed/);
  await expect(fetch("https://a.test/away")).rejects.toThrow("redirected from https: to http:");
});

test("a request counts as sent only once it has a connection", async () => {
  const server = await site((_, response) => response.setHeader("connection", "close").end());
  const fetch = new Egress({ allow: [server.host] }).fetch("tenant");
  let sends = 0;
  const post = () => fetch(server.url, { method: "POST", onSend: () => sends++ });
  expect((await post()).status).toBe(200);
  await server.close();
  expect(await post().catch(reasonOf)).toMatch("ECONNREFUSED");
  expect(sends).toBe(1);
});

test("a request sets how long its server may be silent", async () => {
  await using server = await site(() => {});
  const fetch = new Egress(network(server.port).http).fetch("tenant");
  expect(await fetch("http://a.test/", { idleSeconds: 0.05, onSend() {} }).catch(reasonOf)).toMatch("Timeout");
});

test.each(["10.0.0.0/33", "::1", "a.test/path", "*", "a.test:99999", ""])("%j cannot be allowed", async (entry) => {
  await expect(session(new FakeModel(), { http: { allow: [entry] } })).rejects.toThrow("http.allow.0: must be like");
});
