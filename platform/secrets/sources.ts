import { readdir, readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { secretName } from "../../core/spec/headers.js";
import { isFields } from "../../core/spec/loose.js";
import { hostPatternOf } from "../egress/hosts.js";
import { isBoundTo, type Secrets } from "./secrets.js";

type Tenants = "all" | readonly string[];

/** A secret in the environment or in mounted files. No variable's name and no path is ever made from a tenant's words. */
export type SecretSource = { name: string; hosts: readonly string[] } & (
  | { env: string; tenants: Tenants }
  | { file: string; tenants: Tenants }
  /** A folder with a file for each tenant, named as the tenant is. */
  | { dir: string; tenants?: Tenants }
);

const path = z.string().min(1).optional();

const sourceSchema = z
  .strictObject({
    name: secretName,
    hosts: z
      .array(
        z.string().refine(hostPatternOf, "must be like api.example.com, *.example.com or http://localhost:8080"),
        "must list the hosts that the secret may be sent to",
      )
      .min(1),
    tenants: z.union([z.literal("all"), z.array(z.string().min(1))], 'must be a list of tenants, or "all"').optional(),
    env: z
      .string()
      .refine((name) => process.env[name]?.trim(), "must name an environment variable that is set")
      .optional(),
    file: path,
    dir: path,
    value: z.never("must not be written here: give `env`, `file` or `dir`").optional(),
  })
  .refine(({ env, file, dir }) => [env, file, dir].filter(Boolean).length === 1, "give one of `env`, `file` and `dir`")
  .refine(({ dir, tenants }) => dir ?? tenants, 'say whose it is in `tenants`: a list, or "all" to share it');

/** For an entry of a config file, whose paths are relative to it. The entry is checked later. */
export function withPathsFrom(folder: string, source: unknown): SecretSource {
  if (!isFields(source)) return source as SecretSource;
  const at = (path: unknown) => (typeof path === "string" && path ? resolve(folder, path) : path);
  return { ...source, file: at(source.file), dir: at(source.dir) } as unknown as SecretSource;
}

/** Only an entry of the folder will do, letter for letter: some file systems would open `Acme` for `acme`. */
async function fromFolder(dir: string, tenant: string): Promise<string | undefined> {
  const names = await readdir(dir);
  return !tenant.startsWith(".") && names.includes(tenant) ? readFile(join(dir, tenant), "utf8") : undefined;
}

function adapterOf({ name, hosts, tenants = "all", env = "", file, dir }: z.output<typeof sourceSchema>): Secrets {
  return {
    async get(asked, { tenant }) {
      if (asked !== name || (tenants !== "all" && !tenants.includes(tenant))) return undefined;
      const text = dir ? await fromFolder(dir, tenant) : file ? await readFile(file, "utf8") : process.env[env];
      return text === undefined ? undefined : { value: text.trim(), hosts };
    },
    namesFor: (url) => (isBoundTo(hosts, url) ? [name] : []),
  };
}

const isPort = (value: unknown): value is Secrets => typeof (value as Partial<Secrets> | null)?.get === "function";

const entrySchema = z.unknown().transform((entry, context): Secrets => {
  if (isPort(entry)) return entry;
  const { data, error } = sourceSchema.safeParse(entry);
  for (const { path, message } of error?.issues ?? []) context.addIssue({ code: "custom", path, message });
  return data ? adapterOf(data) : z.NEVER;
});

export type SecretsOption = Secrets | readonly (SecretSource | Secrets)[];

/** The `secrets` option. The first entry that has the name for the Scope gives it. */
export const secretsSchema = z
  .preprocess((option) => (isPort(option) ? [option] : (option ?? [])), z.array(entrySchema))
  .optional()
  .transform((entries = []): Secrets => ({
    async get(name, scope) {
      for (const entry of entries) {
        const secret = await entry.get(name, scope);
        if (secret) return secret;
      }
      return undefined;
    },
    namesFor: (url) => entries.flatMap((entry) => entry.namesFor?.(url) ?? []),
  }));
