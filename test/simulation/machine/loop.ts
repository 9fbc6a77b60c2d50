import type { Random } from "./random.js";

/** What crashes or freezes as one. Processes share nothing, and reach each other only through the network. */
export class Process {
  alive = true;
  /** What fell due while it was frozen. Unset while it runs. */
  backlog: Task[] | undefined;
  /** The network does not reach it until then. */
  cutOffUntilMs = 0;
  readonly freezes: { fromMs: number; toMs: number }[] = [];
  readonly onDeath = new Set<() => void>();

  constructor(
    readonly name: string,
    /** How far its wall clock is from the true time. */
    readonly skewMs = 0,
  ) {}

  kill(): void {
    this.alive = false;
    for (const listener of [...this.onDeath]) listener();
    this.onDeath.clear();
  }
}

export interface Task {
  atMs: number;
  order: number;
  process: Process;
  isMessage: boolean;
  /** Unset once cancelled. */
  run: (() => void) | undefined;
}

/** Hundreds of times what a story takes. Tasks that beget tasks with no delay would stop the clock for ever. */
const TASKS_MAX = 1_000_000;

const isBefore = (a: Task, b: Task): boolean => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/**
 * The event loop of every process, in virtual time. A task's promises all run before the next task does, so whatever
 * they schedule belongs to that task's process. That is how a crash finds a service's timers without its help.
 */
export class Loop {
  nowMs = 0;
  /** The simulation's own process, which no fault touches. */
  readonly outside = new Process("outside");
  current = this.outside;
  readonly #heap: Task[] = [];
  #order = 0;
  #stopped = false;

  constructor(private readonly random: Random) {}

  after(process: Process, ms: number, run: () => void, isMessage = false): Task {
    return this.#push({ atMs: this.nowMs + ms, order: this.#order++, process, isMessage, run });
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(this.current, ms, resolve));
  }

  freeze(process: Process, ms: number): void {
    if (process.backlog) return;
    const backlog: Task[] = (process.backlog = []);
    process.freezes.push({ fromMs: this.nowMs, toMs: this.nowMs + ms });
    this.after(this.outside, ms, () => {
      process.backlog = undefined;
      // Timers keep their order, but nothing says which socket is read first.
      const timersMs = this.random.next();
      for (const task of backlog) {
        task.atMs = this.nowMs + (task.isMessage ? this.random.next() : timersMs);
        task.order = this.#order++;
        this.#push(task);
      }
    });
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Runs until stopped, and never lets Node's own event loop in between. */
  run(onError: (error: unknown) => void): Promise<void> {
    return new Promise((resolve) => {
      const settled = Promise.resolve();
      let tasks = 0;
      // A tick that a promise asks for comes once no promise is left to run.
      const afterPromises = (): void => process.nextTick(step);
      const step = (): void => {
        const task = this.#stopped ? undefined : this.#nextTask();
        if (!task) return resolve();
        if (++tasks > TASKS_MAX) return resolve(onError(new Error(`${task.process.name} is spinning.`)));
        this.current = task.process;
        try {
          task.run?.();
        } catch (error) {
          onError(error);
        }
        void settled.then(afterPromises);
      };
      void settled.then(afterPromises);
    });
  }

  #nextTask(): Task | undefined {
    for (let task; (task = this.#pop());) {
      if (!task.run || !task.process.alive) continue;
      this.nowMs = task.atMs;
      if (!task.process.backlog) return task;
      task.process.backlog.push(task);
    }
    return undefined;
  }

  #push(task: Task): Task {
    const heap = this.#heap;
    let index = heap.length;
    for (let parent; index > 0 && isBefore(task, heap[(parent = (index - 1) >> 1)]); index = parent) {
      heap[index] = heap[parent];
    }
    return (heap[index] = task);
  }

  #pop(): Task | undefined {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap.pop();
    if (!last || heap.length === 0) return first;
    let index = 0;
    for (let child = 1; child < heap.length; index = child, child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], last)) break;
      heap[index] = heap[child];
    }
    heap[index] = last;
    return first;
  }
}
