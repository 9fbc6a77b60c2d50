import { cpuMsOf } from "./cpu.js";
import { withDeployment } from "./deployment.js";
import { CASES, WARM_UP } from "./drive.mjs";
import { print, rounded, spreadOf } from "./figures.js";
import { Load } from "./load.js";
import type { Suite } from "./suite.js";

/** The workload by which Runnel is compared with other durable runtimes. */
export const reference: Suite = {
  cases: Object.keys(CASES),
  run: ({ seconds, wants, ...options }) =>
    withDeployment(options, async ({ system, client, processes }) => {
      const load = await Load.on(client);
      await load.drive({ ...WARM_UP, seconds: seconds * WARM_UP.share });
      await load.caughtUp();

      for (const [name, { clients, turns, share }] of Object.entries(CASES)) {
        if (!wants(name)) continue;
        const cpuBefore = cpuMsOf(processes);
        const { runsPerS, latenciesMs } = await load.drive({ clients, turns, seconds: seconds * share });
        // Work that the read models had put off is shown, and counts as this case's CPU time.
        const endMs = performance.now();
        await load.caughtUp();
        const projectionLagMs = Math.round(performance.now() - endMs);
        const runs = latenciesMs.length;
        const cpu = Object.entries(cpuMsOf(processes)).map(([process, cpuMs]) => [
          process,
          rounded((cpuMs - (cpuBefore[process] ?? 0)) / runs, 3),
        ]);
        print(system, name, {
          clients,
          turns,
          runs,
          runsPerS: rounded(runsPerS),
          ...spreadOf(latenciesMs),
          projectionLagMs,
          cpuMsPerRun: Object.fromEntries(cpu),
        });
      }
      await load.checkProjections();
    }),
};
