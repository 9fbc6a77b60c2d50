export const rounded = (value: number, digits = 1): number => Number(value.toFixed(digits));

/** The sample at that rank, rounding down. */
export function quantile(samples: readonly number[], fraction: number): number {
  return samples.toSorted((a, b) => a - b)[Math.floor((samples.length - 1) * fraction)] ?? NaN;
}

export function spreadOf(samplesMs: readonly number[], digits = 1): { p50Ms: number; p99Ms: number } {
  return { p50Ms: rounded(quantile(samplesMs, 0.5), digits), p99Ms: rounded(quantile(samplesMs, 0.99), digits) };
}

/** Results go to standard output, one JSON line each, and nothing else does. */
export function print(system: string, name: string, figures: object): void {
  console.log(JSON.stringify({ system, case: name, ...figures }));
}

/** In milliseconds. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

export type Sampler = () => Promise<number[]>;

/** Takes from each in turn, so that the machine's moods fall on all alike. A warm-up half as long comes first. */
export async function sampled(samplers: Record<string, Sampler>, seconds: number): Promise<Record<string, number[]>> {
  let samples: Record<string, number[]> = {};
  for (const lengthMs of [seconds * 500, seconds * 1000]) {
    samples = {};
    const endMs = performance.now() + lengthMs;
    for (let more = true; more; more = performance.now() < endMs) {
      for (const [name, sample] of Object.entries(samplers)) (samples[name] ??= []).push(...(await sample()));
    }
  }
  return samples;
}
