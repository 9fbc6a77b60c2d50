import { afterAll, describe, expect, test } from "vitest";
import { openPostgres } from "../../platform/database/postgres.js";
import { createLogger } from "../../platform/logger.js";
import { runnel as command } from "../cli/shell.js";
import { calls, gate, sharedDeployment, TENANT, until, WIRINGS } from "../harness/index.js";
import { EVERYTHING, guardedServer, PLANTED, REDIRECT_URL } from "./servers.js";
import { waitOf } from "./stage.js";

const server = await guardedServer();
afterAll(server.close);
const scope = { tenant: TENANT, principal: "ann" };

describe("MCP servers in a config file", { timeout: 120_000 }, () => {
  const runnel = sharedDeployment(WIRINGS.at(-1)!, {
    env: { RUNNEL_LOG_LEVEL: "trace" },
    config: {
      concurrency: 2,
      mcp: { crm: { url: server.url, oauth: { redirectUrl: REDIRECT_URL } }, demo: EVERYTHING },
    },
  });
  const agentOf = (script: any, name = "crm") => {
    const agent = runnel.agent(script);
    return Object.assign(agent.spec, { tools: [{ kind: "mcp", name }] }) && agent;
  };

  test("an agent uses a program over stdio", async () => {
    const agent = agentOf([calls(["demo__echo", { message: "Hello." }]), { text: "Done." }], "demo");
    await agent.run();
    expect(agent.results).toEqual(["Echo: Hello."]);
  });

  test("a sign-in outlives its executor, and the tokens are in no Record, read model, log line or trace", async () => {
    const agent = agentOf([calls("crm__of_ann", "crm__tell", "crm__tell_file", "crm__tell_error"), { text: "Done." }]);
    const run = await agent.dispatch({ scope });
    const back = server.follow((await waitOf(run)).url!, "ann");
    expect((await runnel.client.list({ wait: "sign_in" })).runs).toMatchObject([{ runId: run.id }]);
    await runnel.programs.executor.restart();
    const env = { RUNNEL_ADDRESS: runnel.address, RUNNEL_KEY: runnel.key };
    const signedIn = await command(["sign-in", back, "--tenant", TENANT, "--principal", "ann"], { env });
    expect(JSON.parse(signedIn.stdout)).toEqual({ runIds: [run.id] });
    const report = await run.settled();
    const hidden = expect.stringMatching(/redacted|holds a secret/);
    expect(agent.results).toEqual(["This is ann.", hidden, hidden, hidden]);

    const seen: unknown[] = [report, await runnel.client.trace(run.id), await runnel.client.list(), runnel.output];
    seen.push(agent.requests.map(({ raw }) => raw));
    seen.push((await runnel.storage.read(run.id, 0)).commits.map(({ data }) => Buffer.from(data).toString("latin1")));
    if (runnel.databaseUrl) {
      const database = openPostgres(runnel.databaseUrl, createLogger("silent"));
      const dump = await database
        .query("select database_to_xml(true, false, '')::text", [])
        .finally(() => database.close());
      expect(JSON.stringify(dump)).toContain(run.id);
      seen.push(dump);
    }
    expect(JSON.stringify(seen)).not.toMatch(new RegExp(`${PLANTED}|${btoa(`Bearer ${PLANTED}`)}`));
  });

  test("two executors share the tokens, and spend a refresh token once", async () => {
    await runnel.addExecutor();
    const held = gate();
    const agent = agentOf([{ ...calls("crm__of_ann"), stall: held }, { text: "Done." }]);
    const runs = await Promise.all([1, 2, 3, 4].map(() => agent.dispatch({ scope })));
    await until(() => agent.requests.length === 4);
    server.access.clear();
    held.open();
    for (const run of runs) expect(await run.record("tool_call_finished")).toMatchObject({ result: "This is ann." });
    expect([server.grants, server.refused]).toEqual([["authorization_code", "refresh_token"], 0]);
  });

  test("erasing the tenant removes its tokens", async () => {
    expect(await runnel.storage.keys("mcp")).not.toEqual([]);
    await runnel.client.erase({ tenant: TENANT });
    expect(await runnel.storage.keys("mcp")).toEqual([]);
  });
});
