import { patternAllowance } from "../json-schema-patterns.js";
import { faultsOfSchema } from "../json-schema.js";
import { stringifyJson } from "../json.js";
import { DELEGATION_DEPTH_MAX } from "../limits.js";
import { RUN_CODE } from "../program.js";
import type { Effect } from "./approval.js";
import { canonical } from "./canonical.js";
import { checkApprovals, type Gating, type Use } from "./check-approvals.js";
import { checkHttpTool } from "./check-http.js";
import { checkSkills, LOAD_SKILL } from "./check-skills.js";
import { StepChecker, type Signature } from "./check-steps.js";
import { TOOL_NAME_RULE } from "./fields.js";
import { effectOfHttp } from "./http-tool.js";
import { fieldsOf, isFields, itemsOf, type Fields } from "./loose.js";
import { mcpToolName, type McpTools } from "./mcp-tools.js";
import { BUILTIN_TOOL_NAMES, TOOL_NAME } from "./names.js";
import { narrow, type Permitted } from "./narrow.js";
import { isNameFrom, outsideToolIn, type OutsideTool } from "./outside-tools.js";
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
  /** Asked of a model that `pricedModels` does not hold. */
  hasListPrice?: (model: string) => boolean;
  /** The runtime's own, which apply to every Spec. */
  approvalSelectors?: readonly string[];
  /** The operator's MCP servers. */
  mcpServers?: readonly string[];
  /** Which of `tools` the tenant may use; all unless set. */
  permitted?: Permitted;
  /** The tools that an executor was told to serve and cannot, each with the reason. */
  withheldTools?: ReadonlyMap<string, string>;
}

/** One Spec of the tree. */
interface Member extends Gating {
  spec: Fields;
  /** The tools that an agent lists by name. A workflow has no such list. */
  granted?: Set<unknown>;
  outside: OutsideTool[];
}

const isToolName = (name: unknown): name is string => typeof name === "string" && TOOL_NAME.test(name);

const isBuiltin = (name: string): boolean => BUILTIN_TOOL_NAMES.some((builtin) => builtin === name);

