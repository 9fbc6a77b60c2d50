export const isoTime = (timeMs: number): string => new Date(timeMs).toISOString();
