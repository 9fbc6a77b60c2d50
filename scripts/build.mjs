// Writes dist/. With --no-check it leaves type errors to `npm run typecheck`, which is much quicker.
// The build goes to a staging folder and changed files are then renamed into place, so that a program that is running
// from dist/ never meets a missing or half-written file.
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { build } from "esbuild";
import { tsImport } from "tsx/esm/api";
import * as freshness from "./freshness.mjs";
import { NODE_FLAGS } from "./node-flags.mjs";

const { BUILD_STAMP, GENERATE_STAMP, filesUnder, isCurrent } = freshness;
const WORK = "node_modules/.cache/runnel-build";
const STAGING = join(WORK, "staging");
const OUTPUT = join(STAGING, "dist");
const COMMAND = "dist/cli/main.js";
const SCHEMA = "dist/spec.schema.json";
const OTHER_BUILD_MS = 10 * 60_000;

function node(...args) {
  // Standard output may be npm's own, as in `npm pack --json`.
  const { status } = spawnSync(process.execPath, args, { stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

function generate() {
  const inputs = freshness.generateInputs();
  if (isCurrent(GENERATE_STAMP, inputs)) return;
  rmSync(GENERATE_STAMP, { force: true });
  node("scripts/generate.mjs");
  writeFileSync(GENERATE_STAMP, inputs);
}

function declare() {
  // tsc never deletes the output of a file that is gone, so another set of files starts afresh.
  const layoutStamp = join(STAGING, "layout");
  const layout = [
    ...["tsconfig.json", "scripts/build.mjs"].map((path) => readFileSync(path, "utf8")),
    ...freshness.sourceFiles(),
  ].join("\n");
  if (!isCurrent(layoutStamp, layout)) rmSync(STAGING, { recursive: true, force: true });
  mkdirSync(STAGING, { recursive: true });
  writeFileSync(layoutStamp, layout);
  const incremental = ["--incremental", "--tsBuildInfoFile", join(STAGING, "tsbuildinfo")];
  const check = process.argv.includes("--no-check") ? ["--noCheck"] : [];
  node("node_modules/typescript/bin/tsc", "--emitDeclarationOnly", "--outDir", OUTPUT, ...incremental, ...check);
}

/** Node takes longer to find and link some hundreds of modules than to run them. Libraries stay outside. */
async function bundle() {
  const { outputFiles } = await build({
    entryPoints: {
      "cli/main": "cli/main.ts",
      "sdk/index": "sdk/index.ts",
      "sdk/testing": "sdk/testing.ts",
      // Beside the chunk that starts it.
      "chunks/pglite-worker": "platform/database/pglite-worker.ts",
    },
    chunkNames: "chunks/[name]-[hash]",
    outdir: "dist",
    bundle: true,
    splitting: true,
    packages: "external",
    format: "esm",
    platform: "node",
    target: "node20.19",
    write: false,
  });
  return outputFiles.map(({ path, text }) => [relative(".", path), text]);
}

// Both a shell script and a module, since not every `env` can pass Node a flag.
const LAUNCHER = `#!/bin/sh\n":" //; exec node ${NODE_FLAGS.join(" ")} "$0" "$@"\n`;

function place(path, text) {
  if (path === COMMAND) text = text.replace(/^#!.*\n/, () => LAUNCHER);
  if (isCurrent(path, text)) return;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.new`, text, { mode: path === COMMAND ? 0o755 : 0o644 });
  renameSync(`${path}.new`, path);
}

const { lockFolder } = await tsImport("../platform/servers/folder-lock.ts", import.meta.url);
const lock = await lockFolder(WORK, OTHER_BUILD_MS);

console.error("Building Runnel");
generate();
const inputs = freshness.buildInputs();
declare();
const { specJsonSchema } = await tsImport("../core/spec/schema.ts", import.meta.url);
const files = new Map([
  ...filesUnder(OUTPUT).map((path) => [relative(STAGING, path), readFileSync(path, "utf8")]),
  // Chunks come before the entries that name them.
  ...(await bundle()).sort(([a], [b]) => Number(b.includes("chunks")) - Number(a.includes("chunks"))),
  [SCHEMA, `${JSON.stringify(specJsonSchema(), null, 2)}\n`],
]);

rmSync(BUILD_STAMP, { force: true });
for (const [path, text] of files) place(path, text);
for (const path of filesUnder("dist")) if (!files.has(path)) rmSync(path);
place(BUILD_STAMP, inputs);
await lock.close();
