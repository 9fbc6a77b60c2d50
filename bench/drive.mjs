// The load that Runnel and its peers are all put under.
import { replyText } from "./script.mjs";

/** `share` is of the suite's seconds. */
export const WARM_UP = { clients: 32, turns: 5, share: 1 / 2 };
export const CASES = {
  throughput: { clients: 256, turns: 5, share: 1 },
  latency: { clients: 1, turns: 5, share: 1 / 2 },
  long: { clients: 1, turns: 200, share: 1 / 4 },
};

let asked = 0;

/** Each client asks again as soon as it has its answer, until the time is up. Runs in flight then still count. */
export async function drive(ask, { clients, turns, seconds }) {
  const latenciesMs = [];
  const batch = `q${process.pid}x${Date.now()}`;
  const startMs = performance.now();
  const endMs = startMs + seconds * 1000;
  async function keepAsking() {
    for (let more = true; more; more = performance.now() < endMs) {
      const question = `${batch}x${asked++}`;
      const askedMs = performance.now();
      if ((await ask(question, turns)) !== replyText(question, turns))
        throw new Error(`${question} was answered wrongly.`);
      latenciesMs.push(performance.now() - askedMs);
    }
  }
  await Promise.all(Array.from({ length: clients }, keepAsking));
  return { runsPerS: (latenciesMs.length * 1000) / (performance.now() - startMs), latenciesMs };
}
