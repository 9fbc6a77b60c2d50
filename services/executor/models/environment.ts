import { ConfigError } from "../../../core/errors.js";

const HOMES = { OPENAI: "https://api.openai.com/v1", ANTHROPIC: "https://api.anthropic.com" };

export const variable = (name: string): string | undefined => process.env[name]?.trim() || undefined;

/** Fills in the variables that the provider's own SDK reads. Their key never goes to a `baseUrl` that was given. */
export function withEnvironment<Options extends { baseUrl?: string | undefined; apiKey?: string | undefined }>(
  prefix: keyof typeof HOMES,
  options: Options,
): Options {
  if (options.baseUrl !== undefined) return options;
  const baseUrl = variable(`${prefix}_BASE_URL`);
  const apiKey = options.apiKey ?? variable(`${prefix}_API_KEY`);
  if (!baseUrl && !apiKey) throw new ConfigError(`${prefix.toLowerCase()}: there is no key. Set ${prefix}_API_KEY.`);
  if (baseUrl && !/^https?:\/\//i.test(baseUrl))
    throw new ConfigError(`${prefix}_BASE_URL must be an http or https URL.`);
  return { ...options, baseUrl: baseUrl ?? HOMES[prefix], apiKey };
}
