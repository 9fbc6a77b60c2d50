import { readFileSync } from "node:fs";
import { afterAll, describe, expect, test } from "vitest";
import { createLogger } from "../../platform/logger.js";
import { openJetStream } from "../../platform/storage/jetstream/index.js";
import { Issuer, newIssuerSeed } from "../../platform/subscribers/issuer.js";
import { sharedDeployment, TENANT, until } from "../harness/index.js";
import { startNatsCluster } from "../servers/nats-cluster.js";
import { expectConfined, follow } from "./reading.js";

const NATS_ISSUER_SEED = newIssuerSeed();
const accounts = readFileSync(new URL("../../deploy/k8s/base/nats-accounts.conf", import.meta.url), "utf8");
const nats = await startNatsCluster({
  auth: (token) =>
    accounts.replaceAll("$NATS_TOKEN", `"${token}"`).replaceAll("$NATS_ISSUER", new Issuer(NATS_ISSUER_SEED).publicKey),
});
afterAll(nats.stop);
const logger = createLogger("silent");
await (
  await until(() =>
    openJetStream({ url: nats.url, token: nats.token, replicas: 3, acceptUnsynced: true, logger }).catch(
      () => undefined,
    ),
  )
).close();

describe("subscribers on three NATS nodes with the manifests' accounts", { timeout: 180_000 }, () => {
  const runnel = sharedDeployment("one process", { nats, env: { NATS_ISSUER_SEED, RUNNEL_REPLICAS: "3" } });

  test("one tenant's credentials read no other tenant, and write nothing", () => expectConfined(runnel));

  test("a reader misses nothing and keeps the order when its consumer's leader is killed", async () => {
    const { credentials } = await runnel.client.createSubscriber({ name: "all", tenant: TENANT, ackSeconds: 1 });
    const agent = runnel.agent({ text: "Done." });
    const reader = follow(credentials);
    const before = await agent.run();
    await reader.sawEnd(before.runId);
    const leader = await until(async () => {
      const jsz: any = await (await fetch(`${nats.nodes[0]!.monitorUrl}/jsz?accounts=true&consumers=true`)).json();
      const consumers = jsz.account_details.flatMap(({ stream_detail = [] }) =>
        stream_detail.flatMap((it) => it.consumer_detail ?? []),
      );
      return consumers.find(({ name }) => name === credentials.consumer)?.cluster.leader;
    });
    await nats.nodes.find(({ name }) => name === leader)!.process.kill();
    for (const { runId } of [before, ...(await Promise.all([agent.run(), agent.run()]))]) {
      await Promise.race([reader.sawEnd(runId), reader.ended.then((error) => Promise.reject(error))]);
      expect([...new Set(reader.seqsOf(runId))]).toEqual((await runnel.run(runId).records()).map(({ seq }) => seq));
    }
  });
});
