import { expect, test } from "vitest";
import { bytes, follow, newRun, ownServer, times, until, watch } from "./fixtures.js";

test.for([
  ["its own", "during"],
  ["its own", "after"],
  ["passed-on", "during"],
  ["passed-on", "after"],
])(
  "a tail that is fed by %s writes sees another writer's Commit %s them",
  async ([whose, when], { onTestFinished, skip }) => {
    const server = await ownServer(onTestFinished);
    skip(server.version.localeCompare("2.12", "en", { numeric: true }) < 0, "this server has no batches");
    const [own, other] = [await server.open(), await server.open()];
    const writer = whose === "its own" ? own : await server.open({ tailedElsewhere: true });
    const tail = follow(own, []);
    await own.append(newRun(), 0, bytes("first"));
    await until(() => tail.seen.length === 1);
    const foreign = newRun();
    const { events } = watch(own, foreign.runId);

    let loading = true;
    const load = times(100, async () => {
      while (loading) await writer.append(newRun(), 0, bytes("own"));
    });
    await until(async () => (await server.consumers()) === 0);
    if (when === "after") {
      loading = false;
      await Promise.all(load);
    }
    await other.append(foreign, 0, bytes("foreign"));
    await until(() => events.includes("foreign"));
    loading = false;
    await Promise.all(load);

    const [head] = await own.heads();
    await until(() => tail.seen.length >= head!);
    expect(tail.positions()).toEqual(times(head!, (index) => index + 1));
    expect(new Set(tail.seen.map(({ data }) => Buffer.from(data).toString()))).toEqual(
      new Set(["first", "own", "foreign"]),
    );
    expect(events).toEqual(["foreign"]);
  },
);
