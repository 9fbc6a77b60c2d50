/** Whether the operator lets a tenant use the tool of this name or, with `orLonger`, any whose name starts so. */
export type Permitted = (name: string, orLonger?: boolean) => boolean;

/** By tenant, with "*" for all that are not named: tools' names, in which a last `*` stands for any ending. */
export type TenantTools = Readonly<Record<string, { patterns: readonly string[] }>>;

/** With no table every tenant may use every tool. With one, a tenant that it leaves out may use none. */
export function permittedTo(tenant: string, table: TenantTools): Permitted | undefined {
  const row = Object.hasOwn(table, tenant) ? table[tenant] : table["*"];
  if (!row && Object.keys(table).length === 0) return undefined;
  return (name, orLonger) =>
    (row?.patterns ?? []).some(
      (pattern) =>
        (orLonger && pattern.startsWith(name)) ||
        (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern),
    );
}

export interface Narrowing<Tool> {
  offered: Tool | undefined;
  /** Unset for a tool that is the tenant's own, or the Spec's. */
  permitted: Permitted | undefined;
  granted: boolean;
}

/** The one rule for whether a Run may use a tool, at publish and at run time. Gives the tool, or why not. */
export function narrow<Tool extends object>(
  name: string,
  { offered, permitted, granted }: Narrowing<Tool>,
): Tool | "not permitted" | "not offered" | "not granted" {
  // This comes first, so that a tenant cannot find out which tools exist for others.
  if (permitted?.(name) === false) return "not permitted";
  if (!offered) return "not offered";
  return granted ? offered : "not granted";
}
