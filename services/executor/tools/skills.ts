import { z } from "zod";
import { LOAD_SKILL } from "../../../core/spec/check-skills.js";
import type { Skill } from "../../../core/spec/types.js";
import { tool, type Tool } from "./tool.js";

const LOADER = tool({
  name: LOAD_SKILL,
  description: "Read the full instructions of one of your skills.",
  effect: "read",
  input: z.object({ name: z.string() }),
  run: () => undefined,
});

export const skillLoaderOf = (skills: readonly Skill[]): Tool => ({
  ...LOADER,
  run(input) {
    const { name } = input as { name: string };
    const skill = skills.find((known) => known.name === name);
    if (skill) return skill.body;
    throw new Error(`There is no such skill. Your skills: ${skills.map((known) => known.name).join(", ")}.`);
  },
});
