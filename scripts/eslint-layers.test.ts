import { ESLint } from "eslint";
import tseslint from "typescript-eslint";
import { expect, test } from "vitest";

// These files are not on disk, so they have no types.
const eslint = new ESLint({ overrideConfig: tseslint.configs.disableTypeChecked });

async function brokenRules(filePath, code) {
  const [{ messages }] = await eslint.lintText(code, { filePath });
  return messages.map(({ ruleId }) => ruleId);
}

test.each([
  [
    "core/a/b.ts",
    `import "../errors.js"; import "../../gen/x.js"; import "zod"; export { createHash } from "node:crypto"`,
  ],
  ["core/a.ts", "export const time = new Date(0)"],
  ["services/log/a/b.ts", `import "../c.js"; import "../../../platform/logger.js"`],
  ["platform/storage/jetstream/a.ts", `import "nats"`],
  ["wiring/a.ts", `import "../services/log/a.js"`],
  ["cli/a.ts", `import "../wiring/a.js"; import "../sdk/index.js"`],
])("%s may hold: %s", async (file, code) => {
  expect(await brokenRules(file, code)).toEqual([]);
});

test.each([
  ["core/a.ts", `import "node:fs"`, "runnel/layers"],
  ["core/a.ts", `import "../platform/logger.js"`, "runnel/layers"],
  ["core/a.ts", `export { randomUUID } from "node:crypto"`, "no-restricted-imports"],
  ["core/a.ts", "Date.now()", "no-restricted-properties"],
  ["core/a.ts", "Math.random()", "no-restricted-properties"],
  ["core/a.ts", "new Date()", "no-restricted-syntax"],
  ["core/a.ts", "setTimeout(() => 1)", "no-restricted-globals"],
  ["services/log/a.ts", `export * from "../logs/a.js"`, "runnel/layers"],
  ["services/log/a.ts", `await import("../../sdk/index.js")`, "runnel/layers"],
  ["services/log/a.ts", `export type A = import("../../wiring/a.js").A`, "runnel/layers"],
  ["services/log/a.ts", `import "nats"`, "runnel/layers"],
  ["platform/a.ts", `import "../services/log/a.js"`, "runnel/layers"],
  ["sdk/a.ts", "export type A = any", "@typescript-eslint/no-explicit-any"],
])("%s may not hold: %s", async (file, code, rule) => {
  expect(await brokenRules(file, code)).toEqual([rule]);
});
