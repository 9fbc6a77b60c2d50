import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { print, quantile, rounded, timed } from "./figures.js";
import type { Suite } from "./suite.js";

const ROUNDS = 15;

const PROGRAMS = {
  /** The libraries that any build of this design loads. */
  importsMs: `${["nats", "@grpc/grpc-js", "@bufbuild/protobuf/wire", "pg", "zod", "pino"].map((name) => `import "${name}";`).join("")}
    console.log("Hello.");`,
  sessionMs: `import { agent, session } from "runnel-runtime";
    import { FakeModel } from "runnel-runtime/testing";
    const client = await session(new FakeModel([{ text: "Hello." }]));
    console.log((await client.ask(agent("greeter").model("fake").build(), "Hi.")).text);
    await client.close();`,
};

/** A new process from its start to its end, having had its first answer. */
export const startUp: Suite = {
  cases: ["session"],
  async run() {
    const samples = { importsMs: [] as number[], sessionMs: [] as number[] };
    for (let round = 0; round < ROUNDS; round++) {
      for (const name of ["importsMs", "sessionMs"] as const) {
        const run = () => promisify(execFile)(process.execPath, ["--input-type=module", "--eval", PROGRAMS[name]]);
        samples[name].push(await timed(async () => assert.equal((await run()).stdout, "Hello.\n")));
      }
    }
    const [importsMs, sessionMs] = [quantile(samples.importsMs, 0.5), quantile(samples.sessionMs, 0.5)];
    const ratio = rounded(sessionMs / importsMs, 2);
    print("runnel", "session", { importsMs: rounded(importsMs), sessionMs: rounded(sessionMs), ratio });
  },
};
