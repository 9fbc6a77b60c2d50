import { onTestFinished } from "vitest";
import { LiveText, type Client, type WatchEvent } from "../../sdk/index.js";
import { until } from "../harness/index.js";

/** Reads `watch` in the background, as a UI does. `earlier` are the events that it had before it reconnected. */
export class Viewer {
  readonly events: WatchEvent[] = [];
  readonly live = new LiveText();
  readonly ended: Promise<this>;

  constructor(
    client: Client,
    runId: string,
    earlier: WatchEvent[] = [],
    after: string | number = earlier.at(-1)?.cursor ?? 0,
  ) {
    const leaving = new AbortController();
    onTestFinished(() => leaving.abort());
    for (const event of earlier) this.#add(event);
    this.ended = (async () => {
      for await (const event of client.watch(runId, { after, signal: leaving.signal })) this.#add(event);
      return this;
    })();
    this.ended.catch(() => {});
  }

  /** Resolves once the present model call's text is this. */
  sees(text: string): Promise<unknown> {
    return until(() => this.live.text === text);
  }

  /** Each Record's seq, with the words shown as each model call ends. It is the same however the deltas were cut. */
  get story(): string[] {
    const live = new LiveText();
    return this.events.flatMap((event) => {
      const { reasoning, text } = live.add(event);
      if (event.type !== "record") return [];
      const { seq, type } = event.record;
      return type === "model_call_finished" ? `${seq} ${reasoning}|${text}` : `${seq}`;
    });
  }

  get resets(): number {
    return this.events.filter(({ type }) => type === "reset").length;
  }

  #add(event: WatchEvent): void {
    this.events.push(event);
    this.live.add(event);
  }
}
