import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";
import { ConfigError } from "../../../core/errors.js";
import { authoritiesOf } from "../../tls/client.js";

const TIMEOUT_MS = 5000;
/** A write that is to be sent again waits for this, also when one node is frozen. */
const DISK_CHECK_MS = 1000;

export interface MonitoredNode {
  host: string;
  /** Unset if it does not answer. */
  facts: { name: string; version: string; syncs: boolean } | undefined;
}

/** How an operating system says that a disk is full. */
export const DISK_FULL = /no space left on device|disk quota exceeded/;

/** The nodes' monitoring ports, which show what the client port does not. */
export class Monitor {
  readonly #nodes: URL[];
  #diskCheck: Promise<boolean> | undefined;

  constructor(
    urls: string[],
    private readonly caFile?: string,
  ) {
    this.#nodes = urls.map((url) => {
      if (/^https?:\/\/[^@]*$/.test(url) && URL.canParse(url)) return new URL(url.replace(/\/?(varz)?$/, "/"));
      throw new ConfigError("A NATS monitoring URL must look like http://host:8222, with no user or password.");
    });
  }

  nodes(): Promise<MonitoredNode[]> {
    type Varz = { server_name?: string; version: string; jetstream?: { config?: { sync_always?: boolean } } };
    return Promise.all(
      this.#nodes.map(async (node) => {
        const varz = await this.#page<Varz>(node, "varz", TIMEOUT_MS);
        const syncs = varz?.jetstream?.config?.sync_always === true;
        return {
          host: node.host,
          facts: varz?.server_name ? { name: varz.server_name, version: varz.version, syncs } : undefined,
        };
      }),
    );
  }

  /** On a full disk, 2.15 leaves writes unanswered. A cluster goes on while most of its nodes have room. */
  diskIsFull(): Promise<boolean> {
    this.#diskCheck ??= Promise.all(
      this.#nodes.map((node) => this.#page<{ error?: string }>(node, "healthz", DISK_CHECK_MS)),
    ).then((all) => {
      this.#diskCheck = undefined;
      return all.filter((health) => DISK_FULL.test(health?.error ?? "")).length > all.length / 2;
    });
    return this.#diskCheck;
  }

  async #page<Body>(node: URL, path: string, limitMs: number): Promise<Body | undefined> {
    try {
      const options = {
        agent: false,
        ca: authoritiesOf({ caFile: this.caFile }),
        signal: AbortSignal.timeout(limitMs),
      };
      const request = (node.protocol === "https:" ? https : http).get(new URL(path, node), options);
      const [response] = (await once(
        request.on("error", () => undefined),
        "response",
      )) as [IncomingMessage];
      return (await json(response)) as Body;
    } catch {
      return undefined;
    }
  }
}
