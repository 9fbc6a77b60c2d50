import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CLI } from "../harness/program.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { devIn, ROOT, runnel, shell, type ShellOptions } from "./shell.js";

const folder = await scratchFolder();
const cwd = folder.path;
const dev = devIn(cwd, ["--config", join(cwd, "config.json")]);
const SPEC = "name: echo\nmodel: fake\ntools: [pay, ask_question, wait_for_event]\n";

const run = (args: string[], options?: ShellOptions) => runnel(args, { cwd, ...options });

async function words(args: string[], options?: ShellOptions) {
  const { exit, stdout, stderr } = await run(args, options);
  expect({ exit, stderr }).toEqual({ exit: 0, stderr: "" });
  return stdout;
}
const json = async (args: string[], options?: ShellOptions) => JSON.parse(await words(args, options));
const lines = async (args: string[]) =>
  (await words(args))
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

async function refusal(args: string[], options?: ShellOptions) {
  const { exit, stdout, stderr } = await run(args, options);
  expect({ exit, stdout }).toEqual({ exit: 1, stdout: "" });
  return stderr;
}

async function waiting(input: string, ...flags: string[]) {
  const [, runId] = /^RunWaiting: Run (\S+) is waiting/.exec(await refusal(["ask", "echo", input, ...flags]))!;
  return { runId, wait: (await json(["status", runId])).waits[0] };
}

beforeAll(async () => {
  await writeFile(join(cwd, "config.json"), JSON.stringify({ module: join(ROOT, "test/cli/executor.mjs") }));
  await writeFile(join(cwd, "echo.yaml"), SPEC);
  await dev.start();
  await words(["publish", "echo.yaml", "--alias", "echo"]);
});

afterAll(async () => {
  await dev.kill("SIGTERM");
  await folder.remove();
});

describe("Specs", () => {
  test("JSON, YAML and a file saved on Windows give the hash that validate gives offline", async () => {
    const { hash, spec } = await json(["validate", join(cwd, "echo.yaml")], { cwd: "/" });
    await writeFile(join(cwd, "windows.yml"), `\uFEFF# Saved by Notepad\r\n${SPEC.replaceAll("\n", "\r\n")}`);
    expect(await json(["publish", "windows.yml"])).toEqual({ hash });
    expect(await json(["publish", "-"], { stdin: JSON.stringify(spec) })).toEqual({ hash });
    expect(await words(["ask", hash, "by hash"])).toBe("by hash\n");
    expect(await words(["ask", "windows.yml", "by file"])).toBe("by file\n");
  });

  test("every problem is listed, however many", async () => {
    const tools = Array.from({ length: 40 }, (_, index) => `missing_${index}`);
    const stderr = await refusal(["publish", "-"], { stdin: JSON.stringify({ name: "a", model: "fake", tools }) });
    expect(stderr).toMatch(/^SpecValidationError: /);
    expect(stderr.match(/^ {2}tools\[\d+\]: there is no tool/gm)).toHaveLength(40);
  });

  test("a file that is missing, too long or not UTF-8 is refused", async () => {
    expect(await refusal(["validate", "nowhere.yaml"])).toMatch(/^InvalidArgument: Cannot read nowhere.yaml: ENOENT/);
    expect(await refusal(["validate", "-"], { stdin: "#".repeat(3 << 20) })).toMatch(/^LimitExceeded: .* 2 MiB/);
    const latin1 = Buffer.from('{"name":"café","model":"fake"}', "latin1");
    expect(await refusal(["validate", "-"], { stdin: latin1 })).toMatch(/^InvalidArgument: .*utf-8/);
  });
});

