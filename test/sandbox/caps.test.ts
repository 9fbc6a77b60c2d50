import { existsSync } from "node:fs";
import { chmod, readFile, writeFile } from "node:fs/promises";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { until } from "../harness/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { isAlive, programsOf, stage } from "./stage.js";

const sandbox = { memoryMib: 64, tmpMib: 2, outputKib: 64 };
const failed = (pattern: RegExp) => ({ outcome: "error", result: expect.stringMatching(pattern) });

/** Anyone may enter it, so that only the jail can be what keeps a program out. */
async function openFolder(): Promise<string> {
  const { path, remove } = await scratchFolder();
  onTestFinished(remove);
  await chmod(path, 0o777);
  return path;
}

describe.runIf(process.platform === "linux")("a program", () => {
  test("gives the model what it returned and printed, and keeps nothing for the next", async () => {
    const { run, model } = await stage();
    const call = await run(`
      await require("node:fs/promises").writeFile("/tmp/note", "é");
      const { gzipSync } = await import("node:zlib");
      console.log("read", require("fs").readFileSync("note", "utf8"));
      console.error({ zipped: gzipSync("a").length > 0 });
      return { id: 2n ** 70n };`);
    const output = "read é\n{ zipped: true }\n";
    expect(call).toMatchObject({ outcome: "ok", result: { result: { id: 2n ** 70n }, output } });
    expect(model.requests[1].messages.at(-1)!.content).toContain('{"result":{"id":1180591620717411303424}');
    expect((await run(`return require("fs").readdirSync("/tmp")`)).result).toEqual({ result: [], output: "" });
  });

  // Each is bounded, so that it would do no harm if its cap failed.
  test.each([
    ["has a syntax error", "1;\nlet x = ;", /SyntaxError: Unexpected token ';'\n {2}at line 2: let x = ;/],
    ["throws", `console.log("so far");\nnull.x`, /TypeError: .*\n {2}at line 2\n\nIt printed:\nso far\n$/],
    ["returns a cycle", "const a = {}; a.a = a; return a", /circular structure/],
    ["waits for nothing", "await new Promise(() => {})", /nothing will ever settle/],
    ["exits", "process.exit(3)", /exited with status 3/],
    ["fills the heap", "const a = []; for (let i = 0; i < 300; i++) a.push(Array(131072).fill(i))", /64 MiB of memory/],
    [
      "fills Buffers",
      "const a = []; for (let i = 0; i < 300; i++) a.push(Buffer.alloc(1 << 20, 1))",
      /64 MiB of memory/,
    ],
    ["asks for one large Buffer", "Buffer.alloc(300 << 20, 1)", /64 MiB of memory/],
    ["forks", `try { require("child_process").spawnSync("/node", ["-v"]) } catch {}`, /tried to start a process/],
    ["floods its output", `for (let i = 0; i < 1e5; i++) console.log("x".repeat(99))`, /more than 64 KiB/],
    ["floods standard error", `for (let i = 0; i < 1e5; i++) require("fs").writeSync(2, "x".repeat(99))`, /64 KiB/],
    ["returns too much", `return "x".repeat(100_000)`, /more than 64 KiB/],
    [
      "sends too much",
      `for (let i = 0; i < 9; i++) require("fs").writeFileSync(3, "x".repeat(1 << 20))`,
      /passed 8 MiB/,
    ],
    ["garbles its channel", `require("fs").writeSync(3, "junk\\n")`, /wrote to the channel/],
    ["fills /tmp", `require("fs").writeFileSync("a", Buffer.alloc(3 << 20))`, /ENOSPC[^]*at most 2 MiB/],
    [
      "makes many files",
      `for (let i = 0; i < 2000; i++) require("fs").writeFileSync("f" + i, "")`,
      /ENOSPC[^]*1024 files/,
    ],
    ["writes outside /tmp", `require("fs").writeFileSync("/a", "")`, /EROFS[^]*only in \/tmp/],
  ])("that %s is an error that names the cause", async (_, code, cause) => {
    const { run } = await stage({}, { sandbox });
    expect(await run(code)).toMatchObject(failed(cause));
  });

  test("cannot start more than a few threads, whoever the executor is", async () => {
    const { run } = await stage({}, { sandbox: { memoryMib: 2048 } });
    const code = `for (let i = 0; i < 20; i++) new (require("worker_threads").Worker)("setTimeout(() => {}, 9000)", { eval: true })`;
    expect(await run(code)).toMatchObject(failed(/EAGAIN[^]*threads are capped/));
  });

  test("is stopped when it loops or sleeps, also while it claims to be waiting for a call", async () => {
    const read = (_, { signal }) => once(signal, "abort");
    const { run } = await stage({ read }, { sandbox: { timeoutSeconds: 1 } });
    const claim = `require("fs").writeSync(3, '{"asked":[{"name":"read","argumentsJson":"{}"}]}\\n');`;
    const loop = "for (const end = process.uptime() + 40; process.uptime() < end; );";
    const calls = await Promise.all(
      [loop, "await new Promise((wake) => setTimeout(wake, 40_000))", claim + loop].map(run),
    );
    expect(calls).toMatchObject(Array(3).fill(failed(/ran for more than 1 s \(sandbox.timeoutSeconds\)/)));
  });

  test("sees no file, variable or server of the host", async () => {
    const folder = await openFolder();
    await writeFile(join(folder, "planted"), "planted-secret", { mode: 0o644 });
    vi.stubEnv("PLANTED", "planted-secret");
    onTestFinished(() => void vi.unstubAllEnvs());
    let connections = 0;
    const server = createServer((socket) => (connections++, socket.destroy())).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const { port } = server.address() as any;

    const { run } = await stage();
    const noFiles = failed(/ENOENT[^]*none of the host's files/);
    expect(await run(`return require("fs").readFileSync("${folder}/planted", "utf8")`)).toMatchObject(noFiles);
    expect(await run(`require("fs").writeFileSync("${folder}/left", "")`)).toMatchObject(noFiles);
    expect((await run("return process.env")).result.result).toEqual({});
    // The guest empties process.env itself, so this looks at what the process was really given.
    const { start } = await stage({ read: () => new Promise(() => {}) });
    const resting = await start("await tools.read()");
    await resting.record("call_requested");
    const given = await readFile(`/proc/${programsOf()[0]}/environ`, "utf8");
    expect(given).toContain("MALLOC_ARENA_MAX");
    expect(given).not.toContain("planted-secret");

    const connect = `await require("events").once(require("net").connect(${port}, "127.0.0.1"), "connect")`;
    expect(await run(connect)).toMatchObject(failed(/ENETDOWN[^]*no network/));
    expect(await run(`await fetch("http://127.0.0.1:${port}")`)).toMatchObject(failed(/no network/));
    expect([connections, existsSync(join(folder, "left"))]).toEqual([0, false]);
  });

  test("dies on an interrupt, and leaves its slot to another tenant's before its own tenant's next", async () => {
    const { client, start } = await stage({}, { sandbox: { concurrency: 2 } });
    const sleeps = "await new Promise((wake) => setTimeout(wake, 25_000))";
    const first = await start(sleeps, "busy");
    const [pid] = await until(() => programsOf().length > 0 && programsOf());
    const second = await start(sleeps, "busy");
    await second.record("tool_call_started");
    expect((await (await start("return 1", "other")).settled()).toolCalls[0].outcome).toBe("ok");
    await until(() => String(programsOf()) === String([pid]));

    for (const run of [second, first]) {
      await client.interrupt(run.id, { scope: { tenant: "busy" } });
      expect(await run.settled()).toMatchObject({
        terminalState: "interrupted",
        toolCalls: [{ outcome: "cancelled" }],
      });
    }
    await until(() => !isAlive(pid));
  });
});

describe("publish refuses run_code, and says why,", () => {
  const refusal = (message: RegExp) => ({
    name: "SpecValidationError",
    problems: [{ path: "tools[0]", message: expect.stringMatching(message) }],
  });

  test("without the option", async () => {
    const { start } = await stage({}, { sandbox: false });
    await expect(start("1")).rejects.toMatchObject(refusal(/no executor has the `sandbox` option/));
  });

  test.runIf(process.platform === "linux").each([
    ["fails", "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1", /No permissions to create/],
    [
      "leaves out the filter",
      `for a; do shift; [ "$a" = --seccomp ] && a=--sync-fd; set -- "$@" "$a"; done; exec /usr/bin/bwrap "$@"`,
      /not confined: \["network"\]/,
    ],
  ])("where bubblewrap %s", async (_, script, message) => {
    const folder = await openFolder();
    await writeFile(join(folder, "bwrap"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { start } = await stage();
    await expect(start("1")).rejects.toMatchObject(refusal(message));
  });
});

test("a misspelt or impossible cap is refused", async () => {
  await expect(stage({}, { sandbox: { memoryMb: 64 } as any })).rejects.toThrow(/sandbox.*memoryMb/);
  await expect(stage({}, { sandbox: { timeoutSeconds: 0 } })).rejects.toThrow(/sandbox.timeoutSeconds/);
});
