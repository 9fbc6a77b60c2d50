export type Key = string | number;

const ROOT = /[A-Za-z_]\w*/y;
const KEY = /\.([^\s.[\]{}"]+)|\[(\d{1,9})\]|\[("(?:[^"\\]|\\.)*")\]/y;

/** Reads `steps.find.lines[0]["unit price"]`. Gives `undefined` if the text is not a path. */
export function parsePath(path: string): [root: string, ...keys: Key[]] | undefined {
  ROOT.lastIndex = 0;
  const root = ROOT.exec(path)?.[0];
  if (!root) return undefined;
  const keys: Key[] = [];
  for (KEY.lastIndex = root.length; KEY.lastIndex < path.length;) {
    const [, name, index, quoted] = KEY.exec(path) ?? [];
    try {
      keys.push(name ?? (index === undefined ? (JSON.parse(quoted ?? "") as string) : Number(index)));
    } catch {
      return undefined;
    }
  }
  return [root, ...keys];
}

/** Splits a `$text`: the even entries are text, and the odd ones are the paths between `{{` and `}}`. */
export const splitText = (text: string): string[] =>
  text.split(/\{\{([^{}]*)\}\}/).map((part, index) => (index % 2 === 1 ? part.trim() : part));
