import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import * as errors from "../../core/errors.js";
import { FORMATS, patternAllowance } from "../../core/json-schema-patterns.js";
import {
  CALLS_PER_TURN_MAX,
  CONTENT_BYTES_MAX,
  DEFAULT_LIMITS,
  DELEGATION_DEPTH_MAX,
  MESSAGES_PER_RUN_MAX,
  MIB,
  SPEC_BYTES_MAX,
} from "../../core/limits.js";
import { SPEC_NESTING_MAX } from "../../core/spec/plain.js";
import { PROBLEMS_MAX } from "../../core/spec/problems.js";
import { agentSchema, specJsonSchema } from "../../core/spec/schema.js";
import { Client } from "../../sdk/client.js";
import { EXPORT_SETTINGS } from "../../wiring/exports.js";
import { PORTS, settingsFrom } from "../../wiring/settings.js";
import { ROOT, runnel } from "../cli/shell.js";
import { FENCE, filesIn, PAGES, read } from "./pages.js";

const SOURCE = ["core", "platform", "services", "wiring", "sdk", "cli"]
  .flatMap(filesIn)
  .filter((path) => path.endsWith(".ts") && !path.endsWith(".test.ts"))
  .map(read)
  .join("\n");

/** Fails when the pattern has stopped matching, so that a change of the code cannot empty a test. */
function found(text: string, pattern: RegExp): string[] {
  const names = [...text.matchAll(pattern)].map((match) => match[1]);
  expect(names, String(pattern)).not.toEqual([]);
  return names;
}

const unnamed = (page: string, names: string[]) =>
  names.filter((name) => !new RegExp(`\`${name}[\`( ]`).test(read(page)));

const prose = (page: string) => read(page).replace(FENCE, "");
const anchorOf = (heading: string) =>
  heading
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");

test.each([...PAGES, "CHANGELOG.md"])("the links of %s lead somewhere", (page) => {
  const links = [...prose(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => link);
  const broken = links.filter((link) => {
    const [file, anchor] = link.split("#");
    const path = file ? join(dirname(page), file) : page;
    if (!existsSync(join(ROOT, path))) return true;
    return (
      anchor !== undefined &&
      !found(prose(path), /^#+ (.+)/gm)
        .map(anchorOf)
        .includes(anchor)
    );
  });
  expect(broken).toEqual([]);
});

test("the README lists every page", () => {
  expect(PAGES.slice(1).filter((page) => !read("README.md").includes(`](${page})`))).toEqual([]);
});

test("the errors page has every error with its gRPC code, and no other", () => {
  const defined = Object.values(errors)
    .filter((Class) => Class !== errors.RunnelError)
    .map((Class: any) => new Class(""))
    .map(({ name, code }) => `\`${name}\` | ${code}`);
  expect(found(read("docs/errors.md"), /^\| (`\w+` \| [A-Z_]+) \|/gm).sort()).toEqual(defined.sort());
});

test("the errors page has every failure code, and no other", () => {
  const [ofModels] = found(SOURCE, /const FAILURE_CODES[^{]+(\{[^}]+)/g);
  const [ofSteps] = found(SOURCE, /function callFailureCode([^}]+)/g);
  const defined = [
    ...found(SOURCE, /(?:code: |failed\(\s*|stepFailure\(\s*[\w.]+,\s*)"([A-Z][a-z]\w+)"/g),
    ...found(ofModels + ofSteps, /"([A-Z]\w+)"/g),
  ];
  const [, section] = read("docs/errors.md").split("## Failure codes");
  expect(new Set(found(section, /^\| `(\w+)`/gm))).toEqual(new Set(defined));
});

test("the limits page has every limit, with its value", () => {
  const page = read("docs/limits.md");
  const figure = (value: number) => value.toLocaleString("en-US");
  for (const [name, value] of Object.entries(DEFAULT_LIMITS))
    expect(page).toContain(`| \`${name}\` | ${figure(value)} |`);
  expect(unnamed("docs/limits.md", found(SOURCE, /\blimit: "(\w+)"/g))).toEqual([]);
  expect(page).toContain(`| ${CONTENT_BYTES_MAX / MIB} MiB | \`contentBytes\``);
  expect(page).toContain(`| A Spec | ${SPEC_BYTES_MAX / MIB} MiB`);
  expect(page).toContain(`| ${figure(MESSAGES_PER_RUN_MAX)} | \`messagesPerRun\``);
  expect(page).toContain(`${CALLS_PER_TURN_MAX} tool calls`);
  expect(page).toContain(`| Levels of children below a root | ${DELEGATION_DEPTH_MAX} |`);
  expect(page).toContain(`| Lists and objects within one another | ${SPEC_NESTING_MAX} |`);
  expect(page).toContain(`in all the patterns of a Spec | ${figure(patternAllowance().left)} |`);
  expect(page).toContain(`the first ${figure(PROBLEMS_MAX)} problems`);
});

test("the operator's pages have every setting, port and config key", () => {
  const page = read("docs/settings.md");
  const variables = found(SOURCE, /^ {2}([A-Z]+_[A-Z_]+): (?:z\b|key|address)/gm);
  const direct = found(SOURCE, /(?:env\.|\{ )(RUNNEL_[A-Z_]+)(?: \||,.*= process\.env)/g);
  const [fileSchema] = found(read("wiring/config-file.ts"), /const fileSchema([^]+?)^\}\)/gm);
  const own = variables.filter((name) => !(name in EXPORT_SETTINGS));
  expect(unnamed("docs/settings.md", [...own, ...direct])).toEqual([]);
  expect(unnamed("docs/operating.md", found(fileSchema, /^ {2}(\w+):/gm))).toEqual([]);
  expect(unnamed("docs/traces.md", Object.keys(EXPORT_SETTINGS))).toEqual([]);
  for (const [name, value] of Object.entries(settingsFrom({})))
    if (!(name in EXPORT_SETTINGS)) expect(page).toContain(`| \`${name}\` | \`${value}\` |`);
  for (const [name, port] of Object.entries(PORTS))
    expect(read("docs/operating.md")).toContain(`| \`${name}\` | ${port} |`);
});

test("every Spec field, call, Record and command is on its page", async () => {
  expect(unnamed("docs/specs.md", Object.keys((agentSchema as any).shape))).toEqual([]);
  const { RunnelWorkflow, RunnelSteps, RunnelCondition } = specJsonSchema().$defs as any;
  const steps = RunnelSteps.items.oneOf;
  const keys = [RunnelWorkflow, RunnelCondition, ...steps].flatMap(({ properties }) => Object.keys(properties));
  expect(unnamed("docs/workflows.md", [...keys, ...steps.map(({ properties }) => properties.kind.const)])).toEqual([]);
  expect(unnamed("docs/children.md", Object.keys(FORMATS))).toEqual([]);
  const calls = [Client, Object.getPrototypeOf(Client)]
    .flatMap(({ prototype }) => Object.getOwnPropertyNames(prototype))
    .filter((name) => name !== "constructor");
  expect(unnamed("docs/calls.md", calls)).toEqual([]);
  const [body] = found(read("proto/runnel/v1/record.proto"), /oneof body \{([^}]+)/g);
  expect(unnamed("docs/records.md", found(body, /(\w+) =/g))).toEqual([]);
  const commands = found((await runnel(["--help"])).stdout, /^ {2}(?!help)([a-z][a-z-]*)/gm);
  expect(unnamed("docs/cli.md", commands)).toEqual([]);
});
