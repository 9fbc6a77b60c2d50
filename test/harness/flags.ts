/** The tests' many short-lived processes share few cores, so work on background threads only costs them. */
export const THRIFTY_FLAGS = ["--single-threaded-gc", "--liftoff-only"];
