import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^runnel-runtime$/, replacement: source("sdk/index.ts") },
      { find: /^runnel-runtime\/testing$/, replacement: source("sdk/testing.ts") },
    ],
  },
  test: {
    include: ["**/*.test.ts"],
    globalSetup: "test/servers/global-setup.ts",
    // Many tests wait for a Lease or a time-out, so there are more workers than a small machine has cores.
    maxWorkers: 4,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000 } },
  },
});
