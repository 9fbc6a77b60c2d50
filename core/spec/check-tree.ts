import { patternAllowance } from "../json-schema-patterns.js";
import { faultsOfSchema } from "../json-schema.js";
import { stringifyJson } from "../json.js";
import { DELEGATION_DEPTH_MAX } from "../limits.js";
import type { Effect } from "./approval.js";
import { checkApprovals, type Gating, type Use } from "./check-approvals.js";
import { StepChecker, type Signature } from "./check-steps.js";
import { TOOL_NAME_RULE } from "./fields.js";
import { fieldsOf, isFields, itemsOf, type Fields } from "./loose.js";
import { BUILTIN_TOOL_NAMES, TOOL_NAME } from "./names.js";
import type { Problems } from "./problems.js";
import { shapeOfSchema } from "./schema-shape.js";
import { TEXT, type Shape } from "./shape.js";
import type { JsonSchema } from "./types.js";
import { at, briefly, quoted, suggestion } from "./wording.js";

/** What exists where a Spec will run. A list that is left out is not checked. */
export interface ValidationContext {
  /** `effect` is set only where the tool declared it. */
  tools?: readonly (string | { name: string; effect?: Effect; inputSchema?: JsonSchema })[];
  models?: readonly string[];
  /** The models that have a price. */
  pricedModels?: readonly string[];
  /** The runtime's own, which apply to every Spec. */
  approvalSelectors?: readonly string[];
}

/** One Spec of the tree. */
interface Member extends Gating {
  spec: Fields;
  /** The tools that an agent lists by name. A workflow has no such list. */
  granted?: Set<unknown>;
}

const isToolName = (name: unknown): name is string => typeof name === "string" && TOOL_NAME.test(name);

/** Checks what the schema cannot: how the parts of a Spec and its descendants bear on one another, and on the context. */
export function checkTree(
  document: unknown,
  isWorkflow: boolean,
  context: ValidationContext,
  problems: Problems,
): void {
  const checker = new TreeChecker(context, problems);
  checker.spec(document, isWorkflow, "", []);
  checkApprovals(checker.members, checker.uses, context.approvalSelectors ?? [], problems);
}

class TreeChecker {
  readonly members: Member[] = [];
  readonly uses: Use[] = [];
  readonly #tools: Map<string, { effect?: Effect; inputSchema?: JsonSchema }> | undefined;
  readonly #inputs = new Map<string, Shape>();
  /** By their text, as one child is often used in many places. */
  readonly #soundSchemas = new Map<string, Shape>();
  readonly #patterns = patternAllowance();
  readonly #models: Set<string> | undefined;
  readonly #priced: Set<string> | undefined;

  constructor(
    { tools, models, pricedModels }: ValidationContext,
    private readonly problems: Problems,
  ) {
    this.#tools = tools && new Map(tools.map((tool) => (typeof tool === "string" ? [tool, {}] : [tool.name, tool])));
    for (const name of BUILTIN_TOOL_NAMES) this.#tools?.set(name, { ...this.#tools.get(name), effect: "read" });
    this.#models = models && new Set(models);
    this.#priced = pricedModels && new Set(pricedModels);
  }

  /** `above` holds its ancestors, the nearest first. */
  spec(spec: unknown, isWorkflow: boolean, path: string, above: Member[]): Signature {
    if (!isFields(spec)) return {};
    if (above.length === DELEGATION_DEPTH_MAX + 1)
      this.problems.add(path, `children may be at most ${DELEGATION_DEPTH_MAX} levels deep`);
    const selectors = itemsOf(spec.approvalSelectors);
    const granted = isWorkflow ? undefined : new Set(itemsOf(spec.tools));
    const member: Member = { spec, path, selectors, selected: new Set(selectors), callable: new Set(), granted };
    this.members.push(member);
    const line = [member, ...above];
    if (!isWorkflow) return this.#agent(spec, path, line);
    const input = this.#schema(spec.inputSchema, at(path, "inputSchema"));
    const steps = new StepChecker(this.problems, {
      tool: (name, where) => this.#tool(name, where, line),
      child: (child, childIsWorkflow, where) => this.spec(child, childIsWorkflow, where, line),
    });
    return { input, output: steps.workflow(spec, input, path) };
  }

