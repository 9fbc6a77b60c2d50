import { InvalidArgument, LimitExceeded } from "./errors.js";
import { stringifyJson, type Json } from "./json.js";
import { CONTENT_BYTES_MAX, MIB } from "./limits.js";
import { HEADER_TEXT, type SpecHeaders } from "./spec/headers.js";
import { hasBody, placesOf, unplacedArgumentsOf, type HttpTool } from "./spec/http-tool.js";
import { isFields } from "./spec/loose.js";
import { splitText } from "./workflow/path.js";

type Arguments = Record<string, Json>;

/** Its headers still name their secrets. */
export interface HttpRequest {
  url: string;
  headers: SpecHeaders;
  body: string | undefined;
}

const MEDIA_TYPES = {
  json: "application/json",
  form: "application/x-www-form-urlencoded",
  text: "text/plain; charset=utf-8",
};

const argument = (input: Arguments, name: string) => (Object.hasOwn(input, name) ? input[name] : undefined);
const asText = (value: Json): string => (typeof value === "string" ? value.toWellFormed() : stringifyJson(value));

const REQUEST_LENGTH_MAX = 2 * CONTENT_BYTES_MAX;

/** A template can repeat an argument and a form repeats names, so a request can be far larger than both its sources. */
function counter(): (text: string) => string {
  let length = 0;
  return (text) => {
    if ((length += text.length) <= REQUEST_LENGTH_MAX) return text;
    const message = `The request would be over ${REQUEST_LENGTH_MAX / MIB} MiB, so it was not sent.`;
    throw new LimitExceeded(message, { limit: "httpRequestBytes" });
  };
}

/** One pass, so what an argument holds is never read as a template. Unset if an argument was not given. */
function fillText(template: string, input: Arguments, encode = (text: string) => text): string | undefined {
  let filled = "";
  for (const [index, part] of splitText(template).entries()) {
    const value = index % 2 === 0 ? part : (argument(input, part) ?? undefined);
    if (value === undefined) return undefined;
    filled += index % 2 === 0 ? part : encode(asText(value));
  }
  return filled;
}

/** A text that is one `{{name}}` and no more stands for the argument itself, with its type. */
function fill(template: unknown, input: Arguments): Json | undefined {
  if (Array.isArray(template)) return template.map((item) => fill(item, input)).filter((item) => item !== undefined);
  if (isFields(template)) {
    const entries = Object.entries(template).map(([key, item]) => [key, fill(item, input)] as const);
    return Object.fromEntries(entries.filter(([, item]) => item !== undefined)) as Json;
  }
  if (typeof template !== "string") return template as Json;
  const [before, name, after, ...more] = splitText(template);
  return name && !before && !after && more.length === 0 ? argument(input, name) : fillText(template, input);
}

/** A list repeats its name, and an object's keys go in brackets, as form-taking APIs read them. */
function* pairsOf(name: string, value: Json): Generator<string> {
  if (value === null) return;
  if (typeof value !== "object") yield [name, value].map((part) => encodeURIComponent(asText(part))).join("=");
  else if (!Array.isArray(value))
    for (const [key, item] of Object.entries(value)) yield* pairsOf(`${name}[${key}]`, item);
  else for (const [index, item] of value.entries()) yield* pairsOf(isFields(item) ? `${name}[${index}]` : name, item);
}

function formOf(fields: Json | undefined): string {
  const counted = counter();
  return Object.entries(fields as Arguments)
    .flatMap(([name, value]) => Array.from(pairsOf(name, value), counted))
    .join("&");
}

/** Some servers decode `%2F` before they resolve dots, so those are looked for behind it too. */
const LEAVES_ITS_PLACE = /^$|(?:^|%2f|%5c)(?:\.|%2e){1,2}(?:$|%2f|%5c|%3b)/i;

function inUrl(template: string, input: Arguments): string {
  const filled = fillText(template, input, encodeURIComponent);
  if (filled === undefined) throw new InvalidArgument(`${template} is part of the URL, and needs a value.`);
  return filled;
}

function pathSegment(template: string, input: Arguments): string {
  const filled = inUrl(template, input);
  if (filled !== template && LEAVES_ITS_PLACE.test(filled))
    throw new InvalidArgument(`${template} is part of the URL's path, so it cannot be empty or hold "." or "..".`);
  return filled;
}

function headersOf(headers: SpecHeaders, input: Arguments): SpecHeaders {
  const filled = Object.entries(headers).flatMap(([name, template]) => {
    const value = typeof template === "string" ? fillText(template, input) : template;
    if (typeof value === "string" && !HEADER_TEXT.test(value))
      throw new InvalidArgument(`What goes in the header ${name} must be printable ASCII on one line.`);
    return value === undefined ? [] : [[name.toLowerCase(), value] as const];
  });
  return Object.fromEntries(filled);
}

function bodyOf({ bodyType = "json" }: HttpTool, value: Json | undefined): string | undefined {
  if (value === undefined) return undefined;
  return bodyType === "json" ? stringifyJson(value) : bodyType === "form" ? formOf(value) : asText(value);
}

/** What an HTTP tool sends for these arguments. Only those that its schema declares go anywhere. */
export function httpRequestOf(tool: HttpTool, input: Arguments, callId: string): HttpRequest {
  const counted = counter();
  for (const [name] of placesOf(tool)) counted(asText(argument(input, name) ?? ""));
  const unplaced = Object.fromEntries(
    unplacedArgumentsOf(tool).flatMap((name) => (Object.hasOwn(input, name) ? [[name, input[name]]] : [])),
  ) as Arguments;
  const [path = "", ...search] = tool.url.split("?");
  const query = [
    inUrl(search.join("?"), input),
    formOf(fill(tool.query ?? {}, input)),
    hasBody(tool) ? "" : formOf(unplaced),
  ].filter(Boolean);
  const segments = path.split("/").map((segment) => pathSegment(segment, input));
  const implied = hasBody(tool) && tool.bodyType !== "text" ? unplaced : undefined;
  const body = bodyOf(tool, tool.body === undefined ? implied : fill(tool.body, input));
  const { method = "GET", idempotencyHeader = method !== "GET" && "idempotency-key" } = tool;
  return {
    url: segments.join("/") + (query.length > 0 ? `?${query.join("&")}` : ""),
    headers: {
      ...(body !== undefined && { "content-type": MEDIA_TYPES[tool.bodyType ?? "json"] }),
      ...(idempotencyHeader && { [idempotencyHeader.toLowerCase()]: callId }),
      ...headersOf(tool.headers ?? {}, input),
    },
    body,
  };
}
