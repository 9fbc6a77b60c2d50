/** A value that is mostly at hand. Waiting for one that is would split a Turn's Commit in two. */
export type Soon<Value> = Value | Promise<Value>;

export const andThen = <A, B>(value: Soon<A>, next: (value: A) => Soon<B>): Soon<B> =>
  value instanceof Promise ? value.then(next) : next(value);
