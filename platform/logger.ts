import { destination, pino, type Logger } from "pino";

export type { Logger };

/** JSON lines on standard error, so that standard output stays the command's own. */
export function createLogger(level: string): Logger {
  return pino({ level }, destination({ fd: 2, sync: true }));
}
