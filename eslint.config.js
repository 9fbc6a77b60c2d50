import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import tseslint from "typescript-eslint";
import { layers } from "./scripts/eslint-layers.mjs";

const SOURCE = ["{core,platform,services,wiring,sdk,cli}/**/*.ts"];
const TESTS = ["**/*.test.ts"];

const IMPURE = "core/ has no I/O, clock, timers or randomness. Take the value as an argument.";
const IMPURE_GLOBALS = [
  ...["setTimeout", "setInterval", "setImmediate", "queueMicrotask", "performance"],
  ...["crypto", "process", "fetch", "console", "globalThis", "global"],
];
const IMPURE_SYNTAX = [
  "NewExpression[callee.name='Date'][arguments.length=0]",
  "CallExpression[callee.name='Date']",
  "ImportExpression",
];

export default defineConfig(
  globalIgnores(["dist", "gen", ".runnel"]),
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    rules: {
      // Node's globals are not listed here, and tsc finds unknown names in the source.
      "no-undef": "off",
      "@typescript-eslint/no-explicit-any": "off",
      "@typescript-eslint/no-unused-vars": [
        "error",
        { argsIgnorePattern: "^_", varsIgnorePattern: "^_", ignoreRestSiblings: true },
      ],
    },
  },
  {
    files: SOURCE,
    ignores: TESTS,
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    plugins: { runnel: { rules: { layers } } },
    rules: {
      "runnel/layers": "error",
      "@typescript-eslint/no-explicit-any": "error",
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
      // An async method with no await is how an implementation of a port turns a throw into a rejection.
      "@typescript-eslint/require-await": "off",
    },
  },
  {
    files: ["core/**/*.ts"],
    ignores: TESTS,
    rules: {
      "no-restricted-globals": ["error", ...IMPURE_GLOBALS.map((name) => ({ name, message: IMPURE }))],
      "no-restricted-syntax": ["error", ...IMPURE_SYNTAX.map((selector) => ({ selector, message: IMPURE }))],
      "no-restricted-properties": [
        "error",
        { object: "Date", property: "now", message: IMPURE },
        { object: "Math", property: "random", message: IMPURE },
        { object: "AbortSignal", property: "timeout", message: IMPURE },
      ],
      "no-restricted-imports": [
        "error",
        { name: "node:crypto", allowImportNames: ["createHash", "createHmac", "hash"], message: IMPURE },
      ],
    },
  },
);
