import { sha256 } from "../core/ids.js";
import type { GrantId, ReadGrantResponse } from "../gen/runnel/internal/v1/log.js";
import type { Storage } from "./storage/storage.js";
import { tenantKey } from "./storage/tenant-key.js";

/** Twice what an executor may spend on an authorization server, so a lock that has run out has no live holder. */
export const GRANT_LOCK_MS = 60_000;

/** What the gateway needs to know of a grant. The rest of it is the executors' business. */
export interface SignInState {
  /** The OAuth `state` of the sign-in that is open, or was last. It starts with the grant's `server` and a dot. */
  state?: string;
}

/** A Run that waits for a sign-in, and the event that wakes it. */
export interface Waiter {
  runId: string;
  event: string;
}

type Person = Omit<GrantId, "server">;

const token = (name: string): string => sha256(name).slice(0, 32);
const personKey = ({ tenant, principal }: Person): string => `mcp.${tenantKey(tenant)}.${token(principal)}`;
const keyOf = (id: GrantId): string => `${personKey(id)}.${id.server}`;
const waitingKey = (id: GrantId, state: string): string => `${keyOf(id)}.waiting.${token(state)}`;

/** OAuth tokens for MCP servers, by tenant, principal and server. They lie beside the logs, and never in one. */
export class Grants {
  constructor(private readonly storage: Storage) {}

  /** The answer is read first: one that has been spent then always comes with the grant that spent it. */
  async read(id: GrantId): Promise<ReadGrantResponse> {
    const answer = await this.#text(`${keyOf(id)}.answer`);
    return { answer, json: await this.#text(`${keyOf(id)}.grant`) };
  }

  /** A code or a refresh token that is sent twice can end the whole grant, so one executor at a time may spend one. */
  async lock(id: GrantId, holder: string): Promise<boolean> {
    const mine = Buffer.from(`${holder} ${Date.now() + GRANT_LOCK_MS}`);
    for (let turn = 0; ; turn++) {
      const [owner, untilMs] = Buffer.from(await this.storage.create(`${keyOf(id)}.lock.${turn}`, mine))
        .toString()
        .split(" ");
      if (owner === holder || Number(untilMs) > Date.now()) return owner === holder;
    }
  }

  /** Stores it and unlocks, unless the lock has been taken over, or removed with the grant. */
  async write(id: GrantId, holder: string, json: string): Promise<void> {
    const turns = (await this.storage.keys(`${keyOf(id)}.lock`)).length;
    if (!(await this.#text(`${keyOf(id)}.lock.${Math.max(turns - 1, 0)}`)).startsWith(`${holder} `)) return;
    await this.storage.put(`${keyOf(id)}.grant`, Buffer.from(json));
    await this.storage.remove(`${keyOf(id)}.lock`);
  }

  addWaiter(id: GrantId, state: string, { runId, event }: Waiter): Promise<void> {
    return this.storage.put(`${waitingKey(id, state)}.${runId}`, Buffer.from(event));
  }

  /** A waiter is added before it looks for the answer, so each one either finds it or is woken. */
  async answer(id: GrantId, state: string, query: string, wake: (waiter: Waiter) => Promise<void>): Promise<void> {
    await this.storage.put(`${keyOf(id)}.answer`, Buffer.from(query));
    for (const waiter of await this.#waitersUnder(waitingKey(id, state))) await wake(waiter);
    await this.storage.remove(waitingKey(id, state));
  }

  /** Gives the Runs whose links lead nowhere now. */
  async removeAll(person: Person): Promise<Waiter[]> {
    const waiters = await this.#waitersUnder(personKey(person));
    await this.storage.remove(personKey(person));
    return waiters;
  }

  async #waitersUnder(prefix: string): Promise<Waiter[]> {
    const waiters: Waiter[] = [];
    for (const key of await this.storage.keys(prefix)) {
      const event = key.includes(".waiting.") && (await this.#text(key));
      if (event) waiters.push({ runId: key.slice(key.lastIndexOf(".") + 1), event });
    }
    return waiters;
  }

  async #text(key: string): Promise<string> {
    return Buffer.from((await this.storage.get(key)) ?? []).toString();
  }
}
