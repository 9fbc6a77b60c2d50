import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { SERVER_VARIABLE } from "../servers/test-database.js";
import { Random } from "../simulation/machine/random.js";
import { check, tally } from "./check.js";
import { ACTIVE, Cluster, eventually, SERVICES } from "./cluster.js";
import { gather, type Evidence } from "./evidence.js";
import { planFaults } from "./faults.js";
import { Load } from "./load.js";
import { PLANTS } from "./plants.js";
import { storm } from "./storm.js";

const SEED = 1;

// One cluster and one set of users, so each test's check also covers all that came before it.
describe.runIf(process.env[SERVER_VARIABLE])("three NATS nodes and two of each service", { timeout: 400_000 }, () => {
  const cluster = new Cluster(SEED);
  const part = (name: string) => cluster.parts.get(name)!;
  const some = (count: number, kind?: string) => Promise.all(Array.from({ length: count }, () => load.startOne(kind)));
  let load: Load;
  let evidence: Evidence;

  beforeAll(async () => {
    await cluster.start();
    load = new Load(cluster, new Random(SEED));
    await load.publish();
  }, 300_000);
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.output)));
  afterAll(() => cluster.close());

  test("one scheduler is active, both are ready, and each Run's trace is exported once", async () => {
    const schedulers = (service: string) =>
      Promise.all(cluster.named("scheduler").map((name) => cluster.isServing(name, service)));
    await expect.poll(async () => (await schedulers(ACTIVE)).sort()).toEqual([false, true]);
    expect(await schedulers("")).toEqual([true, true]);
    // A second exporter would have sent the first lot by the time that the second has come.
    for (const total of [10, 20]) {
      await some(10, "talker");
      await eventually("the spans have come", () => cluster.outside.exportedRuns >= total);
    }
    expect(cluster.outside.exportedRuns).toBe(20);
  });

  test("a rolling restart of everything under load fails no Run and leaves no outcome unknown", async () => {
    let rolled = false;
    const loading = load.keepUp(20, () => rolled);
    const restart = async (name: string) => {
      expect(await part(name).kill("SIGTERM"), name).toBe(/nats|postgres/.test(name) ? undefined : 0);
      await cluster.revive(name);
      await cluster.ready(name);
    };
    // As when a new image goes to every Deployment at once.
    const lanes = [...SERVICES, "nats", "postgres"].map(async (kind) => {
      for (const name of cluster.named(kind)) await restart(name);
    });
    await Promise.all(lanes).finally(() => (rolled = true));
    await loading;
    await eventually("every user is done", () => load.ended === load.started);

    evidence = await gather(cluster, load);
    expect(check(evidence)).toEqual({});
    const { ends, lostAttempts, unknownOutcomes } = tally(evidence);
    expect(Object.keys(ends).filter((end) => end !== "interrupted")).toEqual(["completed"]);
    expect({ lostAttempts, unknownOutcomes }).toEqual({ lostAttempts: 0, unknownOutcomes: 0 });
    const agents = evidence.rows.filter(({ specName }) => specName !== "batch");
    await eventually("every Run has been exported", () => cluster.outside.exportedRuns >= agents.length);
  });

  test("with PostgreSQL down Runs go on, and `list` has them once it is back", async () => {
    await part("postgres").kill();
    await some(10);
    expect(load.told.errors).toEqual([]);
    await expect(cluster.connect({ retrySeconds: 0 }).list()).rejects.toMatchObject({ code: "UNAVAILABLE" });
    for (const name of cluster.named("projections")) expect(await cluster.isServing(name)).toBe(true);
    await cluster.revive("postgres");
    expect(check(await gather(cluster, load))).toEqual({});
  });

  test("with NATS down calls are UNAVAILABLE and services are alive but not ready, and all recover", async () => {
    const { runId } = load.told.dispatches[0];
    const hasty = cluster.connect({ retrySeconds: 0 });
    const before = some(5, "writer");
    await Promise.all(cluster.named("nats").map((name) => part(name).kill()));
    const during = some(5);
    await expect(hasty.status(runId)).rejects.toMatchObject({ name: "Unavailable", code: "UNAVAILABLE" });
    for (const name of ["gateway-1", "log-2", "scheduler-1", "projections-2"])
      expect([await cluster.isServing(name, "liveness"), await cluster.isServing(name)], name).toEqual([true, false]);

    await Promise.all(cluster.named("nats").map((name) => cluster.revive(name)));
    await Promise.all([before, during]);
    expect(await hasty.status(runId)).toMatchObject({ terminalState: "completed" });
    expect(check(await gather(cluster, load))).toEqual({});
  });

  test("a short chaos run breaks no guarantee", async () => {
    const random = new Random(SEED);
    const faults = ["leader", "active", "executor", "log"].flatMap((target) => planFaults(random, 1, [target]));
    for (const fault of faults) fault.ms = Math.min(fault.ms, 5000);
    evidence = await storm(cluster, load, { runs: 150, faults, say: () => {} });
    expect(check(evidence)).toEqual({});
  });

  test.each(PLANTS)("the checker catches %s", (_, checkName, plant) => {
    const planted = structuredClone(evidence);
    plant(planted);
    expect(Object.keys(check(planted))).toContain(checkName);
  });
});
