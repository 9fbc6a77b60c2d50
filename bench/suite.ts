export interface SuiteOptions {
  five: boolean;
  profileDir: string | undefined;
  /** The length of the longest case. The others are fractions of it. */
  seconds: number;
  /** How many Runs wait, where a suite has them. */
  waiting: number;
  /** Whether a case has been asked for. */
  wants(name: string): boolean;
}

export interface Suite {
  cases: readonly string[];
  run(options: SuiteOptions): Promise<void>;
}
