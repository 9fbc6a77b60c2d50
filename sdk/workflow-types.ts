import type { Condition, Step } from "../core/spec/types.js";

declare const TYPE: unique symbol;

/** Stands for a value that exists only once the workflow runs. */
export interface Computed<T> {
  readonly [TYPE]: T;
}

/** A reference to a value of no known type. It fits anywhere, and `expr.typed` gives it a type. */
export interface AnyRef extends Computed<never> {
  readonly [key: string]: AnyRef;
}

/** What a value is once it has been through JSON. */
type Stored<T> = T extends { toJSON(): infer Written } ? Written : T extends void ? null : T;

type KeysOf<T> = T extends readonly unknown[] ? never : T extends object ? keyof T & (string | number) : never;
type At<T, Key> = T extends object ? (Key extends keyof T ? T[Key] : never) : never;
/** A path that leads to nothing fails its Step, so a reference never stands for `undefined`. */
type Inner<T> = Ref<unknown extends T ? unknown : Exclude<T, undefined>>;

export type ItemOf<T> = unknown extends T ? unknown : T extends readonly (infer Item)[] ? Item : never;

interface ListRef<Item> {
  readonly length: Ref<number>;
  readonly 0: Inner<Item>;
  readonly [index: number]: Inner<Item>;
}

type FieldsOf<T> = { readonly [Key in KeysOf<T>]: Inner<At<T, Key>> } & ([Extract<T, readonly unknown[]>] extends [
  never,
]
  ? unknown
  : ListRef<ItemOf<T>>);

/** A reference to a value of the Run, whose fields are references too. */
export type Ref<T> = unknown extends T ? AnyRef : Computed<Stored<T>> & FieldsOf<Stored<T>>;

type Spelt<T> = T extends readonly (infer Item)[]
  ? readonly Expression<Item>[]
  : T extends object
    ? { readonly [Key in keyof T]: Expression<T[Key]> } & { readonly [TYPE]?: never }
    : T;

/** Unlike `unknown`, it leaves a callback beside it in a union its parameter's type. */
type Anything = NonNullable<unknown> | null;

/** JSON that comes to a `T`, with references anywhere in it. */
export type Expression<T> = unknown extends T ? Anything : Computed<T> | Spelt<T>;

/** The type that an expression comes to. */
export type Resolved<E> = unknown extends E
  ? unknown
  : E extends Computed<infer T>
    ? [T] extends [never]
      ? unknown
      : T
    : E extends object
      ? { -readonly [Key in keyof E]: Resolved<E[Key]> }
      : E;

/** Looks five levels down, as a type may hold itself. Publishing checks the rest. */
type ExtraKeys<E, T, Depth extends 0[] = []> = unknown extends T
  ? never
  : Depth["length"] extends 5
    ? never
    : E extends Computed<unknown>
      ? never
      : E extends readonly (infer Item)[]
        ? ExtraKeys<Item, ItemOf<T>, [...Depth, 0]>
        : E extends object
          ? {
              [Key in keyof E]-?: Key extends KeysOf<T> ? ExtraKeys<E[Key], At<T, Key>, [...Depth, 0]> : Key;
            }[KeysOf<E>]
          : never;

/** The compiler lets a callback give more keys than were asked for, so they are ruled out here. */
export type Exactly<G, T> =
  ExtraKeys<G extends (refs: never) => infer E ? E : G, T> extends infer Key
    ? [Key] extends [never]
      ? unknown
      : { unknownKey: Key }
    : never;

/** The types of what a path can start with, at one place in a workflow. */
export interface Reach {
  input: unknown;
  steps: object;
  errors: object;
}

/** What a callback is given. */
export type Refs<R> = {
  readonly [Root in keyof R]: Root extends "steps" | "errors"
    ? { readonly [Id in keyof R[Root]]: Ref<R[Root][Id]> }
    : Ref<R[Root]>;
};

/** A value as it is, or a callback that makes it from references. */
export type Given<R, E> = E | ((refs: Refs<R>) => E);

export type Test = Condition | Computed<boolean>;

export type With<R, Roots> = Omit<R, keyof Roots> & Roots;

export interface StepOptions<R> extends Pick<Step, "retry" | "timeoutSeconds" | "onFailure"> {
  /** The Step is skipped, and its output is `null`, unless this holds. */
  when?: Given<R, Test>;
}

export interface Failure {
  code: string;
  message: string;
}

export type Option = keyof StepOptions<Reach>;

/** `Set` comes to be the names of the options that were given. */
export type Options<R, Set extends string> = StepOptions<R> & Record<Set, unknown>;

/** A Step that may be skipped, or fail and be passed over, may give `null`. */
export type Outcome<Output, Set> = Output | (Set extends "when" | "onFailure" ? null : never);

export interface Added<Id extends string, Output, Set> {
  steps: Record<Id, Outcome<Output, Set>>;
  errors: Record<Id, (Set extends "onFailure" ? Failure : never) | null>;
}

/** The condition makes the compiler flatten the result, which would otherwise nest once for each Step. */
export type After<R, Id extends string, Output, Set> = R extends unknown ? R & Added<Id, Output, Set> : never;
