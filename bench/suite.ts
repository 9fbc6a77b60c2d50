export interface SuiteOptions {
  five: boolean;
  profileDir: string | undefined;
  /** The length of the longest case. The others are fractions of it. */
  seconds: number;
  /** In place of a suite's own number of Runs, or of minutes. */
  count: number | undefined;
  rounds: number;
  /** Where to write a chart. */
  chart: string | undefined;
  /** Whether a case has been asked for. */
  wants(name: string): boolean;
}

export interface Suite {
  cases: readonly string[];
  run(options: SuiteOptions): Promise<void>;
}
