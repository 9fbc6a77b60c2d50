// `npm run sample -- NAME` stores what today's code writes as test/stored/samples/NAME.json.br.
import { openPostgres } from "../../platform/database/postgres.js";
import { createLogger } from "../../platform/logger.js";
import { startPostgres, startTestNats } from "../servers/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { dumpDatabase, dumpFiles, dumpStreams, sampleNames, writeSample } from "./sample.js";
import { openStage, viewsOf } from "./stage.js";
import { afterRestart, beforeRestart } from "./story.js";

const [name = ""] = process.argv.slice(2);
if (!/^[\w.-]+$/.test(name) || sampleNames().includes(name)) {
  console.error(`Give the sample a name that is not taken: ${sampleNames().join(", ")}.`);
  process.exit(2);
}

const [nats, postgres, folder] = await Promise.all([startTestNats(), startPostgres(), scratchFolder()]);
const place = { nats, databaseUrl: postgres.url, dataDir: folder.path };
const before = await openStage(place);
const { runs: earlier, secrets } = await beforeRestart(before);
await before.close();

const blobs = `${folder.path}/blobs`;
const after = await openStage({ ...place, blobs });
const runs = { ...earlier, ...(await afterRestart(after)) };
const views = await viewsOf(after, runs);
const database = await dumpDatabase(openPostgres(postgres.url, createLogger("silent")));
writeSample(name, {
  writtenMs: Date.now(),
  streams: await dumpStreams(nats),
  database,
  files: dumpFiles(blobs),
  runs,
  secrets,
  views,
});
await Promise.all([nats.stop(), postgres.stop(), folder.remove()]);
// The Run in mid-call would hold up an orderly shutdown.
process.exit(0);
