export type Redact = (text: string) => string;

/** A shorter secret, such as the placeholder that a local server takes, is also a part of ordinary words. */
const DISTINCT_SECRET_LENGTH = 8;

const OTHER_SPELLINGS: Record<string, string> = {
  " ": "\\+",
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&quot;",
  "'": "&apos;",
  "\n": "\\\\{1,4}n",
  "\r": "\\\\{1,4}r",
  "\t": "\\\\{1,4}t",
};

const hex = (code: number, width: number): string =>
  code
    .toString(16)
    .padStart(width, "0")
    .replace(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`);

/** Encoders differ in which characters they escape, so each one may be in any form: URL, JSON in JSON, or HTML. */
function anySpelling(character: string, backslashes: number): string {
  const isBackslash = character === "\\";
  const code = character.codePointAt(0) ?? 0;
  const units = character.split("").map((unit) => hex(unit.charCodeAt(0), 4));
  const forms = [
    [...Buffer.from(character)].map((byte) => `%(?:25)?${hex(byte, 2)}`).join(""),
    units.map((unit) => `\\\\{${isBackslash ? Math.ceil(backslashes / 2) : "1,4"}}u${unit}`).join(""),
    `&#(?:0{0,3}${code}|[xX]0{0,3}${hex(code, 1)});`,
    OTHER_SPELLINGS[character] ?? [],
    isBackslash
      ? `\\\\{${backslashes}}`
      : `${"\"'/".includes(character) ? "\\\\{0,3}" : ""}${character.replace(/[\^$.*+?()[\]{}|]/, "\\$&")}`,
  ];
  return `(?:${forms.flat().join("|")})`;
}

/** The characters that depend on the secret alone, at each of the three places where it can begin in base64. */
function inBase64(secret: string): string[] {
  return [0, 1, 2].flatMap((offset) => {
    const bytes = Buffer.from(" ".repeat(offset) + secret);
    return (["base64", "base64url"] as const).map((encoding) =>
      bytes.toString(encoding).slice(Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3)),
    );
  });
}

/** A long secret is looked for piece by piece, which bounds each pattern and finds an echo that was cut short. */
const PIECE_LENGTH = 128;

function piecesOf(secret: string): string[] {
  const characters = [...secret];
  const count = Math.ceil(characters.length / PIECE_LENGTH);
  const at = (index: number) => Math.round((index * characters.length) / count);
  return Array.from({ length: count }, (_, index) => characters.slice(at(index), at(index + 1)).join(""));
}

/** Gives what takes these secrets out of words that came from a server or the network. */
export function redactor(secrets: Iterable<string>): Redact {
  const given = [...secrets].filter((secret) => secret !== "");
  if (given.length === 0) return (text) => text;
  let pattern: RegExp | undefined;
  return (text) => text.replace((pattern ??= patternOf(given)), "[redacted]");
}

function patternOf(secrets: string[]): RegExp {
  const encoded = secrets.filter((secret) => secret.length >= DISTINCT_SECRET_LENGTH).flatMap(inBase64);
  const patterns = [...new Set([...secrets, ...encoded].flatMap(piecesOf))]
    .sort((a, b) => b.length - a.length)
    // One pattern for each depth of JSON. If each backslash chose its own, a run of them would take exponential time.
    .flatMap((secret) => (secret.includes("\\") ? [4, 2, 1] : [1]).map((backslashes) => ({ secret, backslashes })))
    .map(({ secret, backslashes }) => {
      const spelt = secret.replace(/[^A-Za-z0-9]/gu, (character) => anySpelling(character, backslashes));
      return secret.length < DISTINCT_SECRET_LENGTH ? `(?<![A-Za-z0-9])${spelt}(?![A-Za-z0-9])` : spelt;
    });
  return new RegExp(`(?:${patterns.join("|")})`, "g");
}
