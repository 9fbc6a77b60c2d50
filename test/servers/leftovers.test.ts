import { readdirSync } from "node:fs";
import { chmod } from "node:fs/promises";
import { expect, onTestFinished, test } from "vitest";
import { dockerRuns } from "./docker.js";
import { livingProcesses, startScript } from "./processes.js";
import { scratchFolder } from "./scratch-folder.js";
import { SERVER_VARIABLE } from "./test-database.js";

const usesLocalPrograms = process.env[SERVER_VARIABLE] && !(await dockerRuns());

test.runIf(usesLocalPrograms).each(["SIGTERM", "SIGKILL"])("test servers leave nothing after %s", async (signal) => {
  const { path, remove } = await scratchFolder();
  onTestFinished(remove);
  await chmod(path, 0o755);
  const { child, nextLine } = startScript(
    `import { execSync } from "node:child_process";
    import { startPostgres, startTestNats } from "./test/servers/index.js";
    process.env.TMPDIR = process.argv[1];
    const servers = [await startPostgres(), await startTestNats()];
    process.on("SIGTERM", () => servers.forEach((server) => server.stop()));
    console.log(execSync("pgrep -P " + process.pid).toString().replaceAll("\\n", " "));`,
    path,
  );
  const children = (await nextLine()).trim().split(" ").map(Number);
  expect(children.flatMap(livingProcesses).join()).toMatch(/postgres.*nats-server|nats-server.*postgres/);
  child.kill(signal);
  await expect.poll(() => children.flatMap(livingProcesses)).toEqual([]);
  expect(readdirSync(path)).toEqual([]);
});
