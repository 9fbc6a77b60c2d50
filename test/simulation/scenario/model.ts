import {
  ModelError,
  type ModelCall,
  type ModelClient,
  type ModelReply,
  type ModelRequest,
  type ModelToolCall,
} from "../../../core/model.js";
import { RUN_CODE } from "../../../core/program.js";
import type { ModelInvocation } from "../history.js";
import type { World } from "../world.js";
import { durationMs, invocationIn, watchSignal, work } from "./invocation.js";
import { codeOf } from "./programs.js";

export const EVENTS = ["paid", "shipped"];

/** Of every call whose usage is known. Sums of it are exact as numbers. */
export const CALL_COST = 0.25;
export const PRICES = { random: { input: 25_000, output: 0 } };

/** Half of them fit the schema. */
const answersWith = (words: string): string[] => [
  JSON.stringify({ n: 1, words }),
  `\`\`\`json\n${JSON.stringify({ n: 2, words })}\n\`\`\``,
  JSON.stringify({ n: words }),
  words,
];

function fittingCallOf({ random }: World, { tools }: ModelRequest) {
  const children = tools.filter(({ name }) => name.startsWith("spec"));
  const choice = children.length > 0 && random.chance(0.4) ? children : tools;
  const name = tools.length === 0 || random.chance(0.03) ? "invented" : random.pick(choice).name;
  const fitting = {
    n: random.int(1, 3),
    question: "Which?",
    task: "Help.",
    event: random.pick(EVENTS),
    seconds: random.pick([0, 0.01, 2]),
  };
  return { name, input: fitting };
}

function toolCallOf(world: World, request: ModelRequest): ModelToolCall {
  const { random } = world;
  const { name, input } = fittingCallOf(world, request);
  const fitting = name === RUN_CODE ? { code: codeOf(world, () => fittingCallOf(world, request)) } : input;
  return {
    // Real providers repeat ids, or send none.
    id: random.pick(["", "a", "a", "b", "a_2"]),
    name,
    arguments: random.chance(0.05) ? random.pick(['{"n":', "{}"]) : JSON.stringify(fitting),
  };
}

async function reply(world: World, invocation: ModelInvocation, call: ModelCall): Promise<ModelReply> {
  const { random } = world;
  const { request } = invocation;
  const hangs = random.chance(0.02);
  const signal = hangs || random.chance(0.3) ? watchSignal(world, invocation, call.signal) : undefined;
  const said = { text: "", reasoning: "" };
  for (let pieces = random.int(0, 3); pieces > 0; pieces--) {
    await work(world, random.spread(0.1, 20), signal);
    const field = random.chance(0.2) ? "reasoning" : "text";
    const piece = world.content("word");
    said[field] += piece;
    call.onDelta({ [field]: piece });
  }
  await work(world, hangs ? Infinity : durationMs(world), signal);

  if (random.chance(0.08))
    throw new ModelError(random.pick(["unavailable", "rate_limited"] as const), "Try later.", {
      retryAfterMs: random.pick([0, 0, 1500]),
    });
  if (random.chance(0.01)) throw new ModelError("quota", "Never again.");
  if (random.chance(0.03)) throw new ModelError("context_overflow", "Too long.");
  const isFirst = request.messages.at(-1)?.role === "user";
  const calls = random.chance(isFirst ? 0.8 : 0.35) ? random.pick([1, 1, 2, 3, 4]) : 0;
  const words = (random.chance(0.05) ? "" : said.text) + world.tag("end");
  return {
    text: calls === 0 && request.system.includes("JSON Schema") ? random.pick(answersWith(words)) : words,
    reasoning: said.reasoning,
    toolCalls: Array.from({ length: calls }, () => toolCallOf(world, request)),
    finishReason: random.chance(0.04) ? random.pick(["length", "refusal"] as const) : "stop",
    usage: random.chance(0.02) ? undefined : { input: 10, cacheRead: 0, cacheWrite: 0, output: 5, reasoning: 0 },
  };
}

/** Streams, stalls, fails, restates its words and asks for tools at random, mostly deaf to its signal. */
export function modelOf(world: World): ModelClient {
  return {
    async call(request, call) {
      const run = world.history.run(call.runId);
      const invocation = { request, ...invocationIn(world, run) };
      run.modelCalls.push(invocation);
      world.trace(() => `${run.label} calls the model`);
      try {
        return await reply(world, invocation, call);
      } finally {
        invocation.endMs = world.loop.nowMs;
        world.onMoment(run);
      }
    },
  };
}
