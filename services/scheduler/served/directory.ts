import type { ServedTool, ToolServer } from "../../../gen/runnel/internal/v1/relay.js";

export interface Listed {
  server: ToolServer;
  gateway: string;
  /** When it was last chosen, in choices. */
  turn: number;
}

type Servers = Map<Listed, ServedTool>;

/** The tool servers that take calls, by whom they serve and what. */
export class Directory {
  readonly #byId = new Map<string, Listed>();
  /** By tenant, which is empty for the operator's, and then by the tool's name. */
  readonly #byTenant = new Map<string, Map<string, Servers>>();
  #turns = 0;

  constructor(
    private readonly isOperators: (name: string) => boolean,
    private readonly loadOf: (server: string) => number,
  ) {}

  get(id: string): ToolServer | undefined {
    return this.#byId.get(id)?.server;
  }

  add(server: ToolServer, gateway: string): void {
    const listed = { server, gateway, turn: 0 };
    this.#byId.set(server.id, listed);
    const tools = this.#byTenant.get(server.tenant) ?? new Map<string, Servers>();
    this.#byTenant.set(server.tenant, tools);
    for (const served of server.tools) {
      const name = nameOf(served);
      tools.set(name, (tools.get(name) ?? new Map<Listed, ServedTool>()).set(listed, served));
    }
  }

  remove(id: string): void {
    const listed = this.#byId.get(id);
    if (!listed) return;
    this.#byId.delete(id);
    const tools = this.#byTenant.get(listed.server.tenant);
    for (const name of listed.server.tools.map(nameOf)) {
      tools?.get(name)?.delete(listed);
      if (tools?.get(name)?.size === 0) tools.delete(name);
    }
    if (tools?.size === 0) this.#byTenant.delete(listed.server.tenant);
  }

  removeAllOf(gateway: string): void {
    for (const [id, listed] of this.#byId) if (listed.gateway === gateway) this.remove(id);
  }

  namesOf(tenant: string): string[] {
    return [...(this.#byTenant.get(tenant)?.keys() ?? [])];
  }

  /** Where servers differ, as during their release, the latest offer holds. */
  definitionOf(tenant: string, name: string): ServedTool | undefined {
    let latest: [Listed, ServedTool] | undefined;
    for (const entry of this.#serversOf(tenant, name))
      if (!latest || entry[0].server.offerTimeMs >= latest[0].server.offerTimeMs) latest = entry;
    return latest?.[1];
  }

  /** The least loaded server with room that defines the tool so. Equals take turns. */
  choose(tenant: string, name: string, digest: string): Listed | undefined {
    let best: Listed | undefined;
    let least = 1;
    for (const [listed, served] of this.#serversOf(tenant, name)) {
      const share = this.loadOf(listed.server.id) / listed.server.capacity;
      if (served.digest === digest && (share < least || (share === least && best && listed.turn < best.turn)))
        [best, least] = [listed, share];
    }
    return best;
  }

  chosen(listed: Listed): void {
    listed.turn = ++this.#turns;
  }

  #serversOf(tenant: string, name: string): Iterable<[Listed, ServedTool]> {
    return this.#byTenant.get(this.isOperators(name) ? "" : tenant)?.get(name) ?? [];
  }
}

export const nameOf = ({ tool }: ServedTool): string => tool?.name ?? "";
