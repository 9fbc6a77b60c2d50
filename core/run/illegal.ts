/** A Record that does not fit the state. `evolve` turns it into `CorruptLog`, with the Run and the seq. */
export class Illegal extends Error {}

export function must(condition: boolean, otherwise: string): asserts condition {
  if (!condition) throw new Illegal(otherwise);
}
