import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { httpRequestOf } from "../../core/http-request.js";
import { agent, httpTool, RunFailed, validateSpec, workflow } from "../../sdk/index.js";
import { collect, gate, until } from "../harness/waiting.js";
import { caller, takes } from "./calling.js";
import { network, site } from "./site.js";

async function stage(answer?: Parameters<typeof site>[0]) {
  const server = await site(answer);
  const { call, ...rest } = await caller({ http: network(server.port, { "inner.test": ["10.0.0.1"] }).http });
  const entry = (fields: object) => ({ kind: "http", url: "http://shop.test/", ...fields });
  return {
    ...server,
    ...rest,
    entry,
    call: (fields: object, input?: object | string) => call(entry(fields), input),
  };
}

describe("the request", () => {
  test("has each argument in its place, the call's id, and long integers unchanged both ways", async () => {
    await using shop = await stage(({ body }, response) =>
      response.setHeader("content-type", "application/json").end(body),
    );
    const { id, result } = await shop.call(
      {
        method: "POST",
        url: "http://shop.test/orders/{{id}}/refunds?v=2",
        query: { tag: "{{tags}}", note: "re: {{note}}", absent: "{{absent}}" },
        headers: { "X-Order": "#{{id}}", "x-absent": "{{absent}}" },
        body: { order: "{{id}}", lines: [{ note: "{{note}}" }], fixed: true, absent: "{{absent}}" },
        inputSchema: takes({ id: "integer", note: "string", tags: "array", absent: "string" }, ["id"]),
      },
      '{"id": 9007199254740993123, "note": "\\"&x={{id}}é", "tags": ["a", "b c"]}',
    );
    const [{ url, headers, body }] = shop.seen;
    expect(url).toBe(
      "/orders/9007199254740993123/refunds?v=2&note=re%3A%20%22%26x%3D%7B%7Bid%7D%7D%C3%A9&tag=a&tag=b%20c",
    );
    expect(headers).toMatchObject({
      "x-order": "#9007199254740993123",
      "idempotency-key": id,
      "content-type": "application/json",
    });
    expect(headers).not.toHaveProperty("x-absent");
    expect(body).toBe('{"fixed":true,"lines":[{"note":"\\"&x={{id}}é"}],"order":9007199254740993123}');
    expect(result.order).toBe(9007199254740993123n);
  });

  test("is refused before a form or a template blows it up", async () => {
    await using shop = await stage();
    const fields = { method: "POST", inputSchema: takes({ a: "object" }) };
    const input = { a: { ["k".repeat(100_000)]: Array(100_000).fill(0) } };
    for (const more of [{ bodyType: "form" }, { body: Array(1000).fill("{{a}}") }])
      expect((await shop.call({ ...fields, ...more }, input)).result).toContain("would be over 64 MiB");
    expect(shop.seen).toEqual([]);
  });

  test("takes the declared arguments that have no place, and no others", async () => {
    await using shop = await stage();
    const inputSchema = takes({ q: "string", filter: "object" });
    const input = { q: "a b", filter: { size: 2 }, admin: true };
    await shop.call({ inputSchema }, input);
    await shop.call({ inputSchema, method: "PUT", idempotencyHeader: false }, input);
    const { id } = await shop.call({ inputSchema, method: "POST", bodyType: "form", idempotencyHeader: "X-Id" }, input);
    await shop.call({ inputSchema: takes({ q: "string" }), method: "POST", bodyType: "text", body: "<{{q}}>" }, input);
    expect(shop.seen.map(({ url, body }) => [url, body])).toEqual([
      ["/?filter%5Bsize%5D=2&q=a%20b", ""],
      ["/", '{"filter":{"size":2},"q":"a b"}'],
      ["/", "filter%5Bsize%5D=2&q=a%20b"],
      ["/", "<a b>"],
    ]);
    expect(shop.seen.slice(0, 3).map(({ headers }) => headers["idempotency-key"] ?? headers["x-id"])).toEqual([
      undefined,
      undefined,
      id,
    ]);
  });

  test("holds any text as that text, or is refused", () => {
    const entry = httpTool({
      name: "it",
      description: "Does it.",
      url: "https://shop.test/a/{{x}}/b?p={{x}}",
      query: { q: "{{x}}" },
      input: z.object({ x: z.string() }),
    });
    const unit = fc.constantFrom(..."./\\?#&=@:%{}; \n\t+é😀a", "..", "%2e", "{{x}}");
    const property = fc.property(fc.string({ unit, maxLength: 6 }), (x) => {
      const request = () => new URL(httpRequestOf(entry, { x }, "id").url);
      if (/^$|(^|[/\\])\.\.?($|[/\\;])/.test(x)) return void expect(request).toThrow("part of the URL's path");
      const { origin, pathname, searchParams, hash } = request();
      expect([origin, hash, ...pathname.split("/").map(decodeURIComponent)]).toEqual([
        ...["https://shop.test", "", "", "a", x, "b"],
      ]);
      expect([...searchParams].flat()).toEqual(["p", x, "q", x]);
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  test("is not sent with a line break in a header, bad arguments or a private address", async () => {
    await using shop = await stage();
    const fields = { method: "POST", headers: { "x-a": "{{a}}" }, inputSchema: takes({ a: "string" }) };
    expect((await shop.call(fields, { a: "1\r\nx-admin: 1" })).result).toContain("on one line");
    expect((await shop.call(fields, { a: 1 })).outcome).toBe("rejected");
    const { outcome, result } = await shop.call({ method: "POST", url: "http://inner.test/" });
    expect([outcome, result]).toEqual(["error", expect.stringMatching(/Nothing was sent.*not a public address/)]);
    expect(shop.seen).toEqual([]);
  });
});

test.each([
  ["application/problem+json", '\ufeff{"a":1}', { a: 1 }],
  ["application/json", "{oops", "{oops"],
  ["text/csv; charset=iso-8859-1", Buffer.from("é", "latin1"), "é"],
  ["image/png", "PNG", { $parts: [{ type: "image", mediaType: "image/png", data: "UE5H" }] }],
  ["application/pdf", "PDF", { $parts: [{ type: "file", mediaType: "application/pdf", data: "UERG", name: "a.pdf" }] }],
  ["text/plain", "", "shop.test answered HTTP 200, with no content."],
])("a reply of %s is read as such", async (type, body, expected) => {
  await using shop = await stage((_, response) =>
    response.writeHead(200, { "content-type": type, "content-disposition": 'attachment; filename="a.pdf"' }).end(body),
  );
  expect((await shop.call({})).result).toEqual(expected);
});

describe("a reply that goes wrong", () => {
  const bomb = gzipSync(Buffer.alloc(4_000_000));
  test.each<[string, (response: any) => unknown, string, string, string]>([
    ["never comes", () => {}, "error", "unknown", "timeoutSeconds"],
    ["stalls", (response) => response.write("{"), "error", "unknown", "timeoutSeconds"],
    ["is dropped", (response) => response.destroy(), "error", "unknown", "was sent, and got no answer"],
    ["is cut", (response) => response.write("{", () => response.destroy()), "error", "unknown", "broke off"],
    ["has no end", (response) => response.write("x".repeat(5000)), "error", "ok", "maxResponseBytes"],
    ["inflates", (it) => it.setHeader("content-encoding", "gzip").end(bomb), "error", "ok", "maxResponseBytes"],
    ["refuses", (response) => response.writeHead(422).end("Too much."), "error", "error", "HTTP 422: Too much."],
    ["is a proxy's", (response) => response.writeHead(504).end(), "error", "unknown", "HTTP 504"],
    ["leads inside", (it) => it.writeHead(307, { location: "http://inner.test/" }).end(), "error", "error", "inner"],
  ])("and %s is a clear result after one request", async (_, answer, ofRead, ofWrite, words) => {
    await using shop = await stage((_, response) => answer(response));
    const limits = { timeoutSeconds: words === "timeoutSeconds" ? 1 : 30, maxResponseBytes: 4096 };
    const ends = await Promise.all([shop.call(limits), shop.call({ method: "POST", ...limits })]);
    expect(ends.map(({ outcome }) => outcome)).toEqual([ofRead, ofWrite]);
    for (const { result } of ends) expect(result).toContain(words);
    expect(shop.seen.map(({ method }) => method).sort()).toEqual(["GET", "POST"]);
  });

  test("does not turn a moved write into a read that succeeds", async () => {
    await using shop = await stage(({ url }, response) =>
      response.writeHead(Number(url.slice(1)) || 200, { location: "/new" }).end(),
    );
    const post = async (status: number) =>
      (await shop.call({ method: "POST", url: `http://shop.test/${status}` })).outcome;
    expect([await post(301), await post(302), await post(303), await post(308)].join()).toBe("error,unknown,ok,ok");
    expect(shop.seen.map(({ method, url }) => method + url).join()).toBe(
      "POST/301,POST/302,POST/303,POST/308,POST/new",
    );
  });

  test("is sent again, with the same key, only if the Spec says that it may be", async () => {
    await using shop = await stage((_, response) => (shop.seen.length === 1 ? response.destroy() : response.end("ok")));
    const { id, outcome } = await shop.call({ method: "POST", onCrash: "retry" });
    expect([outcome, ...shop.seen.map(({ headers }) => headers["idempotency-key"])]).toEqual(["ok", id, id]);
  });

  test("fails a Step without its retry sending the write again", async () => {
    await using shop = await stage((_, response) => response.destroy());
    const pay = httpTool({ name: "pay", description: "Pays.", method: "POST", url: "http://shop.test/" });
    const spec = workflow("w")
      .tools(pay)
      .tool("pay", "pay", {}, { retry: { times: 2, backoffSeconds: 0 } });
    await expect(shop.client.ask(spec.build(), {})).rejects.toThrow(RunFailed);
    expect(shop.seen).toHaveLength(1);
  });

  test("loses its connection when the Run is interrupted, also after garbage has been collected", async () => {
    const closed = gate();
    await using shop = await stage((_, response) => response.on("close", closed.open).write("{"));
    const runId = await shop.start(shop.entry({ timeoutSeconds: 3600 }));
    await until(() => shop.seen.length);
    setFlagsFromString("--expose-gc");
    for (let round = 0; round < 2; round++) await until(() => (runInNewContext("gc")(), true));
    await shop.client.interrupt(runId);
    await closed;
    expect((await shop.ended(runId)).outcome).toBe("cancelled");
  });
});

describe("publishing", () => {
  const base = { kind: "http", name: "it", description: "Does it.", url: "https://shop.test/" };
  function problemsOf(fields: object, spec: object = {}): string[] {
    try {
      return (validateSpec({ name: "a", model: "m", tools: [{ ...base, ...fields }], ...spec } as any), []);
    } catch (error: any) {
      return error.problems.map(({ path, message }: any) => `${path} ${message}`);
    }
  }
  const inputSchema = takes({ id: "string" }, ["id"]);

  test.each<[object, string]>([
    [{ url: "https://{{id}}.test/", inputSchema }, "url must be an http or https URL"],
    [{ url: "https://shop.test{{id}}", inputSchema }, "url must be an http or https URL"],
    [{ url: "https://me:pw@shop.test/" }, "url must be an http or https URL"],
    [{ url: "https://shop.test/{id}", inputSchema }, "url has a lone brace"],
    [{ url: "https://shop.test/{{di}}", inputSchema }, 'url "di" is not a property'],
    [{ url: "https://shop.test/{{id}}", inputSchema: takes({ id: "string" }) }, 'url "id" must be required'],
    [{ url: "https://shop.test/?id=1", inputSchema }, "inputSchema.properties.id would go in the query"],
    [{ method: "POST", body: {}, inputSchema }, "inputSchema.properties.id would not be sent"],
    [{ body: {} }, "method must be set"],
    [{ inputSchema: { type: "string" } }, 'inputSchema.type must be "object"'],
    [{ headers: { Host: "other.test" } }, "headers.Host is set by the transport"],
    [{ headers: { Authorization: "Bearer sk-1" } }, "headers.Authorization must name a secret"],
    [{ headers: { a: { secret: "../b" } } }, "headers.a.secret must be a letter"],
  ])("refuses %j", (fields, problem) => {
    expect(problemsOf(fields)).toEqual([expect.stringContaining(`tools[0].${problem}`)]);
  });

  test("refuses an ungated POST of undeclared effect once approvals are in play", () => {
    const tools = (fields: object) => [
      { ...base, ...fields },
      { ...base, name: "remove", method: "DELETE" },
    ];
    expect(problemsOf({ method: "POST" })).toEqual([]);
    expect(problemsOf({}, { tools: tools({}) })).toEqual([]);
    expect(problemsOf({}, { tools: tools({ method: "POST" }) })).toEqual([
      expect.stringContaining("declares no effect"),
    ]);
    expect(problemsOf({}, { tools: tools({ method: "POST", effect: "write" }) })).toEqual([]);
    expect(problemsOf({ method: "POST" }, { approvalSelectors: ["@write"] })).toEqual([]);
  });

  test("checks a Step's input against the tool's schema", () => {
    const steps = [{ id: "s", kind: "tool", tool: "it", input: { id: 1 } }];
    expect(problemsOf({ inputSchema }, { kind: "workflow", model: undefined, steps })).toEqual([
      expect.stringContaining("steps[0].input.id must be text"),
    ]);
  });
});

test("a DELETE is sent only once it is approved", async () => {
  await using shop = await stage();
  const remove = httpTool({ name: "it", description: "Removes.", method: "DELETE", url: "http://shop.test/1" });
  const version = await shop.client.publish(agent("a").model("fake").tools(remove).build());
  const { runId } = await shop.client.dispatch(version, { input: "{}" });
  const wait = await until(async () => (await shop.client.status(runId)).waits[0]);
  expect(shop.seen).toEqual([]);
  await shop.client.resume(runId, { waitId: wait.id, approved: true });
  await collect(shop.client.stream(runId));
  expect(shop.seen).toMatchObject([{ method: "DELETE", body: "" }]);
});
