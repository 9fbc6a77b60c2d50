import { freePort } from "../test/harness/program.js";
import { startPostgres } from "../test/servers/index.js";
import { scratchFolder } from "../test/servers/scratch-folder.js";
import { CASES, drive, WARM_UP } from "./drive.mjs";
import { print, rounded, spreadOf } from "./figures.js";
import type { Suite } from "./suite.js";

/** One peer on the reference workload, on servers of its own. `compare` installs what it needs. */
export const peer = (name: "restate" | "dbos" | "langgraph"): Suite => ({
  cases: Object.keys(CASES),
  async run({ seconds, wants }) {
    const { start } = await import(`./peers/${name}.mjs`);
    const folder = await scratchFolder();
    const postgres = name === "restate" ? undefined : await startPostgres();
    try {
      const ports = await Promise.all([0, 1, 2].map(freePort));
      const { ask, stop } = await start({ databaseUrl: postgres?.url, folder: folder.path, ports });
      await drive(ask, { ...WARM_UP, seconds: seconds * WARM_UP.share });
      for (const [title, { clients, turns, share }] of Object.entries(CASES)) {
        if (!wants(title)) continue;
        const { runsPerS, latenciesMs } = await drive(ask, { clients, turns, seconds: seconds * share });
        const figures = { runs: latenciesMs.length, runsPerS: rounded(runsPerS), ...spreadOf(latenciesMs) };
        print(name, title, { clients, turns, ...figures });
      }
      await stop();
    } finally {
      await postgres?.stop();
      await folder.remove();
    }
  },
});
