import { z } from "zod";
import { CallLost, tool, type Tool, type ToolContext } from "../../../services/executor/tools/tool.js";
import type { ToolInvocation } from "../history.js";
import type { World } from "../world.js";
import { durationMs, invocationIn, watchSignal, work } from "./invocation.js";

const input = z.object({ n: z.number() });

/** One tool of every kind. They are defined once, as that takes longer than a simulation. */
function toolsDescribedAs(description: string): Tool[] {
  return (["read", "write", "destructive"] as const).flatMap((effect) =>
    (["retry", "report", "ask"] as const).flatMap((onCrash) =>
      [true, false].map((interruptible) => {
        const name = `${effect}_${onCrash}_${interruptible ? "stops" : "finishes"}`;
        return tool({ name, description, effect, onCrash, interruptible, input, run() {} });
      }),
    ),
  );
}

export const TOOLS = toolsDescribedAs("Works.");
export const isServed = (name: string): boolean => TOOLS.some((tool) => tool.name === name);
/** As after an upgrade, which voids approvals. */
const REDEFINED = toolsDescribedAs("Works otherwise.");

export const callNumberOf = (callId: string): number => Number(callId.split(":").at(-1));

async function runTool(world: World, tool: Tool, context: ToolContext): Promise<string> {
  const { random } = world;
  const run = world.history.run(context.runId);
  const hangs = random.chance(0.04);
  const ms = hangs ? Infinity : durationMs(world);
  const heedsSignal = random.chance(0.6);
  const invocation: ToolInvocation = { tool, call: callNumberOf(context.id), hangs, ...invocationIn(world, run) };
  const signal = heedsSignal || ms > 1000 ? watchSignal(world, invocation, context.signal) : undefined;
  run.toolCalls.push(invocation);
  world.trace(() => `${run.label} call ${invocation.call} runs ${tool.name} for ${ms.toFixed(1)} ms`);
  world.onMoment(run);
  try {
    await work(world, ms, heedsSignal ? signal : undefined);
    world.onMoment(run);
    if (random.chance(0.15)) throw new Error("It broke.");
    if (random.chance(0.06)) throw new CallLost("Its answer was lost.");
    return (invocation.returned = world.content("result"));
  } finally {
    invocation.endMs = world.loop.nowMs;
  }
}

export function toolsOf(world: World): Tool[] {
  const tools = world.random.chance(0.15) ? REDEFINED : TOOLS;
  return tools.map((tool) => ({ ...tool, run: (_, context) => runTool(world, tool, context) }));
}
