// Loaded before each measured process's own code. It does nothing until the benchmark asks for the memory in use.
import { setImmediate } from "node:timers/promises";

const COLLECTIONS = 3;

process.on("message", async () => {
  // Finalizers run between collections, and free more.
  for (let done = 0; done < COLLECTIONS; done++) await setImmediate(globalThis.gc());
  const { heapUsed, external, rss } = process.memoryUsage();
  process.send({ liveBytes: heapUsed + external, residentBytes: rss });
});
process.on("disconnect", () => process.exit(1));