describe("Runs", () => {
  test("one is dispatched once per key, and read in every way", async () => {
    const dispatch = ["dispatch", "echo", "hello", "--idempotency-key", "k", "--principal", "p", "--label", "a=b=c"];
    const { runId, created } = await json(dispatch);
    expect([created, await json(dispatch)]).toEqual([true, { runId, created: false }]);

    const records = await lines(["stream", runId]);
    expect(records[0]).toMatchObject({ seq: 1, scope: { tenant: "local", principal: "p", labels: { a: "b=c" } } });
    expect(records.at(-1)).toMatchObject({ type: "run_settled", terminalState: "completed" });
    expect(await lines(["records", runId, "--after", "1", "--limit", "2"])).toEqual(records.slice(1, 3));
    expect(await words(["text", runId])).toBe("hello\n");
    expect(await lines(["watch", runId])).toContainEqual(expect.objectContaining({ type: "delta", text: "hello" }));
    expect(await json(["state", runId])).toMatchObject({ runId, headSeq: records.length });
    expect(await json(["answer", runId])).toMatchObject({ text: "hello", finished: true });
    expect((await json(["report", runId])).totals).toMatchObject({ modelCalls: 1, cost: null });
    const filter = ["--label", "a=b=c", "--principal", "p", "--terminal-state", "completed", "--since", "2020-01-01"];
    expect((await json(["list", ...filter])).runs).toMatchObject([{ runId }]);

    const next = await json(["dispatch", "echo", "again", "--continues", runId, "--principal", "p"]);
    await words(["text", next.runId]);
    expect((await json(["thread", next.runId])).runIds).toEqual([runId, next.runId]);
    expect((await json(["thread", next.runId, "--limit", "1"])).runIds).toEqual([next.runId]);
  });

  test("a long integer keeps its digits on the way in and out", async () => {
    const { runId } = await json(["dispatch", "echo", "-", "--json"], { stdin: '{"id": 12345678901234567890123}' });
    expect(await words(["stream", runId])).toContain('"input":{"id":12345678901234567890123}');
    expect(await words(["report", runId])).toContain('"id": 12345678901234567890123');
  });

  test("an approval shows in the inbox and is decided once", async () => {
    const { runId, wait } = await waiting("call pay", "--tenant", "inbox");
    expect((await json(["list", "--tenant", "inbox", "--wait"])).runs).toMatchObject([{ waits: [wait] }]);
    expect((await json(["list", "--tenant", "inbox", "--wait", "question,event"])).runs).toEqual([]);
    expect(await refusal(["resume", runId, "--wait-id", wait.id])).toMatch(/^InvalidArgument: /);
    await words(["resume", runId, "--wait-id", wait.id, "--approve", "--by", "desk"]);
    expect(await words(["text", runId])).toBe("paid\n");
    expect(await refusal(["resume", runId, "--wait-id", wait.id, "--deny"])).toMatch(/^AlreadyDecided: /);
  });

  test("a denial carries its reason and principal, and an event its JSON", async () => {
    const { runId, wait } = await waiting("call pay");
    await words(["resume", runId, "--wait-id", wait.id, "--deny", "--payload", "too much", "--principal", "boss"]);
    expect(await words(["text", runId])).toContain("too much");
    expect((await json(["report", runId])).waits).toMatchObject([{ outcome: "denied", principal: "boss" }]);

    const other = await waiting('call wait_for_event {"event":"paid"}');
    await words(["resume", other.runId, "--event", "paid", "--payload", '{ "cents": 5 }', "--json"]);
    expect(await words(["text", other.runId])).toBe('{"cents":5}\n');
  });

  test("a stopped Run is an error to its reader, and a message starts the next one", async () => {
    const { runId } = await json(["dispatch", "echo", "stall"]);
    await words(["interrupt", runId, "--reason", "enough"]);
    expect(await run(["text", runId])).toMatchObject({
      exit: 1,
      stderr: expect.stringMatching(/^RunAborted: .*enough/),
    });
    const sent = await json(["send", runId, "go on", "--queue", "followUp"]);
    expect(await words(["text", sent.runId])).toBe("go on\n");
  });

  test("a reader that leaves early causes no error", async () => {
    const script = `set -o pipefail; "$0" "$1" ask echo - | head -c 1`;
    const stdin = "x".repeat(1 << 20);
    const result = await shell(["bash", "-c", script, process.execPath, CLI], { cwd, stdin });
    expect(result).toEqual({ exit: 0, stdout: "x", stderr: "" });
  });
});

describe("workflows", () => {
  const WORKFLOW = `kind: workflow
name: fan
steps:
  - id: each
    kind: foreach
    items: { $ref: input }
    steps:
      - { id: say, kind: agent, agent: { name: parrot, model: fake, tools: [pay] }, input: { $ref: item } }
`;
  const COPY = "kind: workflow\nname: copy\nsteps: [{ id: same, kind: map, value: { $ref: input } }]";

  beforeAll(async () => {
    await words(["publish", "-", "--alias", "fan"], { stdin: WORKFLOW });
    await words(["publish", "-", "--alias", "copy"], { stdin: COPY });
  });

  test.each([
    ['"plain words"', "plain words\n"],
    ['{"id":12345678901234567890123}', '{\n  "id": 12345678901234567890123\n}\n'],
    ["0", "0\n"],
    ["false", "false\n"],
    ["null", "null\n"],
  ])("ask prints the output %s", async (input, printed) => {
    expect(await words(["ask", "copy", input, "--json"])).toBe(printed);
  });

  test("a tree is listed, reported, traced and summed, and has its root's priority", async () => {
    const tenant = ["--tenant", "tree"];
    expect(await json(["ask", "fan", '["a","b"]', "--json", "--priority", "-10", ...tenant])).toEqual(["a", "b"]);
    const { runs: roots } = await json(["list", "--roots-only", ...tenant]);
    expect(roots).toMatchObject([{ specName: "fan" }]);
    const [{ runId }] = roots;
    const { runs: children } = await json(["list", "--parent-run-id", runId]);
    expect(children).toMatchObject(Array(2).fill({ specName: "parrot", parentRunId: runId }));
    expect(await lines(["records", children[0].runId, "--limit", "1"])).toMatchObject([{ priority: -10 }]);

    const report = await json(["report", runId]);
    expect(report).toMatchObject({ children: [], totals: { modelCalls: 2 }, own: { modelCalls: 0 } });
    expect((await json(["report", runId, "--child-depth", "1"])).children).toMatchObject([
      { input: "a" },
      { input: "b" },
    ]);

    const trace = await words(["trace", runId]);
    expect(JSON.parse(trace)).toMatchObject({ id: runId, outputs: { output: ["a", "b"] } });
    expect(trace.match(/"run_type": "llm"/g)).toHaveLength(2);

    expect(await json(["usage", "--group-by", "specName", ...tenant])).toMatchObject({
      runs: 3,
      usage: report.totals.usage,
      groups: [
        { group: "fan", modelCalls: 0 },
        { group: "parrot", modelCalls: 2 },
      ],
    });
    expect(await json(["usage", "--roots-only", ...tenant])).toMatchObject({ runs: 1, modelCalls: 0, groups: [] });
  });

  test("a child's approval is decided through the root", async () => {
    const [, runId] = /^RunWaiting: Run (\S+)/.exec(await refusal(["ask", "fan", '["call pay"]', "--json"]))!;
    expect((await json(["list", "--wait", "child"])).runs).toMatchObject([{ runId }]);
    await words(["resume", runId, "--wait-id", (await json(["status", runId])).waits[0].id, "--approve"]);
    await words(["stream", runId]);
    expect((await json(["answer", runId])).output).toEqual(["paid"]);
  });
});

