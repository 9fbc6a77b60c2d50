import { sandboxSchema } from "../../services/executor/sandbox/options.js";
import { loadConfig } from "../../wiring/config-file.js";
import { prepareExecutor } from "../../wiring/executor.js";
import { runCodeOrWhyNot } from "../../wiring/sandbox.js";
import { ok, problem, type Finding } from "./findings.js";

/** It is read as an executor would read it, so the module that it names is imported. */
export async function* checkConfig(path: string | undefined): AsyncIterable<Finding> {
  const { models, options } = await loadConfig(path);
  if (path === undefined && models.length === 0) {
    yield problem("An executor here would serve nothing.", "Set RUNNEL_CONFIG, or else a provider's key.");
    return;
  }
  prepareExecutor(models, options);
  yield ok(
    `${path ?? "The environment"} gives ${models.length} model client(s) and ${options.tools?.length ?? 0} tool(s).`,
  );
  const caps = sandboxSchema.parse(options.sandbox);
  if (!caps) return;
  const runCode = runCodeOrWhyNot(caps);
  yield typeof runCode === "string"
    ? problem(
        `There is no \`run_code\`: ${runCode}`,
        "Install bubblewrap, and allow user namespaces: see docs/sandbox.md.",
      )
    : ok("The sandbox works.");
}
