import { fileURLToPath } from "node:url";
import { defaultExclude, defineConfig } from "vitest/config";
import { THRIFTY_FLAGS } from "./test/harness/flags.js";

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** These change no global and mock no module, so a worker loads Runnel once for all of them. */
const SHARED = ["{core,sdk}/**/*.test.ts", "test/{cli,context,control,deploy,e2e,models,served,stored}/*.test.ts"];

const resolve = {
  alias: [
    { find: /^runnel-runtime$/, replacement: source("sdk/index.ts") },
    { find: /^runnel-runtime\/testing$/, replacement: source("sdk/testing.ts") },
  ],
};
const each = {
  execArgv: THRIFTY_FLAGS,
  testTimeout: 60_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 30_000 } },
};

export default defineConfig({
  test: {
    projects: [
      { resolve, test: { ...each, name: "shared", include: SHARED, isolate: false } },
      { resolve, test: { ...each, name: "alone", include: ["**/*.test.ts"], exclude: [...defaultExclude, ...SHARED] } },
    ],
    globalSetup: "test/servers/global-setup.ts",
    // Many tests wait for a Lease or a time-out, so there are more workers than a small machine has cores.
    maxWorkers: 3,
  },
});
