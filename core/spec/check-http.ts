import { argumentsOf, hasBody, placesOf, unplacedArgumentsOf, type HttpTool } from "./http-tool.js";
import { isFields, itemsOf } from "./loose.js";
import type { Problems } from "./problems.js";
import { at, quoted, suggestion } from "./wording.js";

/** Refuses a tool whose request would not be the one that its author has in mind. */
export function checkHttpTool(tool: HttpTool, path: string, problems: Problems): void {
  const { method = "GET", inputSchema, body, bodyType, url, query = {} } = tool;
  const add = (keys: PropertyKey[], message: string) => problems.add(at(path, ...keys), message);
  if (inputSchema && inputSchema.type !== "object")
    add(["inputSchema", "type"], 'must be "object" in a tool, as providers take no other');
  if (method === "GET" && (body !== undefined || bodyType)) add(["method"], "must be set, as a GET has no body");
  if (bodyType === "form" && body !== undefined && !isFields(body)) add(["body"], "must be an object in a form");
  if (bodyType === "text" && typeof body !== "string") add(["body"], "must be text, as bodyType says");
  if (/[{}]/.test(url.replace(/\{\{[^{}/?]*\}\}/g, "")))
    add(["url"], "has a lone brace: write an argument as {{name}}");

  const declared = new Set(argumentsOf(tool));
  const required = new Set(itemsOf(inputSchema?.required));
  for (const [name, keys] of placesOf(tool)) {
    if (!declared.has(name))
      add(keys, `${quoted(name)} is not a property of inputSchema${suggestion(name, declared, "properties")}`);
    else if (keys[0] === "url" && !required.has(name))
      add(keys, `${quoted(name)} must be required by inputSchema; an optional argument can go in query`);
  }

  const inQuery = new Set([...new URL(url).searchParams.keys(), ...Object.keys(query)]);
  for (const name of unplacedArgumentsOf(tool)) {
    const keys = ["inputSchema", "properties", name];
    if (body !== undefined) add(keys, "would not be sent: name it in url, query, headers or body");
    else if (!hasBody(tool) && inQuery.has(name)) add(keys, "would go in the query, which has that name already");
  }
}
