const NAME_CHARS_MAX = 80;
const NAMES_SHOWN_MAX = 10;
/** Keeps the cost of a message the same however many names there are. */
const NAMES_COMPARED_MAX = 500;

const clipped = (name: string): string => (name.length > NAME_CHARS_MAX ? `${name.slice(0, NAME_CHARS_MAX)}…` : name);

export const quoted = (name: string): string => JSON.stringify(clipped(name));

/** Spells the path of something within what lies at `path`. */
export function at(path: string, ...keys: readonly PropertyKey[]): string {
  return keys.reduce<string>((above, key) => {
    if (typeof key !== "string") return `${above}[${String(key)}]`;
    if (key.length > NAME_CHARS_MAX || !/^[A-Za-z_$][\w$-]*$/.test(key)) return `${above}[${quoted(key)}]`;
    return above === "" ? key : `${above}.${key}`;
  }, path);
}

export interface Names {
  readonly size: number;
  keys(): Iterable<string>;
}

function firstOf(names: Names, count: number): string[] {
  const first: string[] = [];
  for (const name of names.keys()) if (first.push(name) === count) break;
  return first;
}

export function briefly(names: Names): string {
  const shown = firstOf(names, NAMES_SHOWN_MAX).map(clipped).join(", ").toWellFormed() || "none";
  return names.size > NAMES_SHOWN_MAX ? `${shown} and ${names.size - NAMES_SHOWN_MAX} more` : shown;
}

const folded = (name: string): string => clipped(name).toLowerCase().replace(/[_-]/g, "");

/** How many characters differ between a shared start and a shared end, if they are few. */
function gap(a: string, b: string): number {
  const shorter = Math.min(a.length, b.length);
  let shared = 0;
  while (shared < shorter && a[shared] === b[shared]) shared++;
  for (let back = 1; shared < shorter && a.at(-back) === b.at(-back); back++) shared++;
  const differing = Math.max(a.length, b.length) - shared;
  return differing <= Math.min(2, shared) ? differing : Infinity;
}

/** Ends a message with the name that was probably meant, or else with what there is to choose from. */
export function suggestion(name: string, names: Names, label?: string): string {
  const wanted = folded(name);
  let best: string | undefined;
  let least = Infinity;
  for (const candidate of firstOf(names, NAMES_COMPARED_MAX)) {
    const distance = gap(wanted, folded(candidate));
    if (distance < least) [best, least] = [candidate, distance];
  }
  if (best !== undefined) return `; did you mean ${quoted(best)}?`;
  return label === undefined ? "" : ` (${label}: ${briefly(names)})`;
}
