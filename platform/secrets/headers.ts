import { ConfigError } from "../../core/errors.js";
import { HEADER_TEXT, type SpecHeaders } from "../../core/spec/headers.js";

/** A Spec's headers as they are sent. `reveal` is for the URL that they go to. */
export async function revealHeaders(
  headers: SpecHeaders | undefined,
  reveal: (secret: string) => Promise<string>,
): Promise<Record<string, string>> {
  const revealed: Record<string, string> = {};
  for (const [name, value] of Object.entries(headers ?? {})) {
    const text = typeof value === "string" ? value : (value.prefix ?? "") + (await reveal(value.secret));
    if (typeof value !== "string" && !HEADER_TEXT.test(text))
      throw new ConfigError(`The secret ${value.secret} is not printable ASCII on one line, as a header must be.`);
    revealed[name.toLowerCase()] = text;
  }
  return revealed;
}
