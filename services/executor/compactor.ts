import { FULL, isCompactable, keptBy, loadOf, type Load } from "../../core/compaction.js";
import type { ModelRequest } from "../../core/model.js";
import type { RunState } from "../../core/run/state.js";
import type { Agent } from "../../core/spec/types.js";
import { summaryRequestOf } from "../../core/summary-request.js";
import { mediaTokensAtMost } from "../../core/tokens.js";
import type { Compaction } from "../../gen/runnel/v1/record.js";
import type { History } from "./history.js";
import type { RunCopy } from "./run-copy.js";

/** An overflow can have another cause, such as a long prompt that has since changed, so what it taught is slowly unlearnt. */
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
  /** Whether the summary last planned only spares reading logs, so that the Run can do without it. */
  isOptional = false;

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
    const { said } = this.history.conversation;
    let learnt = this.#learnt(sizing.model);
    let target = Infinity;
    const { tokens, windowTokens } = this.#loadOf(sizing, learnt);
    const last = this.run.lastCall;
    if (overflowed && last?.outcome === "failed") {
      const below = (refused: number) =>
        Math.max(WINDOW_TOKENS_MIN, Math.min(refused, windowTokens) * (last.compaction ? 0.5 : 0.9));
      target = Math.round(below(tokens));
      // Media may have been the cause, and then the guess says nothing of the window. A summary's request has none.
      learnt = below(tokens + (last.compaction ? 0 : mediaTokensAtMost(said)));
    } else if (!last?.compaction) learnt *= DOUBT;
    learnt = Math.min(2 ** 31, Math.round(learnt));
    const reason = overflowed ? "overflow" : this.#isOverlong ? "records" : undefined;
    this.isOptional = reason === "records" && tokens <= windowTokens * FULL;
    const kept = keptBy(said, this.#loadOf(sizing, Math.min(learnt, target)), reason);
    return kept === undefined ? undefined : { kept, windowTokens: learnt };
  }

  request({ kept, windowTokens }: Compaction, sizing: Sizing): Pick<ModelRequest, "system" | "tools" | "messages"> {
    const { instructions } = this.spec.compaction || {};
    return summaryRequestOf(this.history.conversation, kept, this.#loadOf(sizing, windowTokens), instructions);
  }

  get #isOverlong(): boolean {
    const { summaryRefused, transcript } = this.run;
    return this.history.overlong && !summaryRefused && !transcript.marks.some((mark) => "summary" in mark);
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
