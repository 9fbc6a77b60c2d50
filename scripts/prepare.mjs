// npm runs this after an install in a clone, before it packs, and when the package is installed from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { isInstalled, NPM_CI } from "./freshness.mjs";

const toStderr = { stdio: ["ignore", 2, 2] };

if (["pack", "publish"].includes(process.env.npm_command) && !isInstalled()) execFileSync("npm", NPM_CI, toStderr);

if (existsSync("node_modules/typescript"))
  execFileSync(process.execPath, ["scripts/build.mjs", "--no-check"], toStderr);
else console.error("Runnel was not built, as its development dependencies were left out.");
