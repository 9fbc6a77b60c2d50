/** A Record that does not fit the state. `evolve` turns it into `CorruptLog`, with the Run and the seq. */
export class Illegal extends Error {}

/** Each % in `otherwise` stands for one of the values, so that no text is put together for a Record that is fine. */
export function must(condition: boolean, otherwise: string, ...values: (string | number)[]): asserts condition {
  if (!condition) throw new Illegal(otherwise.replaceAll("%", () => String(values.shift())));
}
