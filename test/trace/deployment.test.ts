import { describe, expect, test } from "vitest";
import { exportOptionsIn } from "../../wiring/exports.js";
import { settingsFrom } from "../../wiring/settings.js";
import { calls, deploy, never, WIRINGS } from "../harness/index.js";
import { flat, langSmith, listen } from "./fixtures.js";

describe.each(WIRINGS)("%s", (wiring) => {
  test("exports outlive a kill, and no key reaches the log", { timeout: 120_000 }, async () => {
    const server = await langSmith();
    const collector = await listen(() => 200);
    const { apiKey } = server.options;
    const env = {
      RUNNEL_LANGSMITH_URL: server.url,
      RUNNEL_LANGSMITH_API_KEY: apiKey,
      RUNNEL_LANGSMITH_PROJECT: "shop",
      RUNNEL_LANGSMITH_CONTENT: "true",
      RUNNEL_OTLP_URL: `${collector.url}/v1/traces`,
      RUNNEL_OTLP_HEADERS: "authorization=Basic%20a+b==, x-team = shop",
    };
    server.before = () => ({ status: 403, body: `Bad key ${apiKey}` });
    const runnel = await deploy(wiring, { env });
    const agent = runnel.agent([calls("write"), { text: "Done." }], {
      tools: { write: () => "secret ".repeat(700_000) },
      approvalSelectors: ["@write"],
    });
    const run = await agent.dispatch();
    const { waits } = await run.reaches("waiting");
    await expect.poll(() => runnel.output).toContain("HTTP 403");

    // The kill comes between the server's storing a batch and its answer.
    [server.before, server.after] = [undefined, () => never];
    await expect.poll(() => server.created.has(run.id)).toBe(true);
    await runnel.programs.projections.kill();
    server.after = undefined;
    await runnel.programs.projections.start();
    await runnel.client.resume(run.id, { waitId: waits[0]!.id, approved: true });
    await run.settled();

    const runs = flat(await runnel.client.trace(run.id));
    const outputs = (all: any[]) => new Map(all.map((one) => [one.dotted_order, JSON.stringify(one.outputs).length]));
    expect(runs[2].outputs.output).toHaveLength(4_900_000);
    await expect.poll(() => outputs(server.ended())).toEqual(outputs(runs));
    expect(server.conflicts).toBeGreaterThan(0);
    expect(runnel.output).not.toContain(apiKey);

    const sent = () => Buffer.concat(collector.requests.map(({ body }) => body));
    await expect.poll(() => sent().includes(`invoke_agent ${agent.spec.name}`)).toBe(true);
    expect(runs.every(({ id }) => sent().includes(id.replaceAll("-", "").slice(0, 16), 0, "hex"))).toBe(true);
    expect(sent().includes("secret")).toBe(false);
    expect(collector.requests[0]!.headers).toMatchObject({ authorization: "Basic a+b==", "x-team": "shop" });
  });
});

test("only Runnel's own variables switch an export on, and half a setting is refused", () => {
  const optionsIn = (environment: Record<string, string>) => exportOptionsIn(settingsFrom(environment));
  const ambient = {
    LANGSMITH_API_KEY: "k",
    LANGSMITH_TRACING: "true",
    OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1",
  };
  expect(optionsIn(ambient)).toEqual({});
  expect(() => optionsIn({ RUNNEL_LANGSMITH_API_KEY: "k" })).toThrow("RUNNEL_LANGSMITH_PROJECT must be too");
  expect(() => optionsIn({ RUNNEL_OTLP_CONTENT: "true" })).toThrow("RUNNEL_OTLP_URL must be too");
  expect(() => optionsIn({ RUNNEL_OTLP_HEADERS: "Bearer hidden" })).toThrow(/^(?!.*hidden).*name=value/);
});
