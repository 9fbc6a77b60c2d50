import { existsSync } from "node:fs";
import { cp, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT, shell } from "../cli/shell.js";
import { Program } from "../harness/program.js";
import { scratchFolder } from "../servers/scratch-folder.js";

const INSTALL_MS = 600_000;
const folder = await scratchFolder();
const clone = join(folder.path, "runnel");
const { version, devDependencies } = JSON.parse(await readFile(join(ROOT, "package.json"), "utf8"));

async function output(cwd: string, ...command: string[]): Promise<string> {
  const env = { npm_config_prefer_offline: "true", npm_config_audit: "false", npm_config_fund: "false" };
  const { exit, stdout, stderr } = await shell(command, { cwd, env });
  expect(exit, `${command.join(" ")}\n${stdout}${stderr}`).toBe(0);
  expect(stderr).not.toContain("EBADENGINE");
  return stdout;
}

// A fresh clone of the working tree: nothing is installed, generated or built, and this one's dist/ is left alone.
beforeAll(async () => {
  const listed = await output(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const path of listed.split("\0"))
    if (path && existsSync(join(ROOT, path))) await cp(join(ROOT, path), join(clone, path));
  await output(clone, "git", "init", "--quiet");
  await output(clone, "git", "add", "--all");
  const settings = [
    "user.name=test",
    "user.email=test@example.com",
    "commit.gpgsign=false",
    "core.hooksPath=/dev/null",
  ];
  await output(clone, "git", ...settings.flatMap((setting) => ["-c", setting]), "commit", "--quiet", "-m", "Copy");
});

afterAll(folder.remove);

/** Of this build. The install from a git URL shows that a fresh clone builds by itself. */
async function packed(): Promise<string> {
  const flags = ["--json", "--ignore-scripts", "--pack-destination", folder.path];
  const [{ filename }] = JSON.parse(await output(ROOT, "npm", "pack", ...flags));
  return join(folder.path, filename);
}

test.concurrent.for([
  ["tarball", packed],
  ["git URL", async () => `git+file://${clone}`],
] as const)(
  "the package works when installed from a %s",
  { timeout: INSTALL_MS },
  async ([name, source], { onTestFinished }) => {
    const project = join(folder.path, name);
    const inProject = (command: string) => output(project, ...command.split(" "));
    await mkdir(project);
    await writeFile(join(project, "package.json"), "{}");
    const tools = ["tsx", ...(name === "tarball" ? ["typescript", "@types/node"] : [])].map(
      (tool) => `${tool}@${devDependencies[tool]}`,
    );
    await output(project, "npm", "install", await source(), "zod", ...tools);

    await cp(join(ROOT, "examples/first-agent.ts"), join(project, "first.mts"));
    expect(await inProject("npx --no -- tsx first.mts")).toBe("A1 has shipped.\n");
    // From a git URL npm packs the same files, so the rest would only be repeated.
    if (name === "git URL") return;
    expect(await inProject("npx --no -- tsc --noEmit --strict --module nodenext --types node first.mts")).toBe("");
    expect(await inProject("npx --no -- runnel --version")).toBe(`${version}\n`);
    expect(await inProject("node -p require('runnel-runtime/spec.schema.json').title")).toBe("Runnel Spec\n");

    // Serving also needs the files that are not code, and `list` needs PGlite's.
    const data = join(project, ".runnel");
    const dev = new Program([
      join(project, "node_modules/.bin/runnel"),
      "dev",
      "--demo",
      "--port",
      "0",
      "--data",
      data,
    ]);
    onTestFinished(async () => void (await dev.kill("SIGTERM")));
    await dev.start(/A1 has shipped\. \(/);
    const { runs } = JSON.parse(await inProject("npx --no -- runnel list --retry-seconds 60"));
    expect(runs).toMatchObject([{ specName: "demo", terminalState: "completed" }]);
  },
);