  #agent(spec: Fields, path: string, line: Member[]): Signature {
    this.#model(spec.model, at(path, "model"), line);
    const names = new Set<unknown>();
    for (const key of ["tools", "subagents"]) {
      itemsOf(spec[key]).forEach((entry, index) => {
        const here = at(path, key, index);
        const name = isFields(entry) ? entry.name : entry;
        if (isToolName(name) && names.has(name)) {
          if (isFields(entry)) this.problems.add(at(here, "name"), `another tool or subagent is named "${name}"`);
          else this.problems.add(here, "is already in the list");
        }
        names.add(name);
        if (isFields(entry)) this.#callable(entry, key === "tools", here, line);
        else if (key === "tools") this.#tool(entry, here, line);
      });
    }
    return {
      output: spec.outputSchema === undefined ? TEXT : this.#schema(spec.outputSchema, at(path, "outputSchema")),
    };
  }

  /** A child that the model sees as a tool. */
  #callable(child: Fields, isWorkflow: boolean, path: string, line: Member[]): void {
    const { name, description = "", inputSchema } = child;
    if (!isToolName(name)) this.problems.add(at(path, "name"), `${TOOL_NAME_RULE}, as the model calls it by name`);
    else if (BUILTIN_TOOL_NAMES.some((builtin) => builtin === name))
      this.problems.add(at(path, "name"), "is the name of a built-in tool");
    else for (const member of line) member.callable.add(name);
    if (typeof description === "string" && description.trim() === "")
      this.problems.add(at(path, "description"), "is required, as the model chooses what to call by it");
    if (isWorkflow && isFields(inputSchema) && inputSchema.type !== "object")
      this.problems.add(at(path, "inputSchema", "type"), 'must be "object" in a tool, as providers take no other');
    this.spec(child, isWorkflow, path, line);
  }

  #tool(name: unknown, path: string, line: Member[]): Signature {
    if (!isToolName(name)) return {};
    for (const member of line) member.callable.add(name);
    const lacking = line.find(({ granted }) => granted?.has(name) === false);
    if (lacking) {
      const parent = typeof lacking.spec.name === "string" ? `the agent ${quoted(lacking.spec.name)}` : "the agent";
      this.problems.add(path, `${parent} above does not have "${name}", and a child's tools are at most its parent's`);
    }
    if (!this.#tools) return {};
    const tool = this.#tools.get(name);
    if (!tool) {
      this.problems.add(path, `there is no tool "${name}"${suggestion(name, this.#tools, "tools")}`);
      return {};
    }
    this.uses.push({ name, path, effect: tool.effect, line });
    if (!this.#inputs.has(name)) this.#inputs.set(name, shapeOfSchema(tool.inputSchema));
    return { input: this.#inputs.get(name) };
  }

  #model(model: unknown, path: string, line: Member[]): void {
    const name = isFields(model) ? model.name : model;
    if (typeof name !== "string") return;
    const here = isFields(model) ? at(path, "name") : path;
    if (this.#models?.has(name) === false)
      return this.problems.add(here, `there is no model ${quoted(name)} (models: ${briefly(this.#models)})`);
    const capped = line.find(({ spec }) => fieldsOf(spec.limits).maxCost !== undefined);
    if (capped && this.#priced?.has(name) === false)
      this.problems.add(
        here,
        `${quoted(name)} has no price, so ${at(capped.path, "limits", "maxCost")} could not be kept`,
      );
  }

  #schema(schema: unknown, path: string): Shape {
    if (!isFields(schema)) return undefined;
    const text = stringifyJson(schema);
    if (this.#soundSchemas.has(text)) return this.#soundSchemas.get(text);
    const faults = faultsOfSchema(schema, this.#patterns);
    for (const { keys, message } of faults) this.problems.add(at(path, ...keys), message);
    if (faults.length === 0) this.#soundSchemas.set(text, shapeOfSchema(schema));
    return this.#soundSchemas.get(text);
  }
}
