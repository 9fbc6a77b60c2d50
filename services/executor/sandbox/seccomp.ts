import { constants } from "node:os";
import { ALLOWED, CLONE, FORK, MMAP, SOCKET, VFORK, type Numbers } from "./system-calls.js";

type Instruction = [code: number, ifTrue: number, ifFalse: number, operand: number];

const ARCHITECTURES: Partial<Record<string, { audit: number; column: 0 | 1 }>> = {
  x64: { audit: 0xc000003e, column: 0 },
  arm64: { audit: 0xc00000b7, column: 1 },
};

/** Offsets in the kernel's `seccomp_data`. */
const NUMBER = 0;
const ARCHITECTURE = 4;
const FIRST_ARGUMENT = 16;
const FOURTH_ARGUMENT = 40;

const MAP_SHARED = 0x1;
const CLONE_THREAD = 0x10000;
const ALLOW = 0x7fff0000;
const KILL = 0x80000000;
const failWith = (errno: number): number => 0x50000 | errno;

const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const give = (verdict: number): Instruction => [0x06, 0, 0, verdict];
const ifEqual = (value: number, ...then: Instruction[]): Instruction[] => [[0x15, 0, then.length, value], ...then];
const ifSet = (bits: number, then: Instruction): Instruction[] => [[0x45, 0, 1, bits], then];

/**
 * The classic BPF program that bubblewrap installs. Starting a process is fatal, so that its cause shows in the exit
 * status. A call that is not listed seems not to exist, which makes libc and libuv fall back to one that is.
 */
export function seccompFilter(arch: string): Buffer {
  const known = ARCHITECTURES[arch];
  if (!known) throw new Error(`there is no system call filter for ${arch}`);
  const on = (numbers: Numbers, ...then: Instruction[]): Instruction[] => {
    const number = numbers[known.column];
    return number === undefined ? [] : ifEqual(number, ...then);
  };
  const instructions: Instruction[] = [
    load(ARCHITECTURE),
    [0x15, 1, 0, known.audit],
    give(KILL),
    load(NUMBER),
    ...Object.values(ALLOWED).flatMap((numbers) => on(numbers, give(ALLOW))),
    // One page of a shared mapping keeps all of it alive, which the cap on address space would not see.
    ...on(MMAP, load(FOURTH_ARGUMENT), ...ifSet(MAP_SHARED, give(failWith(constants.errno.EPERM))), give(ALLOW)),
    ...on(CLONE, load(FIRST_ARGUMENT), ...ifSet(CLONE_THREAD, give(ALLOW)), give(KILL)),
    ...on(FORK, give(KILL)),
    ...on(VFORK, give(KILL)),
    ...on(SOCKET, give(failWith(constants.errno.ENETDOWN))),
    give(failWith(constants.errno.ENOSYS)),
  ];
  const filter = Buffer.alloc(8 * instructions.length);
  instructions.forEach(([code, ifTrue, ifFalse, operand], index) => {
    filter.writeUInt16LE(code, 8 * index);
    filter.writeUInt8(ifTrue, 8 * index + 2);
    filter.writeUInt8(ifFalse, 8 * index + 3);
    filter.writeUInt32LE(operand, 8 * index + 4);
  });
  return filter;
}
