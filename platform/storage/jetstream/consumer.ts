import { randomBytes } from "node:crypto";
import type { StoredCommit } from "../storage.js";
import { demand, leaderGet } from "./api.js";
import type { Connection, Message } from "./connection.js";
import type { RecordsStream } from "./streams.js";
import { runIdOf } from "./subjects.js";
import { SyncGate } from "./sync-gate.js";

const SECOND_NS = 1e9;
const PULL_BYTES = 4 * 1024 * 1024;
/** Only the bytes bound a pull. */
const PULL = JSON.stringify({ batch: 1e6, max_bytes: PULL_BYTES, expires: 30 * SECOND_NS, idle_heartbeat: SECOND_NS });
const SILENT_SECONDS_MAX = 3;
const IDLE_HEARTBEAT = 100;

export interface ConsumerOwner {
  /** `atHead` says that the stream had nothing further. Then `commits` may be empty. */
  onCommits(commits: StoredCommit[], atHead: boolean): void;
  wantsMore(): boolean;
  /** The consumer has closed itself. What it handed over has no gap. */
  onBroken(reason: string): void;
}

/** One server-side consumer: in memory, without acknowledgements, and given up at the first sign of trouble. */
export class Consumer {
  readonly #connection: Connection;
  readonly #stream: RecordsStream;
  readonly #owner: ConsumerOwner;
  readonly #name = `tail${randomBytes(6).toString("hex")}`;
  readonly #inbox = `_INBOX.${this.#name}`;
  readonly #gate: SyncGate<StoredCommit>;
  readonly #cleanUps: (() => void)[];
  #state: "creating" | "open" | "closed" = "creating";
  #delivered = 0;
  #creditBytes = 0;
  #silentSeconds = 0;
  #atHead = false;
  /** Of the last message, and of the last one at which the leader had more. */
  #position: number;
  #laggedAt: number | undefined;

  constructor(connection: Connection, stream: RecordsStream, after: number, owner: ConsumerOwner) {
    this.#connection = connection;
    this.#stream = stream;
    this.#owner = owner;
    this.#position = after;
    this.#gate = new SyncGate(
      connection,
      stream.name,
      (commits) => (this.#handOver(commits), this.pull()),
      () => this.#break("the stream did not confirm a sync"),
    );
    const watchdog = setInterval(() => {
      if (this.#creditBytes > 0 && ++this.#silentSeconds > SILENT_SECONDS_MAX) this.#break("its heartbeats stopped");
    }, 1000).unref();
    this.#cleanUps = [
      () => clearInterval(watchdog),
      connection.subscribe(this.#inbox, (message) => this.#onMessage(message)),
      connection.watch(() => this.#break("the connection was lost")),
    ];
    this.#create(after).catch((error: Error) => this.#break(error.message));
  }

  /** Asks for more, if the last pull is used up and the owner has room. */
  pull(): void {
    if (this.#state !== "open" || this.#creditBytes > 0 || !this.#owner.wantsMore()) return;
    // While a cluster has no leader, the gate would otherwise come to hold the whole stream.
    if (this.#connection.server.clustered && this.#gate.isHolding) return;
    this.#creditBytes = PULL_BYTES;
    this.#connection.publish(this.#api("MSG.NEXT"), PULL, undefined, this.#inbox);
  }

  close(): void {
    if (this.#state === "closed") return;
    this.#state = "closed";
    for (const cleanUp of this.#cleanUps) cleanUp();
    // If this is lost, the server removes the consumer once it has been idle.
    this.#connection.send(this.#api("DELETE"), "", undefined, () => {});
  }

  #api(call: string): string {
    return `$JS.API.CONSUMER.${call}.${this.#stream.name}.${this.#name}`;
  }

  async #create(after: number): Promise<void> {
    const info = await demand<{ num_pending: number }>(
      this.#connection,
      `CONSUMER.CREATE.${this.#stream.name}.${this.#name}`,
      {
        stream_name: this.#stream.name,
        config: {
          name: this.#name,
          deliver_policy: "by_start_sequence",
          opt_start_seq: after + 1,
          ack_policy: "none",
          mem_storage: true,
          num_replicas: 1,
          inactive_threshold: 30 * SECOND_NS,
        },
      },
    );
    // The server may have run an earlier delete before this create.
    if (this.#state === "closed") return this.#connection.send(this.#api("DELETE"), "", undefined, () => {});
    this.#state = "open";
    this.#atHead = info.num_pending === 0;
    this.#handOver([]);
    this.pull();
  }

  #onMessage(message: Message): void {
    this.#silentSeconds = 0;
    const { reply } = message;
    if (!reply) return this.#onStatus(message);
    // Both forms of the reply subject go on, after the name: deliveries, position, count, time, pending.
    const [, position, count, , pending] = reply.slice(reply.indexOf(this.#name) + this.#name.length + 1).split(".");
    if (Number(count) !== ++this.#delivered) return this.#break("a message was lost");
    this.#atHead = pending === "0";
    this.#position = Number(position);
    const runId = runIdOf(message.subject);
    this.#gate.add(
      { runId, stream: this.#stream.index, position: Number(position), data: message.data },
      message,
      Number(position),
    );
    // A pull that is used up to the byte ends without a status.
    this.#creditBytes -= message.size();
    this.pull();
  }

  #onStatus({ headers }: Message): void {
    if (headers?.code === IDLE_HEARTBEAT) {
      if (Number(headers.get("Nats-Last-Consumer")) > this.#delivered) this.#break("a message was lost");
      else if (this.#connection.server.clustered) void this.#checkLag();
    } else if (headers?.get("Nats-Pending-Bytes") && !/leadership|shutdown|deleted/i.test(headers.description)) {
      this.#creditBytes = 0;
      this.pull();
    } else {
      this.#break(`the server said ${headers?.code} ${headers?.description}`);
    }
  }

  /** A replica can take minutes to catch up after a cut, and a consumer on it is just as idle as one at the head. */
  async #checkLag(): Promise<void> {
    const position = this.#position;
    const query = { next_by_subj: ">", seq: position + 1 };
    const next = await leaderGet(this.#connection, this.#stream.name, query).catch(() => undefined);
    if (!next || this.#position !== position) return;
    if (this.#laggedAt === position) this.#break("its replica is behind");
    this.#laggedAt = position;
  }

  #handOver(commits: StoredCommit[]): void {
    if (this.#state === "open") this.#owner.onCommits(commits, this.#atHead);
  }

  #break(reason: string): void {
    if (this.#state === "closed") return;
    this.close();
    this.#owner.onBroken(reason);
  }
}
