import { parse as parseStrictJson } from "lossless-json";
import { isAlias, isMap, isScalar, Lexer, parseDocument as parseYamlTree } from "yaml";
import type { ParsedNode, Scalar, YAMLMap } from "yaml";
import { InvalidArgument, LimitExceeded } from "./errors.js";
import { parseJson } from "./json.js";
import { SPEC_BYTES_MAX } from "./limits.js";

/** YAML would accept much broken JSON and give it another meaning, so text that opens like JSON is held to JSON. */
const OPENS_LIKE_JSON = /^\s*(?:\[|\{\s*["/]|\/[/*])/;

const SLASH_COMMENT = "// and /* */ comments are neither JSON nor YAML; remove this one, or write YAML with # comments";
const TOO_DEEP = "the values are nested too deeply";

/** About 7,000 lines. The YAML parser is slow enough that much more would stall a gateway for other tenants. */
const YAML_TOKENS_MAX = 50_000;

const YAML_CAUSES: Partial<Record<string, string>> = {
  MULTIPLE_DOCS: "a second YAML document starts here, and only one is allowed",
  NON_STRING_KEY: "a key must be plain text; put quotes around a value that starts with {",
  RESOURCE_EXHAUSTION: TOO_DEEP,
};

/** Reads JSON or YAML 1.2 into plain JSON values. An empty document is `null`; a long integer is a `bigint`. */
export function parseDocument(text: string): unknown {
  const source = text.replace(/^\uFEFF+/, "").replace(/\r\n?/g, "\n");
  const isJson = OPENS_LIKE_JSON.test(source);
  const nul = source.indexOf("\0");
  if (nul >= 0) throw refusal(source, nul, "the text holds a NUL, as UTF-16 does when read as UTF-8; save it as UTF-8");
  // Programs write JSON on one line and may mean the character. In a file it marks a byte that was lost.
  const lost = isJson && !source.includes("\n") ? -1 : source.indexOf("\uFFFD");
  if (lost >= 0) throw refusal(source, lost, "U+FFFD marks a byte that was not UTF-8; save the text as UTF-8");
  try {
    return isJson ? readJson(source) : readYaml(source);
  } catch (error) {
    throw error instanceof RangeError ? new InvalidArgument(TOO_DEEP) : error;
  }
}

/** Never quotes the line, which in a config file may hold a secret. */
function refusal(source: string, offset: number, cause: string): InvalidArgument {
  const lines = source.slice(0, offset).split("\n");
  return new InvalidArgument(`line ${lines.length}, column ${(lines.at(-1) ?? "").length + 1}: ${cause}`);
}

function readJson(source: string): unknown {
  try {
    // Unlike the native parser, this one refuses a key with two values and always says where it stopped.
    parseStrictJson(source, null, Number);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    const position = / (?:encountered )?at position (\d+)$/.exec(error.message);
    const offset = Number(position?.[1] ?? 0);
    if (/^\/[/*]/.test(source.slice(offset))) throw refusal(source, offset, SLASH_COMMENT);
    const trailingComma = /^[}\]]/.test(source.slice(offset)) && source.slice(0, offset).trimEnd().endsWith(",");
    const cause = trailingComma ? "a comma comes before the closing bracket" : error.message.slice(0, position?.index);
    throw refusal(source, offset, `not valid JSON: ${cause}`);
  }
  return parseJson(source);
}

function readYaml(source: string): unknown {
  const tokens = new Lexer().lex(source);
  for (let count = 0; !tokens.next().done; count++) {
    if (count < YAML_TOKENS_MAX) continue;
    throw new LimitExceeded(`YAML may have at most ${YAML_TOKENS_MAX} tokens. Write a larger document as JSON.`, {
      limit: "yamlTokens",
    });
  }
  const tree = parseYamlTree(source, {
    schema: "core",
    resolveKnownTags: false,
    intAsBigInt: true,
    stringKeys: true,
    prettyErrors: false,
    uniqueKeys: false,
  });
  // A warning, such as an unknown tag, means that the library has guessed.
  const fault = tree.errors[0] ?? tree.warnings[0];
  if (fault) {
    const [offset] = fault.pos;
    const cause = pastingFault(source.slice(offset)) ?? YAML_CAUSES[fault.code] ?? `not valid YAML: ${fault.message}`;
    throw refusal(source, offset, cause);
  }
  return new YamlValues(source).read(tree.contents, false);
}

/** What copying from a chat or a web page leaves behind, for which the parser's words would mislead. */
function pastingFault(rest: string): string | undefined {
  if (rest.startsWith("```")) return "remove the Markdown code fence";
  return /^.*:\u00A0/.test(rest) ? "a no-break space follows the colon; use a plain space" : undefined;
}

/** The library's own checks of keys and aliases take quadratic time, so both are made here in one pass. */
class YamlValues {
  private readonly anchors = new Map<string, { value: unknown; size: number }>();
  /** Characters that aliases and merges have added to the document so far. */
  private expanded = 0;

  constructor(private readonly source: string) {}

  read(node: ParsedNode | null, inFlow: boolean): unknown {
    if (node === null) return null;
    if (isAlias(node)) {
      const anchor = this.anchors.get(node.source);
      if (!anchor)
        throw this.refuse(node, "this alias has no complete anchor before it; quote text that starts with *");
      this.expand(node, anchor.size);
      return anchor.value;
    }
    if (node.anchor) this.anchors.delete(node.anchor);
    const expandedBefore = this.expanded;
    let value: unknown;
    if (isScalar(node)) value = this.scalar(node, inFlow);
    else if (isMap(node)) value = this.map(node);
    else value = node.items.map((item) => this.read(item, node.flow === true));
    const size = node.range[1] - node.range[0] + this.expanded - expandedBefore;
    if (node.anchor) this.anchors.set(node.anchor, { value, size });
    return value;
  }

  private scalar(node: Scalar.Parsed, keyOrFlow: boolean): unknown {
    const { value } = node;
    if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
    if (keyOrFlow && node.type === "PLAIN" && /(?:^|\s)\/[/*]/.test(node.source))
      throw this.refuse(node, SLASH_COMMENT);
    return value;
  }

  private map(node: YAMLMap.Parsed): unknown {
    const own = new Map<string, unknown>();
    const merged = new Map<string, unknown>();
    for (const pair of node.items) {
      const key = String(this.read(pair.key, true));
      const value = this.read(pair.value, node.flow === true);
      if (own.has(key)) throw this.refuse(pair.key, `duplicate key ${JSON.stringify(key.slice(0, 80))}`);
      if (key !== "<<" || !isScalar(pair.key) || pair.key.type !== "PLAIN") {
        own.set(key, value);
        continue;
      }
      for (const base of [value].flat()) {
        if (typeof base !== "object" || !base || Array.isArray(base)) throw this.refuse(pair.key, "<< takes mappings");
        const entries = Object.entries(base);
        this.expand(pair.key, entries.length);
        for (const [name, item] of entries) if (!merged.has(name)) merged.set(name, item);
      }
    }
    return Object.fromEntries([...merged, ...own]);
  }

  private expand(node: ParsedNode, size: number): void {
    this.expanded += size;
    if (this.expanded > SPEC_BYTES_MAX) throw this.refuse(node, `aliases repeat over ${SPEC_BYTES_MAX} characters`);
  }

  private refuse(node: ParsedNode, cause: string): InvalidArgument {
    return refusal(this.source, node.range[0], cause);
  }
}
