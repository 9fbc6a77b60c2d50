import assert from "node:assert";
import { randomUUID } from "node:crypto";
import { callId } from "../../../core/ids.js";
import type { RunState } from "../../../core/run/state.js";
import type * as proto from "../../../gen/runnel/internal/v1/relay.js";
import type { Lease } from "../../../gen/runnel/internal/v1/scheduler.js";

export type Outcome = NonNullable<proto.CallOutcome["outcome"]>;

interface Wish {
  call: number;
  ask: proto.AskPlace & { place: proto.Place };
  answer: "asked" | "refused" | "placed";
}

interface Gate {
  isAsking: boolean;
  mayStart: () => boolean;
}

interface Sent {
  place: proto.Place;
  signal: AbortSignal;
  end(outcome: Outcome): void;
}

const ANSWER_MS = 100;

/** An Attempt's places on tool servers. It has one before a call's start is stored, so a call never waits as "begun". */
export class Places {
  /** By the call's id. */
  readonly #wishes = new Map<string, Wish>();
  /** By the place's id. */
  readonly #sent = new Map<string, Sent>();
  #fresh = false;
  #onAllAnswered: (() => void) | undefined;

  constructor(
    private readonly lease: Lease,
    private readonly tell: (note: NonNullable<proto.CallerNote["note"]>, bytes?: number) => void,
    private readonly onAnswer: () => void,
  ) {}

  get isRefused(): boolean {
    return this.#some("refused");
  }

  /** Set once after each question. Waiting a moment for the answer keeps the Turn's Commit in one piece. */
  answered(): Promise<void> | undefined {
    const fresh = this.#fresh;
    this.#fresh = false;
    if (!fresh || !this.#some("asked")) return undefined;
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ANSWER_MS);
      this.#onAllAnswered = () => (clearTimeout(timer), resolve());
    });
  }

  /** The core consults it once a call is cleared and due, so that none holds a place while it waits for a person. */
  gate(call: number, { name, definitionDigest }: { name: string; definitionDigest: string }): Gate {
    const gate: Gate = {
      isAsking: false,
      mayStart: () => {
        const answer = this.#check(call, name, definitionDigest);
        gate.isAsking = answer === "asked";
        return answer === "placed";
      },
    };
    return gate;
  }

  /** Asks if it must. */
  #check(call: number, tool: string, digest: string): Wish["answer"] {
    const { runId, attempt } = this.lease;
    const id = callId(runId, call);
    const known = this.#wishes.get(id);
    if (known?.ask.digest === digest) return known.answer;
    this.#giveBack(id);
    const ask = { place: { id: randomUUID(), runId, attempt, gateway: "", server: "" }, tool, digest };
    this.#wishes.set(id, { call, ask, answer: "asked" });
    this.#fresh = true;
    this.tell({ $case: "ask", value: ask });
    return "asked";
  }

  /** Gives back the places of calls that have ended without them. */
  review({ calls, callCount }: RunState): void {
    for (const [id, wish] of this.#wishes)
      if (wish.call <= callCount && !calls.some(({ call }) => call === wish.call)) this.#giveBack(id);
  }

  /** Uses up the call's place. */
  send(relayed: Omit<proto.RelayedCall, "place">, signal: AbortSignal): Promise<Outcome> {
    const wish = this.#wishes.get(relayed.callId);
    assert(wish?.answer === "placed", `call ${relayed.callId} has no place`);
    this.#wishes.delete(relayed.callId);
    const { place } = wish.ask;
    return new Promise((end) => {
      this.#sent.set(place.id, { place, signal, end });
      this.tell({ $case: "call", value: { place, ...relayed } }, relayed.argumentsJson.length);
      signal.addEventListener("abort", () => this.tell({ $case: "cancel", value: place }));
    });
  }

  hear(note: NonNullable<proto.CalleeNote["note"]>): void {
    if (note.$case === "placed") {
      const wish = [...this.#wishes.values()].find(({ ask }) => ask.place.id === note.value.id);
      // The scheduler may answer a question that was repeated twice.
      if (!wish || wish.answer === "placed") return;
      wish.ask = { ...wish.ask, place: note.value };
      wish.answer = note.value.server ? "placed" : "refused";
      if (!this.#some("asked")) this.#onAllAnswered?.();
      return this.onAnswer();
    }
    const { place, outcome } = note.value;
    if (!place || !outcome) return;
    this.#sent.get(place.id)?.end(outcome);
    this.#sent.delete(place.id);
    this.tell({ $case: "done", value: place });
  }

  /** The stream to the scheduler is new. A call is asked after, and never sent again. */
  repeat(): void {
    for (const wish of this.#wishes.values())
      if (wish.answer !== "placed") this.tell({ $case: "ask", value: wish.ask });
    for (const { place, signal } of this.#sent.values()) {
      this.tell({ $case: "resume", value: place });
      if (signal.aborted) this.tell({ $case: "cancel", value: place });
    }
  }

  #giveBack(id: string): void {
    const wish = this.#wishes.get(id);
    this.#wishes.delete(id);
    if (wish) this.tell({ $case: "done", value: wish.ask.place });
  }

  #some(answer: Wish["answer"]): boolean {
    for (const wish of this.#wishes.values()) if (wish.answer === answer) return true;
    return false;
  }
}
