import { LimitExceeded } from "../../../core/errors.js";
import { MIB } from "../../../core/limits.js";
import type { ToolServer } from "../../../gen/runnel/internal/v1/relay.js";
import { bytesOf } from "./offer.js";

const TENANT_BYTES_MAX = 64 * MIB;
/** About what a tool costs to list, besides its text. */
const TOOL_BYTES = 512;

const sizeOf = ({ tools }: ToolServer): number =>
  tools.reduce((sum, { tool }) => sum + TOOL_BYTES + (tool ? bytesOf(tool) : 0), 0);

/** The one scheduler holds every offer in memory, so no tenant may make them without end. */
export class OfferQuota {
  readonly #used = new Map<string, number>();

  take(server: ToolServer): void {
    const bytes = (this.#used.get(server.tenant) ?? 0) + sizeOf(server);
    if (server.tenant && bytes > TENANT_BYTES_MAX) {
      const message = `This tenant's tool servers would offer over ${TENANT_BYTES_MAX / MIB} MiB of tools on one gateway.`;
      throw new LimitExceeded(message, { limit: "tenantOfferBytes" });
    }
    this.#used.set(server.tenant, bytes);
  }

  giveBack(server: ToolServer): void {
    const bytes = (this.#used.get(server.tenant) ?? 0) - sizeOf(server);
    if (bytes > 0) this.#used.set(server.tenant, bytes);
    else this.#used.delete(server.tenant);
  }
}
