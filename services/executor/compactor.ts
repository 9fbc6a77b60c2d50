import { FULL, isCompactable, keptBy, loadOf, type Load } from "../../core/compaction.js";
import type { ModelRequest } from "../../core/model.js";
import type { RunState } from "../../core/run/state.js";
import type { Agent } from "../../core/spec/types.js";
import { summaryRequestOf } from "../../core/summary-request.js";
import type { Compaction } from "../../gen/runnel/v1/record.js";
import type { History } from "./history.js";
import type { RunCopy } from "./run-copy.js";

/** An overflow can have another cause, such as one large file, so what it taught is slowly unlearnt. */
const DOUBT = 1.05;
const WINDOW_TOKENS_MIN = 256;

/** What a model is about to be sent besides the conversation, and its window as far as anybody has stated it. */
export interface Sizing {
  model: string;
  promptTokens: number;
  statedTokens: number;
}

/** Decides when a Run summarises its Thread. All that it goes by is in the logs, so every Attempt decides the same. */
export class Compactor {
  constructor(
    private readonly spec: Agent,
    private readonly run: RunCopy,
    private readonly history: History,
  ) {}

  get isPossible(): boolean {
    return this.spec.compaction !== false && isCompactable(this.history.conversation.said);
  }

  /** Quick, and errs toward yes. `moreTokens` are about to join the conversation. */
  mayBeDue(state: RunState, sizing: Sizing, moreTokens: number): boolean {
    if (this.spec.compaction === false) return false;
    if (state.overflowed || this.#isOverlong) return true;
    const { tokens, windowTokens, scale } = this.#loadOf(sizing, this.#learnt(sizing.model));
    return tokens + moreTokens * scale > windowTokens * FULL;
  }

  plan({ overflowed }: RunState, sizing: Sizing): Compaction | undefined {
    let learnt = this.#learnt(sizing.model);
    const { tokens, windowTokens } = this.#loadOf(sizing, learnt);
    const last = this.run.lastCall;
    if (overflowed && last?.outcome === "failed")
      learnt = Math.max(WINDOW_TOKENS_MIN, Math.min(tokens, windowTokens) * (last.compaction ? 0.5 : 0.9));
    else if (!last?.compaction) learnt *= DOUBT;
    learnt = Math.min(2 ** 31, Math.round(learnt));
    const reason = overflowed ? "overflow" : this.#isOverlong ? "records" : undefined;
    const kept = keptBy(this.history.conversation.said, this.#loadOf(sizing, learnt), reason);
    return kept === undefined ? undefined : { kept, windowTokens: learnt };
  }

  request({ kept, windowTokens }: Compaction, sizing: Sizing): Pick<ModelRequest, "system" | "tools" | "messages"> {
    const { instructions } = this.spec.compaction || {};
    return summaryRequestOf(this.history.conversation, kept, this.#loadOf(sizing, windowTokens), instructions);
  }

  get #isOverlong(): boolean {
    return this.history.overlong && !this.run.transcript.marks.some((mark) => "summary" in mark);
  }

  /** What overflows in this Thread have shown of the model's window; 0 if there have been none. */
  #learnt(model: string): number {
    const { lastCall } = this.run;
    if (lastCall?.compaction && lastCall.model === model) return lastCall.compaction.windowTokens;
    const { summary } = this.history.conversation;
    return summary?.model === model ? summary.windowTokens : 0;
  }

  #loadOf({ promptTokens, statedTokens }: Sizing, learnt: number): Load {
    return loadOf(this.history.conversation, promptTokens, Math.min(statedTokens, learnt || Infinity));
  }
}
