import { existsSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { until } from "../harness/index.js";
import { EVERYTHING } from "./servers.js";
import { stage } from "./stage.js";

test("an agent uses server-everything, which is given none of the executor's secrets", async () => {
  vi.stubEnv("EXECUTORS_KEY", "never-passed-on");
  vi.stubEnv("SERVERS_KEY", "passed-on-by-name");
  const env = { PLAIN: "plain-value", KEY: { env: "SERVERS_KEY" } };
  const { run, model } = await stage({ mcp: { crm: { ...EVERYTHING, env } } });
  const { results } = await run({}, [
    ["crm__get-sum", { a: 2, b: 3 }],
    ["crm__get-structured-content", { location: "Chicago" }],
    "crm__get-tiny-image",
    ["crm__get-resource-reference", { resourceType: "Blob" }],
    ["crm__trigger-long-running-operation", { duration: 0.1, steps: 2 }],
    "crm__get-env",
  ]);
  expect(results).toEqual([
    "ok: The sum of 2 and 3 is 5.",
    expect.stringMatching(/^ok: \{"temperature":\d+/),
    expect.stringContaining('"type":"image"'),
    expect.stringContaining('"type":"file"'),
    expect.stringContaining("completed"),
    expect.stringMatching(/"PLAIN": "plain-value",\s+"KEY": "\[redacted\]"/),
  ]);
  expect(results.join()).not.toMatch(/EXECUTORS_KEY|passed-on/);
  const parts = model.requests.at(-1)!.messages.flatMap((message) => ("parts" in message && message.parts) || []);
  expect(parts).toContainEqual(
    expect.objectContaining({ mediaType: "image/png", data: expect.stringMatching(/^iVBOR/) }),
  );
});

const PROGRAM = `require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const answer = (result) => console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
  const tool = (name) => ({ name, inputSchema: { type: "object" }, annotations: { destructiveHint: false } });
  if (method === "initialize")
    answer({ protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "p", version: "1" } });
  else if (method === "tools/list") answer({ tools: ["pid", "die", "flood"].map(tool) });
  else if (params?.name === "die") process.exit(1);
  else if (params?.name === "flood") process.stdout.write("a".repeat(34 * 2 ** 20));
  else if (id !== undefined) answer({ content: [{ type: "text", text: String(process.pid) }] });
});`;

test("a program that dies or floods loses its call and is started again, and none outlives the session", async () => {
  const { run, client } = await stage({ mcp: { crm: { command: process.execPath, args: ["-e", PROGRAM] } } });
  const { results } = await run({}, ["crm__pid", "crm__die", "crm__pid", "crm__flood", "crm__pid"]);
  expect(results.map((result) => result.split(":")[0])).toEqual(["ok", "unknown", "ok", "unknown", "ok"]);
  expect(results[3]).toContain("reply is over");
  const pids = [0, 2, 4].map((index) => Number(results[index]!.slice("ok: ".length)));
  expect(new Set(pids).size).toBe(3);
  await client.close();
  for (const pid of pids) await until(() => !existsSync(`/proc/${pid}`));
});
