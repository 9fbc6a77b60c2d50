import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { openPostgres } from "../../platform/database/postgres.js";
import { createLogger } from "../../platform/logger.js";
import { MIGRATIONS } from "../../services/projections/migrations.js";
import { openLocalDatabase } from "../../wiring/local.js";
import { collect } from "../harness/waiting.js";
import { createTestDatabase, startTestNats } from "../servers/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { readSample, restoreDatabase, restoreFiles, restoreStreams, sampleNames } from "./sample.js";
import { openStage, viewsOf, type Place, type Stage } from "./stage.js";
import { COMPANION, ERASED, KEYED, SUPPORT } from "./story.js";

describe.each(sampleNames())("the data stored by %s", (name) => {
  const sample = readSample(name);
  const { runs, secrets } = sample;
  const { now } = Date;
  let place: Place;
  let stage: Stage;

  beforeAll(async () => {
    // Its Waits would have expired by now.
    const offsetMs = sample.writtenMs + 1000 - now();
    Date.now = () => now() + offsetMs;
    const [nats, databaseUrl, folder] = await Promise.all([startTestNats(), createTestDatabase(), scratchFolder()]);
    place = { nats, databaseUrl, dataDir: folder.path, blobs: `${folder.path}/blobs` };
    restoreFiles(place.blobs!, sample.files);
    await restoreStreams(nats, sample.streams);
    const database = databaseUrl
      ? openPostgres(databaseUrl, createLogger("silent"))
      : await openLocalDatabase(folder.path);
    await restoreDatabase(database, sample.database).finally(() => database.close());
    // Under this long Lease the Run in mid-call stays as it was stored.
    stage = await openStage(place);
  });

  afterAll(async () => {
    await stage.close();
    await place.nats.stop();
    Date.now = now;
  });

  const settled = async (runId: string) => (await collect(stage.client.stream(runId)), stage.client.report(runId));

  test("its migrations have not been edited", () => {
    expect(MIGRATIONS.slice(0, sample.database.migrations.length)).toEqual(sample.database.migrations);
  });

  test("every view says what it said then", async () => {
    expect(await viewsOf(stage, runs)).toMatchObject(sample.views);
  });

  test("its Specs keep their hashes, and its idempotency keys their Runs", async () => {
    const { client } = stage;
    expect(await client.dispatch("support", KEYED)).toEqual({ runId: runs.agent, created: false });
    expect((await client.publish(SUPPORT)).hash).toBe((await client.status(runs.agent)).versionHash);
  });

  test("its keys and a tenant's own alias work as they did", async () => {
    const own = stage.connectWith(secrets.own);
    const { runId } = await own.dispatch("own", { input: "Servus." });
    expect(await collect(own.streamText(runId))).toEqual(["Heard: Servus."]);
    await expect(own.status(runs.agent)).rejects.toMatchObject({ name: "AccessDenied" });
    await expect(stage.connectWith(secrets.revoked).list()).rejects.toMatchObject({ name: "Unauthenticated" });
  });

  test("an approval runs its call once, and the kept message follows", async () => {
    const [wait] = (await stage.client.status(runs.approval)).waits;
    await stage.client.resume(runs.approval, { waitId: wait.id, approved: true });
    expect(await settled(runs.approval)).toMatchObject({ terminalState: "completed" });
    expect(stage.effects).toEqual(["refund"]);
    expect((await stage.client.answer(runs.approval)).text).toBe("Heard: And say when.");
  });

  test("a workflow takes its answer, and repeats no Step", async () => {
    const before = [stage.effects.length, stage.model.requests.length];
    await stage.client.resume(runs.question, { payload: "yes" });
    await settled(runs.question);
    expect((await stage.client.answer(runs.question)).output).toEqual({ notes: ["Heard: wet"], decision: "yes" });
    expect([stage.effects.length, stage.model.requests.length]).toEqual(before);
  });

  test("a Thread goes on with its history", async () => {
    const { messages } = await stage.client.thread(runs.thread);
    await stage.client.ask(SUPPORT, "Who am I?", { continues: runs.thread });
    const sent = stage.model.requests.at(-1)!.messages;
    expect(sent.map(({ role }) => role)).toEqual([...messages.map(({ role }) => role), "user"]);
    expect(sent[0].content).toContain("My name is Ada.");
  });

  test.runIf(runs.compacted)("a summary and a memory are still shown to the model", async () => {
    await stage.client.ask(COMPANION, "Go on.", { continues: runs.compacted });
    const sent = JSON.stringify(stage.model.requests.at(-1));
    for (const words of ["Ada told a long story.", "Ada likes tea."]) expect(sent).toContain(words);
    expect(sent).not.toContain("And then ".repeat(20));
  });

  test.runIf(runs.erased)("a tombstone still turns its key away", async () => {
    await expect(stage.client.dispatch("support", ERASED)).rejects.toMatchObject({ name: "RunErased" });
  });

  test("its Runs can be erased, and still count", async () => {
    const usage = await stage.root.usage();
    expect(await stage.client.erase({ runId: runs.parent })).toEqual({ runs: 2 });
    await expect(stage.client.status(runs.child)).rejects.toMatchObject({ name: "RunErased" });
    expect(await stage.root.usage()).toEqual(usage);
  });

  test("the write that was under way is not repeated, and its Run completes", async () => {
    await stage.close();
    stage = await openStage(place, 1);
    expect(await settled(runs.midCall)).toMatchObject({
      terminalState: "completed",
      toolCalls: [{ name: "ship", outcome: "unknown" }],
    });
    expect(stage.effects).toEqual([]);
  });
});
