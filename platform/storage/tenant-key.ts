import { sha256 } from "../../core/ids.js";

/** A tenant's name may hold anything, and a key may not. */
export const tenantKey = (tenant: string): string => sha256(tenant).slice(0, 32);
