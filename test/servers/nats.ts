import { randomBytes } from "node:crypto";
import { startNatsServer } from "../../platform/servers/nats-server.js";
import { dockerRuns } from "./docker.js";
import { scratchFolder } from "./scratch-folder.js";

export interface TestNats {
  url: string;
  monitorUrl: string;
  token: string;
  stop: () => Promise<void>;
}

/** A fresh, empty JetStream that syncs every write. To kill or restart one, use `startNatsServer`. */
export async function startTestNats(): Promise<TestNats> {
  return (await dockerRuns()) ? inContainer() : asLocalProgram();
}

async function asLocalProgram(): Promise<TestNats> {
  const folder = await scratchFolder();
  const { url, monitorUrl, token, stop } = await startNatsServer({ dataDir: folder.path });
  return { url, monitorUrl, token, stop: () => stop().then(folder.remove) };
}

async function inContainer(): Promise<TestNats> {
  const { GenericContainer, Wait } = await import("testcontainers");
  const token = randomBytes(32).toString("hex");
  const content = `http: 8222
authorization { token: "${token}" }
jetstream { store_dir: "/data", sync_interval: always }
`;
  const container = await new GenericContainer("nats:2.15-alpine")
    .withCopyContentToContainer([{ content, target: "/etc/runnel.conf" }])
    .withCommand(["nats-server", "--config", "/etc/runnel.conf"])
    .withExposedPorts(4222, 8222)
    .withWaitStrategy(Wait.forAll([Wait.forLogMessage("Server is ready"), Wait.forHttp("/healthz", 8222)]))
    .start();
  const address = (port: number) => `${container.getHost()}:${container.getMappedPort(port)}`;
  return {
    url: `nats://${address(4222)}`,
    monitorUrl: `http://${address(8222)}`,
    token,
    stop: async () => void (await container.stop()),
  };
}
