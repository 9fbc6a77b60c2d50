import { cp, mkdir, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { transform } from "esbuild";
import ts from "typescript";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { parseDocument } from "../../core/document.js";
import { validateSpec } from "../../sdk/index.js";
import { loadConfig } from "../../wiring/config-file.js";
import { prepareExecutor } from "../../wiring/executor.js";
import { devIn, ROOT, runnel, shell } from "../cli/shell.js";
import { CLI } from "../harness/program.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { BLOCKS, blocksOf, filesIn, read } from "./pages.js";

// A user's project, with the built package in it and a `runnel dev` running there.
const folder = await scratchFolder();
const cwd = folder.path;
const env = { RUNNEL_KEY: "", RUNNEL_ADDRESS: "" };
const dev = devIn(cwd, ["--demo", "--config", join(cwd, "examples/dev-server/runnel.yaml")]);
const fileOf = (place: string) => `${place.replace(/\W/g, "-")}.mts`;
const node = (file: string, options = {}) => shell([process.execPath, "--import", "tsx", file], { cwd, ...options });

beforeAll(async () => {
  const links = { "runnel-runtime": ROOT, ".bin/runnel": CLI };
  for (const name of ["zod", "tsx", "@types/node", "@modelcontextprotocol/server-everything"])
    links[name] = join(ROOT, "node_modules", name);
  for (const [name, target] of Object.entries(links)) {
    await mkdir(dirname(join(cwd, "node_modules", name)), { recursive: true });
    await symlink(target, join(cwd, "node_modules", name));
  }
  await writeFile(join(cwd, "package.json"), '{ "type": "module" }');
  await cp(join(ROOT, "examples"), join(cwd, "examples"), { recursive: true });
  for (const { place, code } of blocksOf("ts")) await writeFile(join(cwd, fileOf(place)), code);
  [, env.RUNNEL_ADDRESS] = await dev.start(/serving on (\S+)\n[^]*--help\n/);
  env.RUNNEL_KEY = (await shell(["cat", ".runnel/key"], { cwd })).stdout.trim();
});

afterAll(async () => {
  await dev.kill("SIGTERM");
  await folder.remove();
});

test("no block escapes these tests under another name", () => {
  const known = ["ts", "ts fragment", "yaml", "sh", "sh tested", "text"];
  expect(BLOCKS.filter(({ kind }) => !known.includes(kind))).toEqual([]);
});

test.each(blocksOf("ts"))("$place runs, and prints what the page says", async ({ place, code, output }) => {
  // What tsx would do, without its start-up for each of the many blocks.
  const file = fileOf(place).replace(/ts$/, "js");
  await writeFile(join(cwd, file), (await transform(code, { loader: "ts", target: "node20" })).code);
  expect(await shell([process.execPath, file], { cwd, env })).toEqual({
    exit: 0,
    stderr: "",
    stdout: output ?? expect.any(String),
  });
});

test.each(blocksOf("ts fragment"))("$place parses", ({ code }) => {
  const { diagnostics = [] } = ts.transpileModule(code, { reportDiagnostics: true });
  expect(diagnostics.map(({ messageText }) => messageText)).toEqual([]);
});

test("the blocks and the examples type-check under strict", { timeout: 180_000 }, async () => {
  const files = [
    ...blocksOf("ts").map(({ place }) => fileOf(place)),
    ...filesIn("examples").filter((path) => /\.(ts|mjs)$/.test(path)),
  ];
  const flags = "--noEmit --strict --noUncheckedIndexedAccess --checkJs --skipLibCheck --module nodenext --types node";
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  const result = await shell([process.execPath, tsc, ...flags.split(" "), ...files], { cwd });
  expect(result).toEqual({ exit: 0, stdout: "", stderr: "" });
});

test.each(blocksOf("yaml"))("$place is a valid Spec or config", async ({ code }) => {
  if ("name" in (parseDocument(code) as object)) return void expect(validateSpec(code).name).toBeTruthy();
  for (const [, variable] of code.matchAll(/Env: (\w+)/g)) vi.stubEnv(variable, "placeholder");
  const path = join(cwd, "examples/dev-server/page.yaml");
  await writeFile(path, code);
  const { models, options } = await loadConfig(path);
  expect(() => prepareExecutor(models, options)).not.toThrow();
});

const hasGrpcurl = (await shell(["sh", "-c", "command -v grpcurl"])).exit === 0;

test.for(blocksOf("sh tested"))("$place runs in a shell", async ({ code }, { skip }) => {
  skip(code.includes("grpcurl") && !hasGrpcurl && process.env.CI !== "true", "grpcurl is not on PATH");
  const PATH = `${join(cwd, "node_modules/.bin")}:${process.env.PATH}`;
  const result = await shell(["bash", "-eo", "pipefail", "-c", code], { cwd, env: { PATH } });
  expect(result).toMatchObject({ exit: 0, stderr: "" });
});

test("the README shows the demo's real output and the first example", () => {
  const general = (text: string) => text.replace(/:\d+\n/, ":port\n").replace(/Run [\da-f-]{36}/, "Run id");
  expect(general(dev.output)).toContain(general(blocksOf("text")[0].code));
  expect(blocksOf("ts")[0]).toMatchObject({ code: read("examples/first-agent.ts"), output: "A1 has shipped.\n" });
});

test("the refund example pays only what was approved", async () => {
  expect(await node("examples/refund-agent.ts")).toEqual({
    exit: 0,
    stderr: "",
    stdout: `Needs approval: refund {"order":"A1","cents":1250}
The bank pays 1250 cents for A1.
Agent: A1 is refunded.
Needs approval: refund {"order":"B2","cents":99000}
The Run is interrupted, and its refund is cancelled.
Agent: Understood. B2 has not been refunded.
The Thread has 3 Runs.
`,
  });
});

test("the batch example keeps its items' order, mends one answer and adds up the whole tree", async () => {
  expect(await node("examples/batch-workflow.ts")).toEqual({
    exit: 0,
    stderr: "",
    stdout: `[
  { topic: 'delivery', urgent: false },
  { topic: 'billing', urgent: true },
  { topic: 'other', urgent: false }
]
3 children made 4 model calls.
800 tokens in and 40 out cost $0.003.
`,
  });
});

test("the delegating example pays once its subagent's call is approved through the root", async () => {
  expect(await node("examples/delegating-agent.ts")).toEqual({
    exit: 0,
    stderr: "",
    stdout: `billing needs approval: refund {"order":"A1","cents":1250}
The bank pays 1250 cents for A1.
Agent: Billing has refunded A1.
billing completed, with the approval of support desk.
`,
  });
});

test("the dev-server example's workflow prints its output", async () => {
  const ask = ["ask", "examples/dev-server/check-orders.yaml", '{"orders": ["A1", "B2"]}', "--json"];
  expect(JSON.parse((await runnel(ask, { cwd })).stdout)).toEqual([
    { order: "A1", status: "A1 is being packed." },
    { order: "B2", status: "B2 is being packed." },
  ]);
});

test("the dev-server example answers, and cancels an order once that is approved", async () => {
  const run = async (...args: string[]) => (await runnel([...args, "--tenant", "example"], { cwd })).stdout;
  expect(await run("ask", "examples/dev-server/shop.yaml", "Where is A1?")).toBe("A1 is being packed.\n");
  expect(await run("ask", "examples/dev-server/shop.yaml", "Cancel A1.")).toBe("");
  const [{ runId, waits }] = JSON.parse(await run("list", "--wait", "approval")).runs;
  await run("resume", runId, "--wait-id", waits[0].id, "--approve");
  expect(await run("text", runId)).toBe("A1 is cancelled.\n");
});
