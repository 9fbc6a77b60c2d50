import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../cli/shell.js";

export const read = (path: string): string => readFileSync(join(ROOT, path), "utf8");

export const filesIn = (folder: string): string[] =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" }).map((name) => join(folder, name));

export const PAGES = ["README.md", ...filesIn("docs").filter((path) => path.endsWith(".md"))];

export const FENCE = /^```(.*)\n([^]*?)^```$/gm;

export interface Block {
  /** Such as docs/calls.md:31. */
  place: string;
  /** What follows the opening fence. */
  kind: string;
  code: string;
  /** A `text` block straight after it, which is what it must print. */
  output: string | undefined;
}

export const BLOCKS: Block[] = PAGES.flatMap((page) => {
  const text = read(page);
  return [...text.matchAll(FENCE)].map(({ 0: whole, 1: kind, 2: code, index }) => ({
    place: `${page}:${text.slice(0, index).split("\n").length}`,
    kind,
    code,
    output: /^\s+```text\n([^]*?)```/.exec(text.slice(index + whole.length))?.[1],
  }));
});

export const blocksOf = (kind: string): Block[] => BLOCKS.filter((block) => block.kind === kind);