describe("control characters", () => {
  const NASTY = "a\x1b]0;title\x07\x9b2J\rb\tc\nd";
  const SHOWN = "a\\u001b]0;title\\u0007\\u009b2J\\u000db\tc\nd\n";
  const env = { NODE_OPTIONS: "--import=data:text/javascript,process.stdout.isTTY=process.stderr.isTTY=true" };

  test("reach a pipe exactly, and a terminal as escapes", async () => {
    expect(await words(["ask", "echo", NASTY])).toBe(`${NASTY}\n`);
    expect(await words(["ask", "echo", NASTY], { env })).toBe(SHOWN);
    expect(await refusal(["ask", "echo", `fail ${NASTY}`], { env })).toContain(SHOWN);
  });

  test("are escaped in JSON, which still gives the same text", async () => {
    const { runId } = await json(["dispatch", "echo", `${NASTY}\u202e`]);
    await words(["text", runId]);
    const printed = await words(["answer", runId]);
    expect(printed).toMatch(/^[\n -~]+$/);
    expect(JSON.parse(printed).text).toBe(`${NASTY}\u202e`);
  });
});

describe("keys", () => {
  const tenantOf = async (secret: string) => {
    const { runId } = await json(["dispatch", "echo", "hi"], { env: { RUNNEL_KEY: secret } });
    return (await json(["status", runId])).scope.tenant;
  };

  test("a tenant key acts for its tenant until it is revoked, and a service key for the local one", async () => {
    const { id, secret } = await json(["keys", "create", "--tenant", "acme", "--name", "shop"]);
    const env = { RUNNEL_KEY: secret };
    expect(await tenantOf(secret)).toBe("acme");
    expect(await tenantOf((await json(["keys", "create", "--service", "--permissions", "run"])).secret)).toBe("local");
    expect(await refusal(["ask", "echo", "hi", "--tenant", "other"], { env })).toMatch(/^AccessDenied: /);

    const listed = await words(["keys", "list"]);
    expect(JSON.parse(listed)[0]).toMatchObject({ id, name: "shop", permissions: ["read", "run"] });
    expect(listed).not.toContain(secret);
    await words(["keys", "revoke", id]);
    expect(await refusal(["ask", "echo", "hi"], { env })).toMatch(/^Unauthenticated: /);
  });

  test("a token reads its own Thread only", async () => {
    const [own, other] = [await json(["dispatch", "echo", "mine"]), await json(["dispatch", "echo", "theirs"])];
    const env = { RUNNEL_KEY: (await json(["token", own.runId, "--ttl-seconds", "600"])).token };
    expect(await words(["text", own.runId], { env })).toBe("mine\n");
    expect(await refusal(["text", other.runId], { env })).toMatch(/^AccessDenied: /);
  });
});

test.each([
  ["--tenant", ["ask", "echo", "hi", "--tenant", ""]],
  ["--label", ["ask", "echo", "hi", "--label", "plain"]],
  ["--json", ["ask", "echo", "hi", "--json"]],
  ["--deadline-seconds", ["ask", "echo", "hi", "--deadline-seconds", "0"]],
  ["--priority", ["ask", "echo", "hi", "--priority", "-101"]],
  ["--child-depth", ["report", "x", "--child-depth", "-1"]],
  ["--group-by", ["usage", "--group-by", "model"]],
  ["--parent-run-id", ["list", "--parent-run-id", "x"]],
  ["--roots-only", ["list", "--roots-only", "--parent-run-id", "x"]],
  ["--after", ["stream", "x", "--after", "1.5"]],
  ["--since", ["list", "--since", "01/02/2024"]],
  ["--approve", ["resume", "x", "--approve", "--deny"]],
  ["--permissions", ["keys", "create", "--service", "--permissions", "write"]],
  ["--aliass", ["publish", "echo.yaml", "--aliass", "a"]],
])("a bad %s is one line that names it", async (flag, args) => {
  expect(await refusal(args)).toMatch(new RegExp(`^InvalidArgument: .*${flag}.*\\n$`));
});