function notAbove({ spec }: Member, name: string): string {
  const parent = typeof spec.name === "string" ? `the agent ${quoted(spec.name)}` : "the agent";
  return `${parent} above does not have "${name}", and a child's tools are at most its parent's`;
}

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
  readonly #httpInputs = new Map<OutsideTool, Shape>();
  /** By their text, as one child is often used in many places. */
  readonly #soundSchemas = new Map<string, Shape>();
  readonly #patterns = patternAllowance();
  readonly #models: Set<string> | undefined;
  readonly #isPriced: ((model: string) => boolean) | undefined;
  readonly #servers: readonly string[] | undefined;
  readonly #permitted: Permitted | undefined;
  readonly #withheld: ReadonlyMap<string, string>;

  constructor(
    { tools, models, mcpServers, pricedModels, hasListPrice, permitted, withheldTools = new Map() }: ValidationContext,
    private readonly problems: Problems,
  ) {
    this.#tools = tools && new Map(tools.map((tool) => (typeof tool === "string" ? [tool, {}] : [tool.name, tool])));
    for (const name of BUILTIN_TOOL_NAMES) this.#tools?.set(name, { ...this.#tools.get(name), effect: "read" });
    this.#servers = mcpServers;
    this.#permitted = permitted;
    this.#withheld = new Map([[RUN_CODE, "no executor has the `sandbox` option"], ...withheldTools]);
    this.#models = models && new Set(models);
    const priced = pricedModels && new Set(pricedModels);
    this.#isPriced = priced && ((model) => priced.has(model) || hasListPrice?.(model) === true);
  }

  /** `above` holds its ancestors, the nearest first. */
  spec(spec: unknown, isWorkflow: boolean, path: string, above: Member[]): Signature {
    if (!isFields(spec)) return {};
    if (above.length === DELEGATION_DEPTH_MAX + 1)
      this.problems.add(path, `children may be at most ${DELEGATION_DEPTH_MAX} levels deep`);
    const selectors = itemsOf(spec.approvalSelectors);
    const granted = isWorkflow ? undefined : new Set(itemsOf(spec.tools));
    const selected = new Set(selectors);
    const member: Member = { spec, path, selectors, selected, callable: new Set(), granted, outside: [] };
    this.members.push(member);
    const line = [member, ...above];
    if (!isWorkflow) return this.#agent(spec, path, line);
    this.#entries(spec, true, path, line);
    const input = this.#schema(spec.inputSchema, at(path, "inputSchema"));
    const steps = new StepChecker(this.problems, {
      tool: (name, where) => this.#stepTool(name, where, line),
      child: (child, childIsWorkflow, where) => this.spec(child, childIsWorkflow, where, line),
    });
    return { input, output: steps.workflow(spec, input, path) };
  }

  #agent(spec: Fields, path: string, line: Member[]): Signature {
    this.#model(spec.model, at(path, "model"), line);
    itemsOf(fieldsOf(spec.model).fallbacks).forEach((model, index) =>
      this.#model(model, at(path, "model", "fallbacks", index), line),
    );
    this.#entries(spec, false, path, line);
    checkSkills(itemsOf(spec.skills), at(path, "skills"), this.problems);
    return {
      output: spec.outputSchema === undefined ? TEXT : this.#schema(spec.outputSchema, at(path, "outputSchema")),
    };
  }

  #entries(spec: Fields, isWorkflow: boolean, path: string, line: Member[]): void {
    const names = new Set<unknown>();
    const places = new Map<string, string>();
    for (const key of isWorkflow ? ["tools"] : ["tools", "subagents"]) {
      itemsOf(spec[key]).forEach((entry, index) => {
        const here = at(path, key, index);
        const name = isFields(entry) ? entry.name : entry;
        const where = isFields(entry) ? at(here, "name") : here;
        if (isToolName(name) && names.has(name))
          this.problems.add(
            where,
            isFields(entry) ? `another tool or subagent is named "${name}"` : "is already in the list",
          );
        else if (name === LOAD_SKILL && itemsOf(spec.skills).length > 0)
          this.problems.add(where, "is the name of the tool that loads skills");
        names.add(name);
        if (isToolName(name)) places.set(name, where);
        const outside = key === "tools" ? outsideToolIn(entry) : undefined;
        if (outside) this.#outside(outside, here, line);
        else if (isWorkflow) return;
        else if (!isFields(entry) && key === "tools") this.#tool(entry, here, line);
        else if (isFields(entry) && (key !== "tools" || (entry.kind ?? "workflow") === "workflow"))
          this.#callable(entry, key === "tools", here, line);
      });
    }
    this.#apartFromServers(places, line[0]?.outside ?? []);
  }

  /** Otherwise a server could take a tool's calls, and decide their effect, by listing one of its name. */
  #apartFromServers(places: Map<string, string>, outside: OutsideTool[]): void {
    const servers = new Map(outside.flatMap((entry) => (entry.kind === "mcp" ? [[entry.name, entry]] : [])));
    for (const [name, path] of places) {
      const server = servers.get(name.split("__")[0] ?? "");
      if (server && isNameFrom(server, name))
        this.problems.add(path, `could also be the name of a tool of the MCP server "${server.name}"`);
    }
  }

  #outside(entry: OutsideTool, path: string, line: Member[]): void {
    const { name } = entry;
    if (isBuiltin(name)) this.problems.add(at(path, "name"), "is the name of a built-in tool");
    line[0]?.outside.push(entry);
    const text = canonical(entry);
    const lacking = line.find(({ granted, outside }) => granted && !outside.some((it) => canonical(it) === text));
    if (lacking) this.problems.add(path, notAbove(lacking, name));
    for (const member of line) member.callable.add(name);
    if (entry.kind === "a2a") this.uses.push({ name, path, effect: entry.effect, line });
    if (entry.kind === "mcp") this.#mcp(entry, path, line);
    if (entry.kind !== "http") return;
    checkHttpTool(entry, path, this.problems);
    this.#httpInputs.set(entry, this.#schema(entry.inputSchema, at(path, "inputSchema")));
    this.uses.push({ name, path, effect: effectOfHttp(entry), line });
  }

  #mcp({ name, url, tools = [] }: McpTools, path: string, line: Member[]): void {
    const names = tools.map((tool) => mcpToolName(name, tool));
    for (const member of line) for (const tool of names) member.callable.add(tool);
    if (url) return;
    const mayUse = (server: string) => this.#permitted?.(`${server}__`, true) !== false;
    if (!mayUse(name)) this.problems.add(at(path, "name"), `this tenant is not permitted the MCP server "${name}"`);
    else if (this.#servers?.includes(name) === false) {
      const hint = suggestion(name, new Set(this.#servers.filter(mayUse)), "servers");
      this.problems.add(at(path, "name"), `there is no MCP server "${name}"${hint}`);
    } else {
      for (const [index, tool] of names.entries())
        if (narrow(tool, { offered: {}, permitted: this.#permitted, granted: true }) === "not permitted")
          this.problems.add(at(path, "tools", index), `this tenant is not permitted the tool "${tool}"`);
    }
  }

  #stepTool(name: unknown, path: string, line: Member[]): Signature {
    const entry = isToolName(name) ? line[0]?.outside.find((it) => isNameFrom(it, name)) : undefined;
    return entry ? { input: this.#httpInputs.get(entry) } : this.#tool(name, path, line);
  }

  /** A child that the model sees as a tool. */
  #callable(child: Fields, isWorkflow: boolean, path: string, line: Member[]): void {
    const { name, description = "", inputSchema } = child;
    if (!isToolName(name)) this.problems.add(at(path, "name"), `${TOOL_NAME_RULE}, as the model calls it by name`);
    else if (isBuiltin(name)) this.problems.add(at(path, "name"), "is the name of a built-in tool");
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
    const tool = narrow(name, {
      offered: this.#tools ? this.#tools.get(name) : {},
      permitted: isBuiltin(name) ? undefined : this.#permitted,
      granted: !lacking,
    });
    if (lacking) this.problems.add(path, notAbove(lacking, name));
    if (tool === "not permitted") this.problems.add(path, `this tenant is not permitted the tool "${name}"`);
    else if (tool === "not offered" && this.#withheld.has(name))
      this.problems.add(path, `"${name}" is not served, as ${this.#withheld.get(name)}`);
    else if (tool === "not offered") {
      const known = [...(this.#tools?.keys() ?? [])].filter((it) => this.#permitted?.(it) !== false);
      this.problems.add(path, `there is no tool "${name}"${suggestion(name, new Set(known), "tools")}`);
    }
    if (typeof tool === "string" || !this.#tools) return {};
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
    if (capped && this.#isPriced?.(name) === false)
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
