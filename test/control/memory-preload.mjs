// On SIGUSR2, prints the bytes that the process still uses after a collection.
import { setImmediate } from "node:timers/promises";

process.on("SIGUSR2", async () => {
  for (let done = 0; done < 3; done++) await setImmediate(globalThis.gc());
  const { heapUsed, external } = process.memoryUsage();
  console.log(`live bytes: ${heapUsed + external}`);
});
