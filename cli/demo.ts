import { relative } from "node:path";
import { z } from "zod";
import { stringifyJson } from "../core/json.js";
import type { ModelClient, ModelReply, ModelRequest } from "../core/model.js";
import { agent } from "../sdk/agent.js";
import type { Client } from "../sdk/client.js";
import { connect } from "../sdk/connect.js";
import type { RunRecord } from "../sdk/records.js";
import { session } from "../sdk/session.js";
import { tool } from "../services/executor/tools/tool.js";
import type { Config } from "../wiring/config-file.js";
import { clientTlsIn, tlsSettingsFrom } from "../wiring/tls.js";
import { DATA_DIR } from "./flags.js";
import { printWords } from "./print.js";

const MODEL = "demo-scripted";
const QUESTION = "Where is order A1?";

const lookupOrder = tool({
  name: "demo_lookup_order",
  description: "Find an order by its id.",
  effect: "read",
  input: z.object({ orderId: z.string() }),
  run: ({ orderId }) => `Order ${orderId} has shipped.`,
});

function scriptedReply({ messages }: ModelRequest): ModelReply {
  const usage = (input: number, output: number) => ({ input, output, cacheRead: 0, cacheWrite: 0, reasoning: 0 });
  const { role, content = "" } = messages.at(-1) ?? {};
  if (role === "tool") return { text: `${content} (This reply is scripted.)`, usage: usage(160, 14) };
  const [orderId] = /\b[A-Z]\d{1,9}\b/i.exec(content) ?? [];
  if (!orderId) return { text: "I am scripted, and only look up orders. Name one, such as A1.", usage: usage(120, 18) };
  const call = { id: "", name: lookupOrder.name, arguments: stringifyJson({ orderId }) };
  return { text: "", toolCalls: [call], usage: usage(120, 18) };
}

const model: ModelClient = { models: [MODEL], call: async (request) => scriptedReply(request) };

/** The demo's names are its own, so that it can be served beside anything. */
export function withDemo({ models, options }: Config): Config {
  const tools = [...(options.tools ?? []), lookupOrder];
  const prices = { [MODEL]: { input: 3, output: 15 }, ...options.prices };
  return { models: [...models, model], options: { ...options, tools, prices } };
}

function detailOf(record: RunRecord): string {
  switch (record.type) {
    case "run_admitted":
      return stringifyJson(record.input);
    case "model_call_started":
      return `Turn ${record.turn}`;
    case "model_call_finished":
      return (
        record.toolCalls.map((call) => `asks for ${call.name} ${stringifyJson(call.arguments)}`).join() || "answers"
      );
    case "tool_call_started":
      return record.name;
    case "tool_call_finished":
      return stringifyJson(record.result);
    case "run_settled":
      return record.terminalState;
    default:
      return "";
  }
}

async function showRun(client: Client): Promise<string> {
  const spec = agent("demo").instructions("Help with orders.").model(MODEL).tools(lookupOrder).build();
  await client.publish(spec, { alias: "demo" });
  const { runId } = await client.dispatch("demo", { input: QUESTION });
  printWords(`The demo's model is scripted, and its tokens and prices are made up.\n\nRun ${runId}`);
  for await (const record of client.stream(runId)) {
    printWords(`${String(record.seq).padStart(3)}  ${record.type.padEnd(21)}${detailOf(record)}`.trimEnd());
    // A config file's selectors and policy apply to the demo too.
    if (record.type === "wait_opened") break;
  }
  const [{ text, finished }, { totals, failure }] = await Promise.all([client.answer(runId), client.report(runId)]);
  printWords(`\nAnswer  ${finished ? text : `None. ${failure?.message ?? "`status` shows where the Run stands."}`}`);
  printWords(`Tokens  ${totals.usage.input} in, ${totals.usage.output} out`);
  printWords(`Cost    ${totals.cost === null ? "unknown" : `$${totals.cost}`}`);
  return runId;
}

export async function demoInMemory(): Promise<void> {
  const { models, options } = withDemo({ models: [], options: {} });
  const client = await session(models, options);
  await showRun(client).finally(() => client.close());
}

const shellWord = (word: string): string => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** In a clone or a project's node_modules, `runnel` is not on PATH. */
function ownCommand(): string {
  const path = process.argv[1] ?? "";
  const near = relative(".", path);
  return shellWord(near.startsWith("..") ? path : `./${near}`);
}

export async function demoOn({ address, key }: { address: string; key: string }, dataDir: string): Promise<void> {
  const tls = clientTlsIn(tlsSettingsFrom(process.env));
  const client = connect(address, { key, tls, scope: { tenant: "local" } });
  const runId = await showRun(client).finally(() => client.close());
  const data = dataDir === DATA_DIR ? "" : ` --data ${shellWord(dataDir)}`;
  const next = [`ask demo "Where is order B2?"${data}`, `report ${runId}${data}`, `list${data}`, "--help"];
  printWords(`\nRunnel keeps serving until you press Ctrl-C. In another terminal, in this folder, try:`);
  for (const words of next) printWords(`  ${ownCommand()} ${words}`);
}
