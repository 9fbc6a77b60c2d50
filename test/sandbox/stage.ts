import { readdirSync, readFileSync } from "node:fs";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { session, tool, type SessionOptions } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { Run, until } from "../harness/index.js";

type Body = (input: any, call: any) => unknown;

/** A session whose model runs its input as a program. Its tools are named after their effects. */
export async function stage(bodies: Record<string, Body> = {}, options: SessionOptions = {}, spec: object = {}) {
  const ran: string[] = [];
  const tools = Object.entries(bodies).map(([name, body]) =>
    tool({
      name,
      description: name,
      effect: name as "read",
      input: z.looseObject({}),
      run: (input, call) => (ran.push(`${name}${input.n ?? ""}`), body(input, call)),
    }),
  );
  const model = new FakeModel(({ messages }) => {
    const { role, content } = messages.at(-1)!;
    return role === "user" ? { toolCalls: [{ name: "run_code", arguments: { code: content } }] } : { text: "Done." };
  });
  const client = await session(model, { sandbox: true, tools, ...options });
  onTestFinished(async () => {
    await client.close();
    await until(() => programsOf().length === 0);
  });
  const agent = { name: "coder", model: "fake", tools: ["run_code", ...Object.keys(bodies)], ...spec };
  const start = async (code: string, tenant = "local") => {
    const scope = { tenant };
    const { hash } = await client.publish(agent, { scope });
    return new Run(client, (await client.dispatch(hash, { input: code, scope })).runId, scope);
  };
  /** Gives the `run_code` call as the report has it. */
  const run = async (code: string): Promise<any> => (await (await start(code)).settled()).toolCalls[0];
  return { client, model, ran, start, run };
}

function read(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function childrenOf(pid: number): number[] {
  const isChild = (other: string) => read(`/proc/${other}/status`).includes(`\nPPid:\t${pid}\n`);
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name) && isChild(name))
    .map(Number);
}

/** The Node processes that run programs for this executor. */
export const programsOf = (pid = process.pid): number[] =>
  childrenOf(pid).flatMap((child) =>
    read(`/proc/${child}/cmdline`).startsWith("/node\0") ? child : programsOf(child),
  );

export const isAlive = (pid: number): boolean => /^State:\t[^ZX]/m.test(read(`/proc/${pid}/status`));
