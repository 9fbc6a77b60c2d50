import { z } from "zod";

export interface SandboxOptions {
  /** How long a program may run, not counting the time that its tool calls take: 30 unless set. */
  timeoutSeconds?: number;
  /** On top of what Node itself takes: 256 unless set. */
  memoryMib?: number;
  /** What its `/tmp` holds: 16 unless set. */
  tmpMib?: number;
  /** What it prints and returns, together: 1,024 unless set. */
  outputKib?: number;
  /** Tool calls of one program: 1,000 unless set. */
  maxCalls?: number;
  /** Programs that this executor runs at once: 8 unless set. */
  concurrency?: number;
}

export type Caps = Required<SandboxOptions>;

const capsSchema = z.strictObject({
  timeoutSeconds: z.number().positive().max(86_400).default(30),
  memoryMib: z.int().min(64).max(65_536).default(256),
  tmpMib: z.int().min(1).max(65_536).default(16),
  outputKib: z.int().min(1).max(4096).default(1024),
  maxCalls: z.int().min(0).max(10_000).default(1000),
  concurrency: z.int().min(1).max(1000).default(8),
});

/** `true` takes every default. */
export const sandboxSchema = z
  .preprocess((value) => (value === true ? {} : value === false ? undefined : value), capsSchema.optional())
  .optional();

/** Node needs a handful of threads and descriptors. Files are capped because even an empty one takes kernel memory. */
export const THREADS_MAX = 16;
export const DESCRIPTORS_MAX = 64;
export const FILES_MAX = 1024;

/** The arguments of the calls that a program asks for at once. */
export const ARGUMENTS_MIB_MAX = 8;
