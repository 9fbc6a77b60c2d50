import { fieldsOf } from "./loose.js";
import type { Problems } from "./problems.js";
import { at, quoted, suggestion } from "./wording.js";

export const LOAD_SKILL = "load_skill";

/** As in `[refunds](skill:refunds)`, or bare. Prose has a space after its colon. */
const LINK = /(?<![\w-])skill:([\w-]+)/g;

/** A model that follows a dangling link would go on without instructions that it was meant to have. */
export function checkSkills(skills: unknown[], path: string, problems: Problems): void {
  const names = new Set<string>();
  skills.map(fieldsOf).forEach(({ name }, index) => {
    if (typeof name !== "string") return;
    if (names.has(name)) problems.add(at(path, index, "name"), `another skill is named ${quoted(name)}`);
    names.add(name);
  });
  skills.map(fieldsOf).forEach(({ body }, index) => {
    const linked = new Set(typeof body === "string" ? Array.from(body.matchAll(LINK), ([, name = ""]) => name) : []);
    const dangling = [...linked].filter((name) => !names.has(name));
    for (const name of dangling.slice(0, 10)) {
      const message = `links to ${quoted(name)}, which is not one of this agent's skills`;
      problems.add(at(path, index, "body"), message + suggestion(name, names, "skills"));
    }
  });
}
