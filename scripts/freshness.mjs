// Tells whether node_modules/, gen/ and dist/ are up to date. Paths start at the project's root, where npm runs us.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/** No dependency needs its install script, and ours would build a second time. */
export const NPM_CI = ["ci", "--include=dev", "--ignore-scripts", "--no-dry-run", "--no-json"];

export const GENERATE_STAMP = "gen/.stamp";
export const BUILD_STAMP = "dist/.stamp";

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

export function isInstalled() {
  // npm writes this copy last, so an interrupted install has none.
  const record = "node_modules/.package-lock.json";
  if (!existsSync(record)) return false;
  const installed = readJson(record).packages;
  return Object.entries(readJson("package-lock.json").packages).every(
    ([path, wanted]) => path === "" || (installed[path] ? installed[path].version === wanted.version : wanted.optional),
  );
}

export function filesUnder(path) {
  if (!existsSync(path)) return [];
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path).flatMap((name) => filesUnder(join(path, name)));
}

export function sourceFiles() {
  return readJson("tsconfig.json")
    .include.flatMap(filesUnder)
    .filter((path) => !path.endsWith(".test.ts"));
}

export function generateInputs() {
  return fingerprint(["proto", "buf.yaml", "buf.gen.yaml", "scripts/generate.mjs", "package-lock.json"]);
}

export function buildInputs() {
  return (
    generateInputs() +
    fingerprint([...sourceFiles(), "tsconfig.json", "package.json", "scripts/build.mjs", "scripts/node-flags.mjs"])
  );
}

export function isCurrent(stamp, inputs) {
  return existsSync(stamp) && readFileSync(stamp, "utf8") === inputs;
}

function fingerprint(paths) {
  const hash = createHash("sha256");
  for (const path of paths.flatMap(filesUnder)) hash.update(`\0${path}\0`).update(readFileSync(path));
  return hash.digest("hex");
}
