import type { Client, Lifecycle, RunRecord, Scope } from "../../sdk/index.js";
import { collect, until } from "./waiting.js";

/** A Run as a client sees it. */
export class Run {
  constructor(
    private readonly client: Client,
    readonly id: string,
    private readonly scope?: Scope,
  ) {}

  status() {
    return this.client.status(this.id, { scope: this.scope });
  }

  /** The log so far, or only its Records of one type. */
  async records(type?: RunRecord["type"]): Promise<any[]> {
    const records = await this.client.records(this.id, { scope: this.scope });
    return records.filter((record) => !type || record.type === type);
  }

  /** Waits for the first Record of a type that `fits`. */
  async record(type: RunRecord["type"], fits: (record: any) => unknown = () => true): Promise<any> {
    for await (const record of this.client.stream(this.id, { scope: this.scope })) {
      if (record.type === type && fits(record)) return record;
    }
    throw new Error(`The Run settled with no such ${type}: ${JSON.stringify(await this.status())}`);
  }

  /** Waits for a lifecycle, and gives the status. */
  reaches(lifecycle: Lifecycle) {
    return until(async () => {
      const status = await this.status();
      if (status.lifecycle === lifecycle) return status;
      if (status.lifecycle === "settled") throw new Error(`The Run has settled: ${JSON.stringify(status)}`);
      return undefined;
    });
  }

  /** Waits for settlement, and gives the report. */
  async settled() {
    await collect(this.client.stream(this.id, { scope: this.scope }));
    return this.client.report(this.id, { scope: this.scope });
  }
}
