import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { scratchFolder } from "../test/servers/scratch-folder.js";
import { loadConfig } from "./config-file.js";

afterEach(() => vi.unstubAllEnvs());

/** No client is called here. */
async function providersOf(text?: string) {
  const folder = await scratchFolder();
  onTestFinished(folder.remove);
  const path = join(folder.path, "runnel.yaml");
  await writeFile(path, text ?? "");
  return (await loadConfig(text && path)).models.map(({ provider }) => provider);
}

test("a key in the environment serves its provider, unless the file names providers", async () => {
  vi.stubEnv("OPENAI_API_KEY", " ");
  expect(await providersOf()).toEqual([]);
  vi.stubEnv("ANTHROPIC_API_KEY", "a-key\n");
  expect(await providersOf()).toEqual(["anthropic"]);
  expect(await providersOf("concurrency: 2")).toEqual(["anthropic"]);
  expect(await providersOf("providers: [{ type: openai, baseUrl: 'http://127.0.0.1/v1' }]")).toEqual([undefined]);
});

test("a provider that cannot work is refused by its cause", async () => {
  await expect(providersOf("providers: [{ type: openai }]")).rejects.toThrow("Set OPENAI_API_KEY");
  await expect(providersOf("providers: [{ type: claude }]")).rejects.toThrow("anthropic");
  vi.stubEnv("OPENAI_API_KEY", "a-key");
  vi.stubEnv("OPENAI_BASE_URL", "localhost:1234");
  await expect(providersOf()).rejects.toThrow("OPENAI_BASE_URL must be");
});
